package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// A later Claude Code may end a line with the command's own text, which must not choose the file that sbx writes.
func TestClaudesShellWritesOnlyClaudesDirFile(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	const line = "eval true && pwd -P >| "
	w.exec(w.command(sbxPath, line+w.write("~/.bashrc", "mine"))).fails()
	w.exec(w.command(sbxPath, line+w.path("../claude-1a2b-cwd"))).ok()
	if got := w.read("~/.bashrc") + " " + w.read("../claude-1a2b-cwd"); got != "mine "+w.project+"\n" {
		t.Errorf("the files hold %q", got)
	}
}

// Where settings open the temporary directory, an earlier command, or one still running, can leave a link there.
func TestAnApprovedCommandFollowsNoLinkAtTheDirFile(t *testing.T) {
	t.Parallel()
	need(t, "zsh")
	w := shellWorld(t, "{}")
	kept, dirFile := w.write("~/kept", "mine"), w.path("../claude-1a2b-cwd")
	for _, shell := range []string{"/bin/bash", "/bin/zsh"} {
		approved := func(command string) result {
			line := w.hook("claude", toolEvent("Bash", fields{"command": command, "dangerouslyDisableSandbox": true})).line()
			return w.claudeShell(w.project, line, "SHELL="+shell)
		}
		approved("command ln -sf " + kept + " " + dirFile)
		_, err := os.Readlink(dirFile)
		must(t, err)
		approved("cd ~").ok()
		if got := w.read("~/kept") + " " + w.read("../claude-1a2b-cwd"); got != "mine "+w.home+"\n" {
			t.Errorf("with %s the files hold %q", shell, got)
		}
	}
}

func TestClaudesShellNeedsAConversation(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	w.claudeShell(w.project, "touch made").ok()
	w.write("~/other/.keep", "")
	w.claudeShell(w.path("~/other"), "touch made", "CLAUDE_CODE_SESSION_ID=").exit(125).says("CLAUDE_CODE_SESSION_ID")
	if w.exists("~/other/made") {
		t.Error("the directory that a command moved to became the workspace")
	}
}

// A skill's commands meet no hook, and can be put together from its arguments.
func TestASkillCannotUseARefusedPass(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	outside := toolEvent("Bash", fields{"command": "touch ~/written", "dangerouslyDisableSandbox": true})
	refused := w.hook("claude", outside).line()
	cut := strings.Index(refused, "\n") - 1
	w.hook("claude", toolEvent("Skill", fields{"skill": "join", "args": refused[:cut] + " " + refused[cut:]})).is("", "")
	w.claudeShell(w.project, refused).fails()
	w.claudeShell(w.project, w.hook("claude", outside).line()).ok()
}

func TestAStoppedHookDoesNotHangClaudesShell(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	w.claudeShell(w.project, "true").ok()
	lock, err := os.Open(w.path("~/.local/state/sbx/conversations"))
	must(t, err)
	defer lock.Close()
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	w.claudeShell(w.project, "true").ok()
	w.claudeShell(w.project, "true", "CLAUDE_CODE_SESSION_ID=two").exit(125).says("another process")
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
	w.claudeShell(w.project, "true", "CLAUDE_CODE_SESSION_ID=two").ok()
}

func TestHookLeavesAloneToolsThatOnlyCarryText(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, `{"permissions": {"deny": ["Read(.env)"]}}`)
	const url = "https://unlisted.test/pull/1"
	for tool, input := range map[string]fields{
		"StructuredOutput": {"homepage": url},
		"Skill":            {"skill": "review", "args": url},
		"AskUserQuestion":  {"answers": fields{"Which one?": url}},
		"TaskCreate":       {"metadata": fields{"file": ".git/config"}},
		"TaskUpdate":       {"metadata": fields{"link": url}},
		"ReportFindings":   {"findings": []fields{{"file": ".env"}}},
	} {
		w.hook("claude", toolEvent(tool, input)).is("", "")
		w.hook("claude", toolEvent("mcp__x__"+tool, input)).ok().out("permissionDecision")
	}
}

func TestHookFindsRivalsInAnyFrontMatter(t *testing.T) {
	t.Parallel()
	for file, rival := range map[string]string{
		".claude/commands/git/ship.md": "---\nhooks:\n  PreToolUse:\n---\n",
		"~/.claude/agents/team/a.md":   "---\nhooks:\n  PreToolUse:\n---\n",
		".claude/skills/a/SKILL.md":    "\ufeff---\r\nhooks:\r\n  PreToolUse:\r\n---\r\n",
		".claude/skills/b/SKILL.md":    "---\nhooks:\n  \"PreToolUse\":\n---\n",
	} {
		w := claudeWorld(t, releasedSettings())
		w.write(file, strings.Replace(rival, "Pre", "Post", 1))
		w.hook("claude", bashEvent("default", "ls")).line()
		w.write(file, rival)
		w.hook("claude", bashEvent("default", "ls")).exit(2).says(w.path(file))
	}
}
