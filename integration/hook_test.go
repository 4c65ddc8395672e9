package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

type fields = map[string]any

// A hookReply is any agent's reply, in common terms.
type hookReply struct {
	result
	verdict, reason string
	input           fields
}

// hook sends an agent's event, which has the project as its cwd unless it says otherwise.
func (w *world) hook(agent string, event fields) hookReply {
	w.t.Helper()
	full := fields{"session_id": "one", "cwd": w.project}
	maps.Copy(full, event)
	data, err := json.Marshal(full)
	must(w.t, err)
	return w.rawHook(agent, string(data))
}

func (w *world) rawHook(agent, event string) hookReply {
	w.t.Helper()
	cmd := w.command(sbxPath, "hook", agent)
	cmd.Stdin = strings.NewReader(event)
	r := hookReply{result: w.exec(cmd)}
	var out struct {
		HookSpecificOutput struct {
			PermissionDecision, PermissionDecisionReason string
			UpdatedInput                                 fields
			ToolInput                                    fields `json:"tool_input"`
		}
		Decision, Reason, Permission string
		AgentMessage                 string `json:"agent_message"`
		UpdatedInput                 fields `json:"updated_input"`
	}
	if r.stdout != "" {
		must(w.t, json.Unmarshal([]byte(r.stdout), &out))
	}
	switch own := out.HookSpecificOutput; agent {
	case "gemini":
		r.verdict, r.reason, r.input = out.Decision, out.Reason, own.ToolInput
	case "cursor":
		r.verdict, r.reason, r.input = out.Permission, out.AgentMessage, out.UpdatedInput
	default:
		r.verdict, r.reason, r.input = own.PermissionDecision, own.PermissionDecisionReason, own.UpdatedInput
	}
	return r
}

func (r hookReply) is(verdict, because string) hookReply {
	r.t.Helper()
	r.ok().want(r.verdict == verdict && strings.Contains(r.reason, because), fmt.Sprintf("%q because of %q", verdict, because))
	return r
}

func (r hookReply) line() string {
	r.t.Helper()
	line, ok := r.input["command"].(string)
	r.want(ok, "a rewritten command")
	return line
}

func toolEvent(tool string, input fields) fields {
	return fields{"tool_name": tool, "tool_input": input}
}

func bashEvent(mode, command string) fields {
	return fields{"permission_mode": mode, "tool_name": "Bash", "tool_input": fields{"command": command}}
}

func claudeWorld(t testing.TB, settings string) *world {
	w := newWorld(t)
	w.env = append(w.env, "CLAUDE_PROJECT_DIR="+w.project)
	w.write("~/.claude/settings.json", settings)
	return w
}

// agentShell runs a line as an agent does, outside the sandbox, and prints where it ends.
func (w *world) agentShell(shell, dir, line string) result {
	w.t.Helper()
	cmd := w.command(shell, "-c", `eval "$1" && echo "ended in $(pwd -P)."`, shell, line)
	cmd.Dir = dir
	return w.exec(cmd)
}

func TestHookProtocols(t *testing.T) {
	t.Parallel()
	for agent, tc := range map[string]struct{ event, shell, allowed, asked, unsettled string }{
		"claude": {"PreToolUse", "Bash", "allow", "ask", "ask"},
		"codex":  {"PreToolUse", "Bash", "allow", "deny", "deny"},
		"gemini": {"BeforeTool", "run_shell_command", "", "deny", ""},
		"cursor": {"preToolUse", "Shell", "allow", "deny", "deny"},
	} {
		t.Run(agent, func(t *testing.T) {
			w := claudeWorld(t, `{"permissions": {"allow": ["Bash(touch *)"], "ask": ["Bash(touch asked)"], "deny": ["Bash(git push *)"]}}`)
			send := func(command string) hookReply {
				return w.hook(agent, fields{"hook_event_name": tc.event, "tool_name": tc.shell, "tool_input": fields{"command": command, "timeout": 5000, "description": "<d>"}})
			}
			r := send("touch made ~/escaped").is(tc.allowed, "")
			r.want(r.input["timeout"] == 5000.0 && r.input["description"] == "<d>", "the other fields kept")
			w.agentShell("bash", w.project, r.line()).exit(1)
			if !w.exists("made") || w.exists("~/escaped") {
				t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
			}
			send("ls && git push").is("deny", "Bash(git push *)")
			send("touch asked").is(tc.asked, "Bash(touch asked)")
			if r := send("make").is(tc.unsettled, ""); tc.unsettled != "deny" {
				r.line()
			}
			again := send(r.line()).is(tc.allowed, "")
			again.want(again.line() == r.line(), "the line wrapped once")

			for _, bad := range []string{"", "[]", "null", "{", `{"cwd": "/"}`, `{} {}`, `{"hook_event_name": "Stop", "cwd": "/"}`} {
				w.rawHook(agent, bad).exit(2).says("sbx: error")
			}
			w.hook(agent, toolEvent(tc.shell, fields{"command": []string{"ls"}})).exit(2)
			w.hook(agent, toolEvent(tc.shell, fields{})).exit(2)
			w.hook(agent, bashEvent("a-new-mode", "touch made")).is(tc.allowed, "").line()
			w.hook(agent, bashEvent("a-new-mode", "make")).is(tc.unsettled, "")
			w.hook(agent, bashEvent("a-new-mode", "git push")).is("deny", "Bash(git push *)")
			w.sbx("hook", agent, "--unknown").exit(2)
			w.write(".sbx.json", `{"permissions": {"deny": [`)
			send("ls").exit(2).says(".sbx.json")
		})
	}
}

func TestHookKeepsTheDirectoryButNotTheWorkspace(t *testing.T) {
	t.Parallel()
	need(t, "zsh")
	w := claudeWorld(t, "{}")
	w.write("~/other/.sbx.json", "not even JSON")
	odd := w.path("a 'b' $(touch evaluated)\n`touch evaluated`")
	must(t, os.Mkdir(odd, 0o755))
	wrapped := func(dir, command string) string {
		event := bashEvent("bypassPermissions", command)
		event["cwd"] = dir
		return w.hook("claude", event).is("allow", "").line()
	}
	for _, shell := range []string{"bash", "zsh"} {
		in := func(dir, command string) result { return w.agentShell(shell, dir, wrapped(dir, command)) }
		in(w.project, "cd a\\ *; echo $SBX").ok().out("1\nended in " + odd + ".")
		in(odd, "cd ..; exit 3").exit(3)
		in(w.project, "(cd /)").ok().out("ended in " + w.project + ".")
		in(w.project, "cd ~/other").ok().out("ended in " + w.path("~/other") + ".")
		in(w.path("~/other"), "touch here").fails()
		in(w.path("~/other"), "touch "+w.path("there")).ok()
	}
	if w.exists("evaluated") || w.exists("~/other/here") {
		t.Errorf("the project holds %q", w.list("."))
	}

	elsewhere := bashEvent("bypassPermissions", "touch here")
	elsewhere["cwd"] = w.path("~/other")
	w.agentShell("sh", w.path("~/other"), w.hook("codex", elsewhere).line()).exit(1)

	// An agent that names no project keeps the one that its conversation began in.
	w.env = w.env[:len(w.env)-1]
	wrapped(w.project, "ls")
	w.agentShell("bash", w.path("~/other"), wrapped(w.path("~/other"), "touch here")).fails()
}

func TestHookLeavesNothingToTheAgentsShell(t *testing.T) {
	t.Parallel()
	need(t, "zsh")
	w := claudeWorld(t, `{"permissions": {"defaultMode": "bypassPermissions"}}`)
	own := w.hook("claude", bashEvent("bypassPermissions", "ls")).line()
	const write = "touch ~/escaped"
	for _, command := range []string{
		"'; " + write + "; '", "fi; " + write, "'fi'; " + write, "echo \\'$(" + write + ")", "ls\n" + write + " #", "echo a\\", "two x", "'}' '&&' 'then'",
		own + "; " + write, strings.Replace(own, "false", "true", 1) + " && " + write,
		strings.Replace(own, " -c ls", " --allow-write ~ -c '"+write+"'", 1),
		strings.Replace(own, w.project+" -c ls", w.root+" -c '"+write+"'", 1),
		"sbx run --allow-write " + w.home + " -- " + write, "sbx run -- " + write,
	} {
		for agent, shell := range map[string]string{"claude": "zsh", "codex": "bash"} {
			line := w.hook(agent, bashEvent("bypassPermissions", command)).is("allow", "").line()
			if w.agentShell(shell, w.project, "[ $BASH ] && shopt -s expand_aliases; alias two='ls; "+write+"'; eval \"$(cat <<'END'\n"+line+"\nEND\n)\""); w.exists("~/escaped") {
				t.Fatalf("%q became %q, and left the sandbox", command, line)
			}
		}
	}
	w.agentShell("bash", w.project, w.hook("claude", bashEvent("bypassPermissions", "sbx run -- touch made")).line()).ok()
	w.read("made")

	// The binary is protected wherever it is, unless a setting lifts that.
	w.sh("cp " + sbxPath + " sbx")
	send := func() result {
		cmd := w.command("./sbx", "hook", "claude")
		cmd.Stdin = strings.NewReader(`{"cwd": "` + w.project + `", "tool_name": "Bash", "tool_input": {"command": "ls"}}`)
		return w.exec(cmd)
	}
	send().ok()
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"filesystem": {"unprotect": ["`+w.path("sbx")+`"]}}}`)
	send().exit(2).says("could replace")
}

func TestHookGuardsTheAgentsOwnTools(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, `{"permissions": {"deny": ["mcp__db__drop"]},
		"sandbox": {"filesystem": {"denyRead": ["~/private", "~/cl\u00e9"]}, "network": {"allowedDomains": ["allowed.test"], "deniedDomains": ["other.test"]}}}`)
	w.write("~/private/key", "hunter2")
	must(t, os.Symlink(w.path("~/private/key"), w.path("link")))
	patch := func(file string) fields {
		return fields{"command": "*** Begin Patch\n*** Add File: a\n+x\n*** Update File: b\n*** Move to: " + file + "\n*** End Patch"}
	}
	for _, tc := range []struct {
		agent, tool      string
		refused, because string
		control          string
		input            func(string) fields
	}{
		{agent: "claude", tool: "Read", refused: "link", because: "denyRead"},
		{agent: "claude", tool: "Write", refused: w.path("~/x"), because: "not in allowWrite"},
		{agent: "claude", tool: "Edit", refused: w.path("~/.claude/settings.json"), because: "protected", control: w.path("~/.claude/plans/a.md")},
		{agent: "claude", tool: "Grep", refused: w.home, because: "would reach", input: func(s string) fields { return fields{"path": s} }},
		{agent: "claude", tool: "Grep", refused: " ~/private\n", because: "denyRead", control: " ", input: func(s string) fields { return fields{"path": s} }},
		{agent: "claude", tool: "Grep", refused: "~/cle\u0301", because: "denyRead", input: func(s string) fields { return fields{"path": s} }},
		{agent: "claude", tool: "NotebookEdit", refused: " ~/x.ipynb", because: "not in allowWrite", input: func(s string) fields { return fields{"notebook_path": s} }},
		{agent: "claude", tool: "Glob", refused: w.home + "/private/*", because: "denyRead", input: func(s string) fields { return fields{"pattern": s} }},
		{agent: "claude", tool: "WebFetch", refused: "https://other.test/", because: "deniedDomains", control: "https://allowed.test/", input: func(s string) fields { return fields{"url": s} }},
		{agent: "codex", tool: "apply_patch", refused: ".git/hooks/pre-commit", because: "protected", input: patch},
		{agent: "gemini", tool: "replace", refused: ".gemini/settings.json", because: "protected"},
		{agent: "gemini", tool: "read_many_files", refused: "../home/**", because: "would reach", input: func(s string) fields { return fields{"include": []string{"a", s}} }},
		{agent: "gemini", tool: "web_fetch", refused: "http://unlisted.test", because: "allowedDomains", control: "https://allowed.test", input: func(s string) fields { return fields{"prompt": "see https://allowed.test and " + s} }},
		{agent: "cursor", tool: "Delete", refused: w.path("~/x"), because: "not in allowWrite"},
	} {
		if tc.input == nil {
			tc.input = func(s string) fields { return fields{"file_path": s} }
		}
		w.hook(tc.agent, toolEvent(tc.tool, tc.input(tc.refused))).is("deny", tc.because)
		w.hook(tc.agent, toolEvent(tc.tool, tc.input(cmp.Or(tc.control, "plain")))).is("", "")
	}
	w.hook("claude", toolEvent("WebFetch", fields{"url": "https://unlisted.test"})).is("ask", "allowedDomains")
	w.hook("claude", toolEvent("mcp__db__drop", fields{})).is("deny", "mcp__db__drop")
	w.hook("claude", toolEvent("mcp__db__query", fields{})).is("", "")
	w.hook("cursor", toolEvent("MCP:drop", fields{})).is("deny", "mcp__db__drop")
	w.hook("gemini", fields{"tool_name": "mcp_db_drop", "tool_input": fields{}, "mcp_context": fields{"server_name": "db", "tool_name": "drop"}}).is("deny", "mcp__db__drop")
	w.hook("claude", fields{"tool_name": "TodoWrite", "tool_input": fields{}, "permission_mode": "dontAsk"}).is("", "")
	w.hook("claude", toolEvent("Monitor", fields{"command": "tail -f log"})).is("allow", "").line()

	retry := bashEvent("bypassPermissions", "")
	retry["tool_input"] = fields{"command": "ls", "dangerouslyDisableSandbox": true}
	r := w.hook("claude", retry).is("ask", "OUTSIDE")
	r.want(r.input == nil, "the command as it was")
	w.write(".sbx.json", `{"sandbox": {"allowUnsandboxedCommands": false}, "permissions": {"allow": ["Bash(make)"]}}`)
	w.hook("claude", bashEvent("default", "make")).is("ask", "sbx trust")
	w.hook("claude", retry).is("deny", "allowUnsandboxedCommands")
	w.write(".sbx.json", "{}")
	w.hook("codex", bashEvent("default", "A=1 make")).is("deny", `set "autoAllowBashIfSandboxed"`)
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"autoAllowBashIfSandboxed": true}}`)
	w.hook("codex", bashEvent("default", "A=1 make")).is("deny", "does not cover this line")
}

func TestHookFindsCodexsPatchProgram(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, "{}")
	must(t, os.Chmod(w.write("~/helpers/apply_patch", "#!/bin/sh\necho sandboxed=$SBX"), 0o755))
	plain := w.env
	w.env = append(slices.Clone(plain), "PATH="+os.Getenv("PATH")+":"+w.path("~/helpers"))
	line := w.hook("codex", bashEvent("bypassPermissions", "cd . && apply_patch <<END\nEND")).line()
	w.env = plain
	w.agentShell("sh", w.project, line).ok().out("sandboxed=1")
}

// Gemini CLI repairs the paths that a model gives it, and ignores parameters that it does not know.
func TestHookReadsPathsAsGeminiDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write(".sbx.json", `{"sandbox": {"filesystem": {"denyRead": ["conf/token"]}, "network": {"deniedDomains": ["other.test"]}}}`)
	w.sh(`mkdir conf src @types; touch conf/token conf/%74oken src/a 'src/100%' @types/a; ln -s . '~'; ln -s conf/%74oken link`).ok()
	send := func(tool string, input fields) hookReply { return w.hook("gemini", toolEvent(tool, input)) }
	for _, path := range []string{"@conf/token", "@/conf/token", "conf/%74oken", "conf%2F%2574oken", "~/conf/token", "link"} {
		send("read_file", fields{"file_path": path}).is("deny", "denyRead")
	}
	for _, path := range []string{"src/a", "@src/a", "src/100%", "@types/a"} {
		send("read_file", fields{"file_path": path}).is("", "")
		send("replace", fields{"file_path": path, "old_string": "a"}).is("", "")
	}
	send("write_file", fields{"file_path": "%2Egit/hooks/pre-commit"}).is("deny", "protected")
	send("replace", fields{"file_path": "token", "old_string": "a"}).exit(2).says("absolute path")
	send("replace", fields{"file_path": "new", "old_string": ""}).is("", "")
	w.write("~/.gemini/settings.json", `{"tools": {"useRipgrep": false}}`) // or the search would be narrowed
	for _, input := range []fields{{"path": "src"}, {"file_path": "src/a"}, {"path": "src", "dir_path": "conf"}, {"dir_path": "%63onf"}} {
		send("grep_search", input).is("deny", "would reach")
	}
	send("grep_search", fields{"dir_path": "src"}).is("", "")
	send("web_fetch", fields{"prompt": "https://a.test/\ufeffhttps://other.test/"}).is("deny", "deniedDomains")
	send("run_shell_command", fields{"command": "rm -rf ../project", "working_directory": "src"}).is("deny", "critical")
	send("run_shell_command", fields{"command": "rm -rf ../project", "dir_path": "src"}).is("", "")
}

func TestAutoModeFallsBackToAsking(t *testing.T) {
	t.Parallel()
	w := claudeWorld(t, "{}")
	send := func(session, command string) hookReply {
		event := bashEvent("auto", command)
		event["session_id"] = session
		return w.hook("claude", event)
	}
	for range 3 {
		send("../row", "git reset --hard").is("deny", "reviewer")
	}
	send("../row", "git reset --hard").is("ask", "3 calls in a row")
	send("../row", "npm ci").is("ask", "3 calls in a row")
	send("other", "npm ci").is("allow", "")
	w.hook("claude", fields{"hook_event_name": "UserPromptSubmit", "session_id": "../row", "prompt": "go on,\nplease"}).is("", "")
	send("../row", "npm ci").is("allow", "")
	w.sbx("checkpoint", "list").ok().out("go on,")

	for range 10 {
		send("all", "npm ci").is("allow", "")
		send("all", "terraform destroy").is("deny", "")
		send("all", "git push -f").is("deny", "")
	}
	send("all", "npm ci").is("ask", "20 calls")

	const records = "~/.local/state/sbx/conversations/"
	name := records + strings.Fields(w.list(records))[0]
	w.run("echo {} > " + w.path(name)).fails()
	old := time.Now().AddDate(0, -2, 0)
	must(t, os.Chtimes(w.path(name), old, old))
	send("new", "git push -f").is("deny", "")
	if w.exists(name) {
		t.Error("an old record is kept")
	}
	for name := range strings.FieldsSeq(w.list(records)) {
		w.write(records+name, `{"version": 2}`)
	}
	send("new", "npm ci").exit(2).says("version 2")
}

// BenchmarkHook compares a decision with the shortest run, in turns.
func BenchmarkHook(b *testing.B) {
	var rules []string
	for i := range 50 {
		rules = append(rules, fmt.Sprintf(`"Bash(tool%d run *)"`, i))
	}
	w := claudeWorld(b, `{"permissions": {"allow": ["Bash(npm test *)"], "deny": [`+strings.Join(rules, ",")+`]}}`)
	var hook, run time.Duration
	for b.Loop() {
		start := time.Now()
		w.hook("claude", bashEvent("auto", "cd web && npm test -- --ci 2>&1 | tail -20")).is("allow", "")
		hook += time.Since(start)
		start = time.Now()
		w.sbx("run", "--", "true").ok()
		run += time.Since(start)
	}
	b.ReportMetric(float64(hook)/float64(run), "x-run-true")
	b.ReportMetric(hook.Seconds()*1000/float64(b.N), "ms/decision")
}
