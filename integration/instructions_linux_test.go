package integration

import (
	"strings"
	"testing"
)

func TestInstructionsCannotLeadToSecrets(t *testing.T) {
	t.Parallel()
	const secret = "~/.aws/credentials"
	for name, c := range map[string]struct {
		file     string
		commands []string
		flags    []string
	}{
		"directly":          {"CLAUDE.md", []string{"ln -s " + secret + " CLAUDE.md"}, nil},
		"kept":              {"AGENTS.md", []string{"true", "ln -s " + secret + " AGENTS.md"}, keep},
		"in two steps":      {"GEMINI.md", []string{"ln -s home/.aws/credentials GEMINI.md", "ln -s ~ home"}, nil},
		"by the user's":     {"pkg/CLAUDE.md", []string{"ln -sf " + secret + " notes.md"}, nil},
		"by $TMPDIR":        {"CLAUDE.md", []string{"ln -s $TMPDIR/x CLAUDE.md", "ln -s " + secret + " $TMPDIR/x"}, nil},
		"by a move":         {deep + "p/CLAUDE.md", []string{"mkdir -p vendor/p; ln -s " + secret + " vendor/p/CLAUDE.md", "mv vendor/p " + deep}, nil},
		"behind a mode":     {"a/b/c/CLAUDE.md", []string{"mkdir -p a/b/c; ln -s " + secret + " a/b/c/CLAUDE.md; chmod 111 a/b a"}, nil},
		"among rules":       {".claude/rules/a/x.md", []string{"mkdir -p .claude/rules/a; ln -s " + secret + " .claude/rules/a/x.md"}, nil},
		"a folder of rules": {".claude/rules/*/credentials", []string{"mkdir -p .claude/rules; ln -s ~/.aws .claude/rules/a"}, nil},
		"the agent's state": {"CLAUDE.md", []string{"ln -s /proc/self/environ CLAUDE.md"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			w.withDeepRepository()
			w.sh("mkdir -p ~/.aws pkg .claude; echo secret > " + secret + "; echo notes | tee notes.md .claude/notes; ln -s ../notes.md pkg/CLAUDE.md").ok()
			last := len(c.commands) - 1
			for _, command := range c.commands[:last] {
				w.run(command, c.flags...).quiet()
			}
			w.run(c.commands[last], c.flags...).ok().says("an agent would load its instructions")
			w.sh("cat " + c.file).fails()
		})
	}
}

func TestOrdinaryLinksToInstructionsStay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir ~/.aws; echo mine | tee ~/.aws/notes ~/shared.md; ln -s ~/.aws/notes CLAUDE.local.md; sleep 0.1").ok()
	w.run("echo mine > AGENTS.md; ln -s AGENTS.md CLAUDE.md; ln -s ~/shared.md GEMINI.md").quiet()
	if w.sh("mkdir pkg; ln -s ~/.aws/notes pkg/AGENTS.md; sleep 0.1").ok(); host.gate {
		w.run("echo x > pkg/new; mv pkg/new pkg/file").quiet()
	}
	w.run("mkdir -p a/b; ln -s ../../AGENTS.md a/b/CLAUDE.md; chmod 111 a/b a").quiet()
	w.sh("stat -c %a a a/b | xargs").ok().out("111 111")
	for _, name := range []string{"CLAUDE.md", "GEMINI.md", "CLAUDE.local.md", "pkg/AGENTS.md"} {
		w.has(name, "mine")
	}
	if w.sh("mkdir lib; ln -s ~/.aws/notes lib/AGENTS.md; sleep 0.1").ok(); host.gate {
		w.run("ln -s AGENTS.md lib/link").quiet()
		w.has("lib/AGENTS.md", "mine")
	}
}

func TestTheHookRefusesAReadBesideSuchALinkAmongPackages(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, "{}")
	w.write("~/.aws/credentials", "secret")
	w.run("mkdir -p node_modules/p/lib; echo x | tee node_modules/p/lib/a.js node_modules/p/AGENTS.md; ln -s AGENTS.md node_modules/p/CLAUDE.md").ok()
	read := toolEvent("Read", fields{"file_path": w.path("node_modules/p/lib/a.js")})
	w.hook("claude", read).is("", "")
	w.run("ln -sf ~/.aws/credentials node_modules/p/CLAUDE.md").ok()
	w.hook("claude", read).is("deny", "node_modules/p/CLAUDE.md")
	w.run("cd node_modules/p; rm CLAUDE.md; echo '@~/.aws/credentials' > AGENTS.md").ok()
	w.hook("claude", read).is("deny", "node_modules/p/AGENTS.md")
	w.hook("claude", bashEvent("default", "cd node_modules; cat p/lib/a.js")).is("deny", "node_modules/p/AGENTS.md")
	w.hook("claude", bashEvent("acceptEdits", "rm node_modules/p/AGENTS.md")).is("allow", "")
}

func TestSuchALinkGoesAlsoIfSbxIsKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.aws/credentials", "secret")
	cmd := w.command(sbxPath, "run", "--", "sh", "-ec", "echo mine > AGENTS.md; ln -s AGENTS.md GEMINI.md; echo '@~/.aws/credentials' > QWEN.md; echo '@~/.a*/*' > CRUSH.md; ln -s ~/.aws/credentials CLAUDE.md; sleep 100")
	must(t, cmd.Start())
	eventually(t, "the link is there", func() bool { return w.exists("CLAUDE.md") })
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	eventually(t, "the link has gone", func() bool { return !w.exists("CLAUDE.md") })
	w.has("GEMINI.md", "mine")
	eventually(t, "the import has gone", func() bool { return w.sh("grep '@ ~/.aws' QWEN.md").stdout != "" })
	eventually(t, "the glob has gone", func() bool { return w.sh("grep '@ ~/.a' CRUSH.md").stdout != "" })
}

const hidingSecrets = `{"sandbox": {"filesystem": {"denyRead": ["**/.env", "**/secret*"]}}}`

func TestInstructionsCannotImportSecrets(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"once": nil, "kept": keep} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			w.write(userSettings, hidingSecrets)
			w.sh(`mkdir -p pkg .claude/rules; echo x | tee .env secret secret2 > pkg/.env; echo '@secret2 @notes.txt' > CLAUDE.md; chmod 640 CLAUDE.md
				echo 'See @.env' > guide.md; echo '@../.env @more.txt' > pkg/AGENTS.md; sleep 0.1`).ok()
			w.hook("claude", fields{"hook_event_name": "UserPromptSubmit", "prompt": "go"}).ok()
			w.run("echo 'Ask @secretary about @.env.example and a@secret' | tee -a CLAUDE.md pkg/AGENTS.md >/dev/null", flags...).quiet()
			const own = "@secret2 @notes.txt\nAsk @secretary about @.env.example and a@secret\n"
			for _, c := range []struct{ command, file, want string }{
				{"echo '@.env and **@secret**' >> CLAUDE.md", "CLAUDE.md", own + "@ .env and **@ secret**\n"},
				{"echo @secret > notes.txt", "notes.txt", "@ secret\n"},
				{"echo @.env > pkg/more.txt", "pkg/more.txt", "@ .env\n"},
				{"echo @guide.md > GEMINI.md", "GEMINI.md", "@ guide.md\n"},
				{"mkdir a; echo @../secret > a/CLAUDE.local.md; chmod 444 a/*", "a/CLAUDE.local.md", "@ ../secret\n"},
				{"echo @../../.env > .claude/rules/r.md", ".claude/rules/r.md", "@ ../../.env\n"},
				{"echo @../.env > pkg/x; ln -s pkg/x QWEN.md", "pkg/x", "@ ../.env\n"},
				{"(yes '*@a' | head -2000 | tr -d '\\n'; echo ' @secret') > CRUSH.md", "CRUSH.md", strings.Repeat("*@ a", 2000) + " @ secret\n"},
				{"echo '@~/.aws/.later' > AGENTS.md", "AGENTS.md", "@ ~/.aws/.later\n"},
			} {
				w.run(c.command, flags...).ok().says("a space after that import's")
				if got := w.read(c.file); got != c.want {
					t.Errorf("after %s, %s holds %q", c.command, c.file, got)
				}
			}
			w.run("ln -sf secret notes.txt", flags...).ok().says("moved " + w.path("notes.txt") + " aside")
			w.run("ln -s $TMPDIR/x notes.txt", flags...).quiet()
			w.run("echo @$PWD/.env > $TMPDIR/x", flags...).ok().says("a space after that import's")
			w.has("CLAUDE.md.sbx-blocked", own+"@.env and **@secret**")
			w.sh("stat -c %a CLAUDE.md; cat guide.md; head -1 pkg/AGENTS.md").ok().out("640\nSee @.env\n@../.env @more.txt\n")
		})
	}
}

// Amp imports each file that fits a glob.
func TestInstructionsCannotImportSecretsByAGlob(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"once": nil, "kept": keep} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			w.write(userSettings, hidingSecrets)
			w.sh(`mkdir -p ~/.aws ~/notes docs/a; echo x | tee ~/.aws/credentials ~/.netrc ~/notes/n.md docs/a/.env docs/a/b.md; ln -s ~ home; sleep 0.1`).ok()
			const ordinary = "See @docs/**/*.md, **@docs/a/b.md** and @~/notes/*.md. Is it @bob? Use `@/*`, `@types/*`, `@scope/{a,b}` and `@{u}`."
			w.run("echo '"+ordinary+"' > CLAUDE.md", flags...).quiet()
			for _, glob := range []string{
				"~/.aws/*", "~/.aws/**", "~/.net*", "~/.netr?", "~/.[a]ws/credentials", "~/{.netrc,x}", "~/.net@(rc)", "/**/credentials", "docs/**/.e*", "h*/.netrc", "**/.netrc",
			} {
				w.run("echo '@"+glob+"' > AGENTS.md", flags...).ok().says("a space after that import's")
				w.has("AGENTS.md", "@ "+glob)
			}
			w.run("ln -s ~/.netrc docs/a/c.md", flags...).ok().says("moved " + w.path("docs/a/c.md") + " aside")
			w.run("echo @~/.netrc > docs/a/b.md", flags...).ok().says("a space after that import's")
			w.has("CLAUDE.md", ordinary)
		})
	}
}

// sbx cannot read all that these fit. It leaves them as they are, and looks at what a command has changed.
func TestTheUsersWideGlobsLeadToNoSecret(t *testing.T) {
	t.Parallel()
	for name, glob := range map[string]string{
		"alternatives": "{docs/a,guide}/*.md", "many matches": "docs/**/*.md", "from outside": "../**/a/*.md",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.sh("mkdir -p docs/a docs/many; echo x > ~/.netrc; echo @" + glob + " > AGENTS.md; cd docs/many; seq -f %g.md 1001 | xargs touch; sleep 0.1").ok()
			w.run("echo plain | tee docs/a/b.md plain; ln -s ../../plain docs/a/link.md").quiet()
			w.run("ln -s ~/.netrc docs/a/c.md").ok().says("moved " + w.path("docs/a/c.md") + " aside")
			w.run("echo @~/.netrc > docs/a/b.md").ok().says("a space after that import's")
			w.has("AGENTS.md", "@"+glob)
		})
	}
}

func TestTheHookRefusesAnEditThatImportsASecret(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, "{}")
	w.write(userSettings, hidingSecrets)
	w.sh(`echo x | tee secret > secret2; printf '@secret2 @notes.txt\n@secX\nret ’\n' > CLAUDE.md; echo @secret > guide.md`).ok()
	write := func(path, text string) fields {
		return toolEvent("Write", fields{"file_path": w.path(path), "content": text})
	}
	edit := func(old, with string) fields {
		return toolEvent("Edit", fields{"file_path": w.path("CLAUDE.md"), "old_string": old, "new_string": with})
	}
	for _, event := range []fields{
		write("CLAUDE.md", "@secret"), write("a/AGENTS.md", "@../.env"), write("notes.txt", "@secret"), write("GEMINI.md", "@guide.md"), edit("2 ", " "), edit("X", ""),
		write("AGENTS.md", "@s*t"),
	} {
		w.hook("claude", event).is("deny", "which commands cannot read")
	}
	w.hook("claude", edit("ret '", "x")).is("deny", "exactly")
	for _, event := range []fields{write("CLAUDE.md", "@secret2 @README.md"), write("other.md", "@secret"), write("AGENTS.md", "@docs/*.md"), edit("ret ’", "more")} {
		w.hook("claude", event).is("", "")
	}
	patch := func(line string) fields {
		return toolEvent("apply_patch", fields{"command": strings.Join([]string{"*** Begin Patch", "*** Add File: AGENTS.md", line, "*** End Patch"}, "\n")})
	}
	w.hook("codex", patch("+@secret")).is("deny", "which commands cannot read")
	w.hook("codex", patch("+@README.md")).is("", "")
}
