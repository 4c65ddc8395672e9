package integration

import "testing"

func TestHookAsksAboutHeldChanges(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.stopKeptAtEnd().sbx("hook", "install", "claude").ok()
		w.env = append(w.env, "CLAUDE_PROJECT_DIR="+w.project, "CLAUDE_CODE_SHELL_PREFIX="+sbxPath, "CLAUDE_CODE_SESSION_ID=one", "SHELL=/bin/bash")
		w.write("~/.claude/shell-snapshots/s.sh", "")
		ask := func(content string) string {
			return w.hook("claude", bashEvent("bypassPermissions", "sbx allow changes --yes")).is("ask", "\n+"+content).line()
		}
		run(forge + "forge .envrc shown; git checkout -q .envrc").ok().says(heldLine)
		line := ask("shown")
		run(forge + "forge .envrc swapped; git checkout -q .envrc").ok() // while the question waits
		w.claudeShell(w.project, line).exit(125).says("has changed")
		w.has(".envrc", "main")
		w.claudeShell(w.project, ask("swapped")).ok().out("Applied")
		w.has(".envrc", "swapped")
	})
}
