package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/text"
)

// These tests stand in for Claude Code, to put the hook and the shell in orders that the real one seldom would.

// releasedSettings is what the first release's "sbx hook install claude" wrote.
func releasedSettings() string {
	list := `[{"hooks": [{"type": "command", "command": "` + sbxPath + ` hook claude || exit 2", "timeout": 600, "onFailure": "block"}]}]`
	return `{"hooks": {"PreToolUse": ` + list + `, "UserPromptSubmit": ` + list + `}}`
}

func shellWorld(t testing.TB, settings string) *world {
	w := claudeWorld(t, settings)
	w.sbx("hook", "install", "claude").ok()
	w.env = append(w.env, "CLAUDE_CODE_SHELL_PREFIX="+sbxPath, "CLAUDE_CODE_SESSION_ID=one", "SHELL=/bin/bash")
	w.write("~/.claude/shell-snapshots/s.sh", "greet() { echo hello; }\nln() { echo from the snapshot; }")
	return w
}

func (w *world) claudeLine(command string) string {
	return fmt.Sprintf("source %s 2>/dev/null || true && eval '%s' < /dev/null && pwd -P >| %s/claude-1a2b-cwd",
		w.path("~/.claude/shell-snapshots/s.sh"), strings.ReplaceAll(command, "'", `'"'"'`), w.root)
}

// claudeShell runs a command as Claude Code does, in its environment with env added.
func (w *world) claudeShell(dir, command string, env ...string) result {
	w.t.Helper()
	cmd := w.command(sbxPath, w.claudeLine(command))
	cmd.Dir, cmd.Env = dir, slices.Concat(cmd.Env, []string{"CLAUDE_PROJECT_DIR=", "AI_AGENT=claude-code_agent"}, env)
	return w.exec(cmd)
}

func TestClaudesShellKeepsTheProject(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, `{"permissions": {"deny": ["Bash(git push *)"]}}`)
	r := w.hook("claude", bashEvent("bypassPermissions", "greet")).is("allow", "")
	r.want(r.input == nil, "the command unchanged")
	w.hook("claude", bashEvent("default", "make")).is("", "")
	w.hook("claude", bashEvent("a-new-mode", "make")).is("ask", "no rule")
	w.claudeShell(w.project, "greet; echo $SBX").ok().out("hello\n1")
	w.claudeShell(w.project, "nice git push").exit(126)

	const dirFile = "../claude-1a2b-cwd"
	w.write("~/other/.sbx.json", "not even JSON")
	w.write("~/.aws/credentials", "")
	w.claudeShell(w.project, "cd ~/other").ok()
	if got := w.read(dirFile); got != w.path("~/other")+"\n" {
		t.Errorf("the directory is %q", got)
	}
	w.claudeShell(w.path("~/other"), "touch here").fails()
	w.claudeShell(w.path("~/other"), "touch "+w.path("there")).ok()
	for _, command := range []string{"cd /; false", "cd /; exit 0", "command() { echo ~/.aws; }", "echo / > " + w.path(dirFile)} {
		if w.claudeShell(w.project, command); w.exists(dirFile) {
			t.Errorf("after %q the directory is %q", command, w.read(dirFile))
		}
	}
}

func TestClaudesShellTellsCommandsFromHooks(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	line := func(code string, env ...string) result {
		cmd := w.command(sbxPath, code)
		cmd.Env = append(cmd.Env, env...)
		return w.exec(cmd)
	}
	const write = "touch ~/escaped"
	line("touch ~/by-hook; exit 3").exit(3)
	w.read("~/by-hook")
	line(sbxPath + " hook claude || exit 2").exit(2).says("the hook's input")
	line("version").ok().out("sbx")
	line(w.claudeLine(write)).fails()
	line(write, "AI_AGENT=claude-code_agent").fails()
	line(write, "CLAUDE_PROJECT_DIR=").fails()
	for _, command := range []string{
		"'; " + write + " #", write + " && pwd -P >| /tmp/x", "SNAPSHOT_FILE=~/escaped; " + write, w.claudeLine(write),
		"CLAUDE_PROJECT_DIR=/ AI_AGENT= " + sbxPath + " '" + write + "'", sbxPath + " hook claude || " + write,
	} {
		w.claudeShell(w.project, command)
	}
	if w.exists("~/escaped") {
		t.Error("a command left the sandbox")
	}
}

func TestClaudesShellLetsOutOnlyWhatTheHookDid(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, `{"sandbox": {"excludedCommands": ["ln *"]}, "permissions": {"allow": ["Bash(ln *)"], "ask": ["Bash(ln -s asked *)"]}}`)
	run := func(command string, env ...string) result { return w.claudeShell(w.project, command, env...) }
	inside := func(r result) { t.Helper(); r.ok().out("from the snapshot") }

	const excluded = `ln -sf "'" ~/excluded`
	inside(run(excluded))
	for range 2 {
		r := w.hook("claude", bashEvent("default", excluded)).is("allow", "")
		r.want(r.line() == excluded, "the command unchanged")
	}
	inside(run(excluded, "CLAUDE_CODE_SESSION_ID=another"))
	run("nice " + excluded).fails().says("another hook rewrote")
	for range 2 {
		run(excluded).ok().says("running outside the sandbox").lacks("snapshot")
	}
	inside(run(excluded))
	if !w.exists("~/excluded") {
		t.Error("the excluded command did not run outside")
	}

	// The person says no, or has yet to answer.
	w.hook("claude", bashEvent("default", "ln -s asked ~/asked")).is("ask", "")
	inside(run("ln -s asked ~/asked"))
	const write = "greet && touch ~/written"
	outside := toolEvent("Bash", fields{"command": write, "dangerouslyDisableSandbox": true})
	refused := w.hook("claude", outside).is("ask", "OUTSIDE").line()
	run(write).fails()
	run("ls -R ~/.local/state/sbx/passes").fails()
	w.hook("claude", bashEvent("bypassPermissions", refused)).is("allow", "")
	run(refused).fails()
	if w.exists("~/written") {
		t.Fatal("a command used the pass of another")
	}

	approved := w.hook("claude", outside).is("ask", "OUTSIDE").line()
	run(approved).ok().out("hello")
	must(t, os.Remove(w.path("~/written")))
	run(approved).fails()

	approved = w.hook("claude", outside).line()
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"filesystem": {"allowWrite": ["~/.claude"], "unprotect": ["~/.claude/shell-snapshots"], "allowRead": ["~/.claude/shell-snapshots"]}}}`)
	run(approved).fails().says("could have written")
	w.hook("claude", outside).exit(2).says("shell-snapshots")
}

func TestClaudesShellLetsOutWhatThePersonTyped(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	history := ""
	types := func(session, typed string) {
		history += fmt.Sprintf(`{"display":%q,"timestamp":%d,"sessionId":%q}`+"\n", typed, len(history)+1, session)
		w.write("~/.claude/history.jsonl", history)
	}
	const write = "touch ~/typed"
	run := func() result { return w.claudeShell(w.project, write) }
	types("another", "!"+write)
	run().fails()
	types("one", write)
	run().fails()
	types("one", "!"+write)
	w.claudeShell(w.project, write+"2").fails()
	run().ok()
	run().fails() // no hook has run, so this may be the model

	w.hook("claude", toolEvent("Read", fields{"file_path": "a"})).is("", "")
	types("one", "!"+write)
	run().ok()
	run().ok()
	w.hook("claude", bashEvent("bypassPermissions", write)).is("allow", "")
	run().fails()
}

func TestHookRefusesWhenClaudesShellIsNotSbx(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}")
	w.sbx("doctor").ok().out("sbx is its shell")
	w.write(".claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": "/usr/bin/env"}}`)
	w.env = append(w.env, "CLAUDE_CODE_SHELL_PREFIX=/usr/bin/env")
	w.hook("claude", bashEvent("bypassPermissions", "ls")).exit(2).says("remove it from " + w.path(".claude/settings.json"))
	w.hook("claude", toolEvent("Read", fields{"file_path": "a"})).is("", "")
	w.sbx("doctor").exit(1).out("remove it from " + w.path(".claude/settings.json"))
	w.write(".claude/settings.json", `{"disableAllHooks": true}`)
	w.sbx("doctor").exit(1).out("turns all hooks off")
	w.write(".claude/settings.json", `{}`)
	w.write("~/.claude/settings.json", strings.ReplaceAll(w.read("~/.claude/settings.json"), sbxPath, "/gone/sbx"))
	w.sbx("doctor").exit(1).out("/gone/sbx, which is gone")
}

func TestInstallOverTheFirstRelease(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, `{"env": {"A": "b"}, `+releasedSettings()[1:])
	w.agentShell("bash", w.project, w.hook("claude", bashEvent("bypassPermissions", "echo $SBX")).line()).ok().out("1\n")
	w.sbx("doctor").ok().out("`sbx hook install claude` again")
	w.sbx("hook", "install", "claude").ok().out("Installed")
	w.sbx("doctor").ok().out("sbx is its shell")
	if got := w.read("~/.claude/settings.json"); strings.Count(got, "hook claude") != 2 {
		t.Errorf("the settings are %s", got)
	}
	w.sbx("hook", "uninstall", "claude").ok()
	if got := strings.Join(strings.Fields(w.read("~/.claude/settings.json")), ""); got != `{"env":{"A":"b"}}` {
		t.Errorf("the settings are %s", got)
	}
}

func TestHookRefusesWhereItsRewriteCouldBeLost(t *testing.T) {
	t.Parallel()
	grouped := func(event, matcher string) string {
		return `{"hooks": {"` + event + `": [{"matcher": "` + matcher + `", "hooks": [{"type": "command", "command": "rtk rewrite"}]}]}}`
	}
	const toml = "[[hooks.PreToolUse]]\nmatcher = '%s'\nhooks = [{type = 'command', command = 'rtk rewrite'}]\n[hooks.state.x]\nenabled = true\n"
	for _, tc := range []struct{ agent, tool, file, rival, harmless string }{
		{"claude", "Bash", ".claude/settings.local.json", grouped("PreToolUse", "Edit|Bash"), grouped("PreToolUse", "Edit")},
		{"claude", "Bash", "~/.claude/plugins/cache/m/p/1/hooks/hooks.json", grouped("PreToolUse", "*"), grouped("PostToolUse", "*")},
		{"claude", "Bash", ".claude/skills/s/SKILL.md", "---\nhooks:\n  PreToolUse:\n---\n", "---\nname: s\n---\nPreToolUse:"},
		{"codex", "Bash", "~/.codex/config.toml", fmt.Sprintf(toml, "^Bash$"), fmt.Sprintf(toml, "^Edit$")},
		{"codex", "Bash", ".codex/hooks.json", grouped("PreToolUse", ""), "{}"},
		{"gemini", "run_shell_command", ".gemini/settings.json", grouped("BeforeTool", "run_.*"), grouped("BeforeTool", "read_file")},
		{"gemini", "run_shell_command", "~/.gemini/extensions/e/hooks/hooks.json", grouped("BeforeTool", ""), grouped("AfterTool", "")},
		{"cursor", "Shell", ".cursor/hooks.json", `{"hooks": {"preToolUse": [{"command": "rtk rewrite"}]}}`, `{"hooks": {"preToolUse": [{"command": "x", "matcher": "Read"}]}}`},
	} {
		w := claudeWorld(t, `{"enabledPlugins": {"p@m": true}, `+releasedSettings()[1:])
		event := toolEvent(tc.tool, fields{"command": "ls"})
		w.write(tc.file, tc.harmless)
		w.hook(tc.agent, event).line()
		w.write(tc.file, tc.rival)
		w.hook(tc.agent, event).exit(2).says(w.path(tc.file)).says("sbx hook install " + tc.agent)
	}

	w := newWorld(t)
	event := toolEvent("run_shell_command", fields{"command": "ls"})
	w.sbx("hook", "install", "gemini").ok()
	w.write("~/.gemini/settings.json", strings.Replace(w.read("~/.gemini/settings.json"), "\n    ]", `, {"hooks": [{"type": "command", "command": "rtk rewrite"}]}]`, 1))
	w.hook("gemini", event).exit(2).says("rtk rewrite")
	w.sbx("hook", "install", "gemini").ok().lacks("could undo")
	w.hook("gemini", event).line()

	w.write("~/.codex/hooks.json", grouped("PreToolUse", ""))
	w.sbx("hook", "install", "codex").ok().says("--beside 'rtk rewrite'")
	w.sbx("doctor").exit(1).out("could undo")
	w.sbx("hook", "install", "codex", "--beside", "rtk rewrite").ok().lacks("could undo")
	w.sbx("doctor").ok().out("agent codex").out("agent gemini")
	w.sh(`echo '{"cwd": "/", "tool_name": "Bash", "tool_input": {"command": "ls"}}' | sbx hook codex --beside 'rtk rewrite'`).ok().out("updatedInput")
}

func TestHookJudgesAnyToolsPathsAndURLs(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, `{"permissions": {"allow": ["mcp__fs"], "deny": ["WebFetch", "Read(.env)"]},
		"sandbox": {"network": {"allowedDomains": ["allowed.test"], "deniedDomains": ["other.test"]}}}`)
	key := w.write("~/.ssh/id_ed25519", "hunter2")
	readable := w.write("~/notes.txt", "")
	for _, tc := range []struct {
		tool             string
		refused, control fields
		because          string
	}{
		{"Artifact", fields{"file_path": key}, fields{"file_path": readable, "title": key}, "credential store"},
		{"Artifact", fields{"file_paths": []string{"a", " ~/.ssh/id_ed25519"}}, fields{"file_paths": []string{"a"}}, "credential store"},
		{"Artifact", fields{"out_dir": "~/bin"}, fields{"out_dir": "out"}, "not in allowWrite"},
		{"Monitor", fields{"ws": fields{"url": "wss://other.test/x"}}, fields{"ws": fields{"url": "wss://allowed.test/x"}}, "deniedDomains"},
		{"Workflow", fields{"scriptPath": ".env"}, fields{"script": ".env", "name": ".env"}, "Read(.env)"},
		{"ReadMcpResource", fields{"uri": "file://" + w.home + "/%2Essh/id_ed25519"}, fields{"uri": "db://other.test"}, "credential store"},
		{"New", fields{"items": []fields{{"thing": key}}}, fields{"memo": key + " is the key", "content": key, "also": "see https://other.test"}, "credential store"},
		{"mcp__fs__write_file", fields{"path": readable}, fields{"path": "a", "content": "https://other.test"}, "not in allowWrite"},
		{"mcp__fs__editFile", fields{"path": ".git/hooks/pre-commit"}, fields{"path": "/api/users"}, "protected"},
		{"mcp__fs__copy_file", fields{"source": "a", "destination": readable}, fields{"source": readable, "destination": "a"}, "not in allowWrite"},
		{"mcp__fs__move_file", fields{"source": readable, "destination": "a"}, fields{"source": "b", "destination": "a"}, "not in allowWrite"},
		{"mcp__fs__search", fields{"path": w.home}, fields{"path": ".", "pattern": key}, "would reach"},
		{"mcp__web__open", fields{"url": "other.test/x"}, fields{"url": "allowed.test/x"}, "deniedDomains"},
	} {
		w.hook("claude", toolEvent(tc.tool, tc.refused)).is("deny", tc.because)
		w.hook("claude", toolEvent(tc.tool, tc.control)).is("", "")
	}
	w.hook("claude", toolEvent("Monitor", fields{"ws": fields{"url": "ws://unlisted.test"}})).is("ask", "allowedDomains")
	w.sbx("check", "Artifact", `{"file_path": "`+key+`"}`).exit(1).out("credential store")
}

func TestAFailedCheckpointIsANote(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, "{}")
	prompt := func(agent, event string) hookReply {
		return w.hook(agent, fields{"hook_event_name": event, "prompt": "go on"})
	}
	prompt("claude", "UserPromptSubmit").ok().lacks("checkpoint")
	w.sh("cd ~/.local/state/sbx && chmod -R u+w checkpoints && rm -r checkpoints && touch checkpoints").ok()
	prompt("claude", "UserPromptSubmit").ok().out(`"systemMessage":"sbx: `).out(`"additionalContext":"sbx: `)
	prompt("gemini", "BeforeAgent").ok().out(`"hookEventName":"BeforeAgent"`)
	prompt("cursor", "beforeSubmitPrompt").ok().out(`"user_message":"sbx: `).out(`"continue":true`)
}

// BenchmarkClaudesShell times a hook and its command, with the shells that Claude Code starts
// for them: through the prefix, and through a rewrite. They take turns.
func BenchmarkClaudesShell(b *testing.B) {
	prefixed, rewritten := shellWorld(b, "{}"), claudeWorld(b, releasedSettings())
	rewritten.write("~/.claude/shell-snapshots/s.sh", prefixed.read("~/.claude/shell-snapshots/s.sh"))
	turn := func(w *world, wrap func(string) string, command string) time.Duration {
		start := time.Now()
		hook := w.command("sh", "-c", wrap(sbxPath+" hook claude || exit 2"))
		hook.Stdin = strings.NewReader(`{"session_id": "one", "cwd": "` + w.project + `", "tool_name": "Bash", "tool_input": {"command": "true"}}`)
		w.exec(hook).ok().out("allow")
		w.exec(w.command("bash", "-c", wrap(w.claudeLine(command)))).ok()
		return time.Since(start)
	}
	line := rewritten.hook("claude", bashEvent("default", "true")).line()
	var after, before time.Duration
	for range 200 {
		after += turn(prefixed, func(line string) string { return sbxPath + " " + text.Quote(line) }, "true")
		before += turn(rewritten, func(line string) string { return line }, line)
	}
	b.ReportMetric(float64(after)/float64(before), "x-rewrite")
	b.ReportMetric(after.Seconds()*1000/200, "ms/call")
}
