package integration

import (
	"slices"
	"testing"
)

func TestKeptDenyRuleHoldsWithNoSandbox(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Bash(touch *)"]}, "sandbox": {"failIfUnavailable": false, "backend": "bubblewrap"}}`)
	w.sh(`mkdir ~/bin; for name in sbx touch mkdir; do ln -s "$(command -v $name)" ~/bin; done`).ok()
	w.sh("PATH=~/bin sbx run --keep w -- touch made").exit(126).says("refused")
	w.sh("PATH=~/bin sbx run --keep w -- mkdir made").ok().says("NO sandbox")
}

// Claude Code's shell tries the rules before it calls the keeper, which therefore must not repeat that call.
func TestShortcutSkipsNoRuleOfThePrefix(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Bash(touch *)"]}}`)
	w.sh(`ln -s "$(command -v sbx)" ~/sbx-shell`).ok()
	shell := w.path("~/sbx-shell")
	w.env = append(w.env, "CLAUDE_CODE_SHELL_PREFIX="+shell, "CLAUDE_CODE_SESSION_ID=one")
	w.exec(w.command(shell, "true")).ok()
	w.exec(w.command(shell, "touch made")).exit(126).says("refused")
	w.exec(w.command(shell, "mkdir made")).ok()
}

func TestRepeatedAgentOutlivesItsDirectory(t *testing.T) {
	w := keptWorld(t)
	w.sh(`top=$PWD; mkdir sub; cd sub; run() { sbx run --keep w --preset claude --workspace "$top" -c "$1"; }
		run true; run 'rmdir "$PWD"; sleep 1.3; echo survived'`).ok().out("survived")
}

// The keeper tries the rules itself, and asks the client only about a command that one of them may cover.
func TestRepeatedCommandsMeetEveryRule(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Bash(touch *)"]}, "sandbox": {"excludedCommands": ["printenv *"]}}`)
	for _, form := range [][]string{{"-c"}, {"--", "env", "sh", "-c"}} {
		run := func(code string) result { return w.sbx(slices.Concat([]string{"run"}, keep, form, []string{code})...) }
		run("true").quiet()
		run("true; touch made").exit(126).says("refused")
		run("mkdir -p made").quiet()
	}
	w.sbx("run", "--keep", "w", "-c", "printenv HOME").ok().says("running outside")
}
