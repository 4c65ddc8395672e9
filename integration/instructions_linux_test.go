package integration

import "testing"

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
}

func TestSuchALinkGoesAlsoIfSbxIsKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.aws/credentials", "secret")
	cmd := w.command(sbxPath, "run", "--", "sh", "-ec", "echo mine > AGENTS.md; ln -s AGENTS.md GEMINI.md; ln -s ~/.aws/credentials CLAUDE.md; sleep 100")
	must(t, cmd.Start())
	eventually(t, "the link is there", func() bool { return w.exists("CLAUDE.md") })
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	eventually(t, "the link has gone", func() bool { return !w.exists("CLAUDE.md") })
	w.has("GEMINI.md", "mine")
}
