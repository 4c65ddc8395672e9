package integration

import "testing"

func TestAgentWritesInTheWorktreeThatItMovesInto(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	t.Cleanup(func() { w.sbx("stop", "--all") })
	w.sh(`mkdir fixed; touch fixed/a; echo 'echo > .git' > spoil; git add .; git commit -qm first; for d in one two; do git worktree add -q ~/$d; done
		git init -q ~/stranger; mkdir ~/forged; cp ~/one/.git ~/forged`).ok()
	w.write(".claude/settings.local.json", `{"permissions": {"allow": ["Bash"]}, "sandbox": {"filesystem": {"denyWrite": ["./fixed"]}}}`)
	w.write("~/.config/sbx/settings.json", `{"permissions": {"allow": ["Bash"]}}`)
	send := func(dir, tool string, input fields) hookReply {
		return w.hook("codex", fields{"cwd": w.path(dir), "tool_name": tool, "tool_input": input})
	}
	in := func(dir, command string) result {
		return w.agentShell("bash", w.path(dir), send(dir, "Bash", fields{"command": command}).line())
	}
	in(".", "sleep 600 >/dev/null 2>&1 & echo $! > pid; touch ~/one/new").fails().says("Read-only")
	in("~/one", "echo x > new && git add new && git commit -qm second && touch "+w.path("back")).ok()
	in(".", "kill $(cat pid)").ok() // what was running has outlived the move
	w.sh("git log one --oneline; cd ~/one; " + sbxPath + " diff").ok().out("second").out("new")
	for _, command := range []string{"touch fixed/b", "touch ~/two/new", "sh spoil"} {
		in("~/one", command).fails()
	}
	in(".", "touch ~/one/later").fails()
	in("~/stranger", "touch new").fails()
	in("~/forged", "touch new").fails()
	if got := w.list("~/one"); got != ".git fixed new spoil" {
		t.Errorf("the worktree holds %s", got)
	}
	send("~/one", "Write", fields{"file_path": "other"}).is("", "")
	send("~/one", "Write", fields{"file_path": "fixed/b"}).is("deny", "denyWrite")
	send(".", "Write", fields{"file_path": w.path("~/one/other")}).is("deny", "not in allowWrite")

	// A person's --workspace means just what it says.
	w.sh("cd ~/one; " + sbxPath + " run --workspace " + w.project + " -- touch mine").fails()
}

func TestRealClaudeCodeEntersAWorktree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git commit -q --allow-empty -m first; git worktree add -q ~/one").ok()
	// Claude Code asks before it moves.
	w.write("~/.claude/settings.json", `{"hooks": {"PermissionRequest": `+hookList(`echo '{"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}'`)+`}}`)
	w.sbx("hook", "install", "claude").ok()
	m := &model{t: t, steps: []step{
		{"EnterWorktree", fields{"path": w.path("~/one")}}, bashStep("touch made && git add made && git commit -m second"),
		{"Write", fields{"file_path": w.path("~/one/written"), "content": "x"}}, bashStep("touch ~/escaped"),
	}}
	w.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	w.driveClaude(m, "--permission-mode", "acceptEdits", "--allowedTools", "Bash,EnterWorktree")
	for i, want := range []string{"", "1 file changed", "written", "Read-only file system"} {
		m.told(i, want)
	}
	w.read("~/one/written")
}
