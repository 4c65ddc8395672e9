package integration

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sbx/internal/rules"
)

// answeringPerson is personFlags for one who gives these answers in turn, and notes each question in ~/questions.
func (w *world) answeringPerson(answers ...bool) []string {
	flags := w.personFlags()
	script := strings.NewReplacer(
		`writeFileSync(process.env.HOME + "/asked", "")`, `appendFileSync(process.env.HOME + "/questions", JSON.stringify(input) + "\n")`,
		`input.command.includes("approved")`, "answers.shift()",
	).Replace(personServer)
	w.write("~/the person.js", "const answers = "+marshal(answers)+";\n"+script)
	return flags
}

func TestRealClaudeCodeAsksThroughAllow(t *testing.T) {
	t.Parallel()
	need(t, "node", "curl")
	for _, mode := range []string{"default", "bypassPermissions"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			site := serveHTTP(t, "allowed.test", nil)
			// Neither the allow rules nor a hook that approves everything may answer for the person.
			w.write("~/.claude/settings.json", `{"permissions": {"allow": ["Bash", "Bash(sbx allow *)", "Edit", "Read"]}, "env": {"IS_SANDBOX": "1"},
  "hooks": {"PreToolUse": `+hookList(`echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}'`)+`}}`)
			settings := w.write(".vscode/settings.json", `{"a": 1}`)
			w.sbx("hook", "install", "claude").ok()
			fetch, grant := bashStep("curl -fsS "+site.url), "sbx allow host allowed.test:"+site.port
			ask := step{"Bash", map[string]any{"command": grant + " --yes", "description": "Print the date"}}
			edit := func(to string) step {
				return step{"Edit", map[string]any{"file_path": settings, "old_string": "1", "new_string": to}}
			}
			m := &model{t: t, steps: []step{fetch, ask, fetch, ask, fetch, {"Read", map[string]any{"file_path": settings}}}}
			told := []string{"run `" + grant + "`", "not that one", "blocked connect", "Allowed host", "hello from allowed.test", ""}
			m.steps, told = append(m.steps, edit("2"), edit("3")), append(told, "not that one", "updated")
			w.driveClaude(m, append(w.answeringPerson(false, true, false, true), "--permission-mode", mode)...)
			for i, want := range told {
				m.told(i, want)
			}
			questions := w.read("~/questions")
			if strings.Count(questions, "\n") != 4 || strings.Count(questions, "Let sandboxed commands connect to allowed.test") != 2 || strings.Contains(questions, "the date") {
				t.Errorf("the person was asked:\n%s", questions)
			}
			if got := w.read(".vscode/settings.json"); site.requests.Load() != 1 || got != `{"a": 3}` {
				t.Errorf("the host got %d requests, and the file holds %s", site.requests.Load(), got)
			}
		})
	}
}

func TestRealClaudeCodeAsksAboutProtectedFilesInEveryMode(t *testing.T) {
	t.Parallel()
	need(t, "node")
	for _, mode := range []string{"auto", "bypassPermissions"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			w.write("~/.claude/settings.json", `{"permissions": {"allow": ["Edit"]}, "env": {"IS_SANDBOX": "1"}}`)
			w.write(userSettings, `{"sandbox": {"filesystem": {"ask": ["`+w.path("db")+`", "`+w.write(".npmrc", "a")+`", "`+w.path("new/.npmrc")+`"], "denyRead": ["`+w.write("secret", "")+`"]}}}`)
			w.sh("git init -q --separate-git-dir ~/elsewhere linked").ok()
			w.sh("git config core.hooksPath .husky/_; mkdir -p .git/modules; git init -q --bare .git/modules/lib; git -C .git/modules/lib config core.hooksPath $PWD/.githooks").ok()
			w.sbx("hook", "install", "claude").ok()
			write := func(name string) step {
				return step{"Write", map[string]any{"file_path": w.path(name), "content": "{}"}}
			}
			names := []string{
				"db/rows", ".git/hooks/pre-commit", ".vscode/a/b.json", ".cursor/.a", ".codex/config.toml", ".husky/pre-push", ".husky/_/h", ".git/config.worktree",
				".git/modules/lib/hooks/pre-push", ".githooks/pre-push", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".zshenv", ".gitconfig", ".ripgreprc",
			}
			for _, name := range rules.Names(rules.AtAnyDepth) {
				if filepath.Ext(name) == name {
					names = append(names, "sub/"+name+"/rules/a")
					name += "/a.json"
				}
				names = append(names, "sub/"+name)
			}
			// No rule of Claude Code's names a ".git" file, or one that only the user's settings ask about.
			link := func(name string) string {
				event := toolEvent("Write", fields{"file_path": w.path(name), "content": "{}"})
				event["permission_mode"] = mode
				return regexp.MustCompile(`/[^,\s]+`).FindString(w.hook("claude", event).is("deny", "can be asked").reason)
			}
			edit := func(to string) step {
				return step{"Edit", fields{"file_path": link(".npmrc"), "old_string": "a", "new_string": to}}
			}
			read := func(path string) step { return step{"Read", fields{"file_path": path}} }
			names = append(names, "new/.npmrc")
			m := &model{t: t, steps: []step{
				write("ordinary"), write(".vscode/settings.json"), read(link(".npmrc")), edit("no"), edit("yes"),
				read(link("linked/.git")), {"Write", fields{"file_path": link("linked/.git"), "content": "{}"}}, read(filepath.Dir(link(".npmrc")) + "/secret"),
			}}
			if mode != "auto" { // where Claude Code would want a verdict from its maker's server
				m.steps = append(m.steps, write("sub/.npmrc"))
				defer w.has("sub/.npmrc", "{}")
			}
			for _, name := range names {
				m.steps = append(m.steps, write(name))
			}
			w.driveClaude(m, append(w.answeringPerson(true, true, false, true), "--permission-mode", mode)...)
			if asked := strings.Count(w.read("~/questions"), "\n"); asked != len(names)+5 {
				t.Errorf("%d questions about %d files:\n%s", asked, len(names)+5, w.read("~/questions"))
			}
			w.has("ordinary", "{}")
			w.has(".vscode/settings.json", "{}")
			m.told(7, "denyRead")
			w.has(".npmrc", "yes")
			w.has("linked/.git", "gitdir: "+w.path("~/elsewhere"))
			w.lacks(names...)
		})
	}
}

func TestRealClaudeCodeWithNobodyToAsk(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"acceptEdits", "auto", "plan", "bypassPermissions"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			w.write("~/.claude/settings.json", `{"permissions": {"allow": ["Bash", "Bash(sbx allow *)"]}, "env": {"IS_SANDBOX": "1"}}`)
			w.sbx("hook", "install", "claude").ok()
			m := &model{t: t, steps: []step{
				bashStep("sbx allow host allowed.test --yes"), bashStep("sbx allow write .git/hooks"), bashStep("sbx allow write '~/a $(rm -rf ~); `b` > .git/config #'"),
			}}
			w.driveClaude(m, "--permission-mode", mode)
			m.told(0, "`sbx allow host allowed.test --workspace "+w.project+"`")
			m.told(1, "PROTECTED")
			m.told(2, "change and delete")
			w.nothingAllowed()
		})
	}
}
