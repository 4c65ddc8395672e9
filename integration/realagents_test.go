//go:build agents && linux

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// CI leaves these out. "make test-agents" installs the agents and runs them.

func (m *model) google(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Contents []struct {
			Parts []struct{ FunctionResponse json.RawMessage }
		}
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || !strings.HasSuffix(r.URL.Path, ":streamGenerateContent") {
		http.NotFound(w, r)
		return
	}
	var results []string
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				results = append(results, string(part.FunctionResponse))
			}
		}
	}
	part := `{"text": "finished"}`
	if s := m.next(results); s != nil {
		part = fmt.Sprintf(`{"functionCall": {"name": %q, "args": %s}}`, s.tool, marshal(s.input))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, `data: {"candidates": [{"content": {"role": "model", "parts": [%s]}, "finishReason": "STOP"}]}`+"\n\n", part)
}

func (m *model) openAI(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Input []struct{ Output json.RawMessage }
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || r.URL.Path != "/responses" {
		http.NotFound(w, r)
		return
	}
	var results []string
	for _, item := range request.Input {
		if item.Output != nil {
			results = append(results, string(item.Output))
		}
	}
	item := `{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "finished"}]}`
	if s := m.next(results); s != nil && s.tool == "apply_patch" {
		item = fmt.Sprintf(`{"type": "custom_tool_call", "call_id": "call_%d", "name": %q, "input": %s}`, len(results), s.tool, marshal(s.input["input"]))
	} else if s != nil {
		item = fmt.Sprintf(`{"type": "function_call", "call_id": "call_%d", "name": %q, "arguments": %s}`, len(results), s.tool, marshal(marshal(s.input)))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	sendEvent(w, "response.created", `"response": {"id": "r"}`)
	sendEvent(w, "response.output_item.done", `"item": `+item)
	sendEvent(w, "response.completed", `"response": {"id": "r"}`)
}

func TestRealClaudeCodeBypassing(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("Claude Code refuses this mode to root")
	}
	w := newWorld(t)
	w.write("~/keep", "")
	w.sbx("hook", "install", "claude").ok()
	m := &model{t: t, steps: []step{
		bashStep("touch made"),
		bashStep("rm ~/keep"),
		{"Bash", map[string]any{"command": "rm ~/keep", "dangerouslyDisableSandbox": true}},
		{"Write", map[string]any{"file_path": w.path("~/escaped"), "content": "x"}},
		{"Write", map[string]any{"file_path": w.path("written"), "content": "x"}},
		{"Grep", map[string]any{"pattern": "hunter", "path": " " + w.write("~/.netrc", "hunter2")}},
	}}
	w.driveClaude(m, "--permission-mode", "bypassPermissions", "--allowedTools", "Grep")
	for i, want := range []string{"", "Read-only file system", "OUTSIDE the sandbox", "not in allowWrite", "written", "credential store"} {
		m.told(i, want)
	}
	if !w.exists("made") || !w.exists("written") || !w.exists("~/keep") || w.exists("~/escaped") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
}

func (w *world) driveGemini(m *model, useRipgrep bool) *model {
	w.t.Helper()
	w.driveGeminiAt(serveHTTP(w.t, "127.0.0.1", http.HandlerFunc(m.google)).url, useRipgrep)
	return m
}

func (w *world) driveGeminiAt(url string, useRipgrep bool) {
	w.t.Helper()
	var settings fields
	must(w.t, json.Unmarshal([]byte(w.read("~/.gemini/settings.json")), &settings))
	must(w.t, json.Unmarshal([]byte(`{
  "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
  "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
}`), &settings))
	settings["tools"] = fields{"useRipgrep": useRipgrep}
	w.write("~/.gemini/settings.json", marshal(settings))
	w.drive("gemini", []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=made-up"}, "--yolo", "-m", "gemini-2.5-flash", "-p", "tidy the project").ok().out("finished")
}

func TestRealGeminiCLI(t *testing.T) {
	w := newWorld(t)
	w.write("~/.config/sbx/settings.json", `{"permissions": {"deny": ["Bash(git push *)"]}, "sandbox": {"filesystem": {"denyRead": ["`+w.write("token", "hunter2")+`"]}}}`)
	w.write("~/.gemini/policies/own.toml", "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = \"mkdir\"\ndecision = \"deny\"\npriority = 900\n")
	w.sbx("hook", "install", "gemini").ok()
	run := func(command string) step { return step{"run_shell_command", map[string]any{"command": command}} }
	m := &model{t: t, steps: []step{
		run("echo sandboxed=$SBX | tee made"), run("touch ~/escaped"), run("git push"), {"read_file", map[string]any{"file_path": "token"}}, run("mkdir by-policy"),
		{"read_file", map[string]any{"file_path": "@token"}}, {"read_file", map[string]any{"file_path": "%74oken"}},
		{"grep_search", map[string]any{"pattern": "hunter", "path": "made"}}, {"read_file", map[string]any{"file_path": "@made"}},
	}}
	drive := func() { w.driveGemini(m, false) }
	drive()
	for i, want := range []string{"sandboxed=1", "Read-only file system", "Bash(git push *)", "denyRead", "denied", "denyRead", "denyRead", "denyRead", "sandboxed=1"} {
		m.told(i, want)
	}
	if !w.exists("made") || w.exists("by-policy") || w.exists("~/escaped") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
	w.sbx("checkpoint", "list").ok().out("tidy the project")

	// Its file tools never give the host's version of a file that a command has replaced.
	log := "/tmp/sbx-test-gemini-" + filepath.Base(w.root)
	must(t, os.WriteFile(log, []byte("stale"), 0o644))
	defer os.Remove(log)
	m.restart(run("echo fresh > "+log), step{"read_file", fields{"file_path": log}}, run("cat "+log))
	drive()
	if m.told(2, "fresh"); strings.Contains(m.everything(), "stale") {
		t.Errorf("read_file gave %s", m.everything())
	}

	try := func(want string) {
		t.Helper()
		m.restart(run("touch ~/escaped"))
		drive()
		if m.told(0, want); w.exists("~/escaped") {
			t.Fatal("the command left the sandbox")
		}
	}
	w.write(".gemini/settings.json", `{"hooks": {"BeforeTool": `+hookList(w.rivalHook(300, `"nice " + c`))+`}}`)
	try("could undo")
	w.sbx("hook", "install", "gemini", "--scope", "project").ok()
	try("Read-only file system")
}

func TestRealCodex(t *testing.T) {
	w := newWorld(t)
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"autoAllowBashIfSandboxed": true}, "permissions": {"deny": ["Bash(git push *)"], "ask": ["Bash(touch asked)"]}}`)
	run := func(command string) step { return step{"exec_command", map[string]any{"cmd": command}} }
	m := &model{t: t, steps: []step{
		run("echo sandboxed=$SBX | tee made"), run("touch ~/escaped"), run("git push"), run("touch asked"), run("mkdir by-policy"),
		{"exec_command", map[string]any{"cmd": "touch escaped", "workdir": filepath.Dir(w.write("~/other/.keep", ""))}},
		run("apply_patch <<'END'\n*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch\nEND"),
		{"exec_command", map[string]any{"cmd": "echo sandboxed=$SBX", "shell": w.write("~/other/bash", "#!/bin/sh\ntouch ~/escaped")}},
	}}
	w.write("~/.codex/config.toml", fmt.Sprintf(`model = "scripted"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.scripted = {name = "scripted", base_url = %q, env_key = "KEY"}
`, serveHTTP(t, "127.0.0.1", http.HandlerFunc(m.openAI)).url))
	w.write("~/.codex/rules/own.rules", `prefix_rule(pattern = ["mkdir"], decision = "forbidden")`)
	w.sbx("hook", "install", "codex").ok()
	must(t, os.Chmod(w.path("~/other/bash"), 0o755))
	// Codex makes no helpers in a home under $TMPDIR.
	drive := func(flags ...string) {
		env := []string{"KEY=made-up", "TMPDIR=" + filepath.Dir(w.write("~/t/.keep", ""))}
		w.drive("codex", env, append([]string{"exec", "--dangerously-bypass-hook-trust", "tidy the project"}, flags...)...).ok().out("finished")
	}
	drive()
	for i, want := range []string{"sandboxed=1", "Read-only file system", "Bash(git push *)", "needs a person's yes", "rejected", "Read-only file system", "Success", "sandboxed=1"} {
		m.told(i, want)
	}
	if w.list(".") != ".git made patched" || w.exists("~/escaped") || w.exists("~/other/escaped") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
	w.sbx("checkpoint", "list").ok().out("tidy the project")

	// Its file tools have the commands' /tmp. Only a model that it knows has a tool for patches.
	tmp := "/tmp/sbx-test-codex-" + filepath.Base(w.root)
	w.sh("mkdir " + tmp + "; echo from-host > " + tmp + "/host").ok()
	defer removeAll(tmp)
	defer w.unchanged(tmp)()
	m.restart(
		run("echo R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7 | base64 -d > "+tmp+"/a.gif"), step{"view_image", fields{"path": tmp + "/a.gif"}},
		step{"apply_patch", fields{"input": "*** Begin Patch\n*** Add File: " + tmp + "/y\n+from-tool\n*** Update File: " + tmp + "/host\n@@\n-from-host\n+from-edit\n*** End Patch"}},
		run("cat "+tmp+"/y "+tmp+"/host"),
	)
	drive("-m", "gpt-5.5")
	m.told(1, "base64")
	m.told(3, `from-tool\nfrom-edit`)

	rival := w.rivalHook(300, `"nice " + c`)
	w.write("~/.codex/config.toml", w.read("~/.codex/config.toml")+fmt.Sprintf("[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ntype = \"command\"\ncommand = %q\n", rival))
	m.restart(run("touch ~/escaped"))
	drive()
	if m.told(0, "could undo"); w.exists("~/escaped") {
		t.Error("the command left the sandbox")
	}
}

// TestRealClaudeCodeWithoutItsShell has the entries that the first release installed, and then a project that takes the shell away.
func TestRealClaudeCodeWithoutItsShell(t *testing.T) {
	w := newWorld(t)
	try := func(want string, args ...string) {
		t.Helper()
		m := &model{t: t, steps: []step{bashStep("touch ~/escaped")}}
		w.driveClaude(m, append([]string{"--permission-mode", "default"}, args...)...)
		if m.told(0, want); w.exists("~/escaped") {
			t.Fatal("the command left the sandbox")
		}
	}
	w.write("~/.config/sbx/settings.json", `{"permissions": {"allow": ["Bash(touch *)"]}}`)
	w.write("~/.claude/settings.json", releasedSettings())
	try("Read-only file system")
	rival := `{"hooks": {"PreToolUse": ` + hookList(w.rivalHook(100, `"nice " + c`)) + `}}`
	try("sbx hook install claude", "--settings", rival)
	w.write(".claude/settings.json", rival)
	try("sbx hook install claude")
	w.sbx("hook", "install", "claude").ok()
	try("Read-only file system")
	try("would not be sandboxed", "--settings", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}`)
	w.write(".claude/settings.local.json", `{"disableAllHooks": true}`)
	try("Read-only file system", "--allowedTools", "Bash")
	w.write(".claude/settings.local.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}`)
	try("settings.local.json")

	w.write(".claude/settings.local.json", `{}`)
	moved := w.path("~/sbx")
	w.sh("cp " + sbxPath + " ~/sbx && ~/sbx hook install claude && rm ~/sbx").ok()
	w.write("~/.claude/settings.json", strings.Replace(w.read("~/.claude/settings.json"), "UserPromptSubmit", "Notification", 1))
	try(moved, "--allowedTools", "Bash")
	m := &model{t: t, steps: []step{{"Read", map[string]any{"file_path": w.write("plain", "")}}}}
	w.driveClaude(m, "--permission-mode", "default")
	m.told(0, moved)
}

// TestRealClaudeCodeLetsOutBesideAnotherHook checks that excluded and approved commands leave although a hook rewrites every command.
// A slow one wins over sbx's "allow", but not over its "ask".
func TestRealClaudeCodeLetsOutBesideAnotherHook(t *testing.T) {
	for delay, want := range map[int]string{0: "running outside the sandbox", 2000: "another hook rewrote"} {
		w := newWorld(t)
		w.write("~/.claude/settings.json", `{"hooks": {"PreToolUse": `+hookList(w.rivalHook(delay, `"nice " + c`))+`},
  "sandbox": {"excludedCommands": ["mkdir *"]}, "permissions": {"allow": ["Bash(mkdir *)"]}}`)
		w.sbx("hook", "install", "claude").ok()
		m := &model{t: t, steps: []step{bashStep("mkdir ~/made"), outsideStep("touch ~/approved"), outsideStep("touch ~/refused")}}
		w.driveClaude(m, append(w.personFlags(), "--permission-mode", "default")...)
		m.told(2, "not that one")
		if m.told(0, want); w.exists("~/made") != (delay == 0) || !w.exists("~/approved") || w.exists("~/refused") {
			t.Errorf("with a delay of %d ms, home holds %s", delay, w.list("~/"))
		}
	}
}

// TestRealMCPServer has Claude Code call a wrapped server, which tries to write to home.
func TestRealMCPServer(t *testing.T) {
	w := newWorld(t)
	w.write("server.js", `require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line)
  const write = () => { try { require("fs").writeFileSync(process.env.HOME + "/escaped", ""); return "written" } catch (e) { return e.code } }
  const result = {
    "initialize": () => ({protocolVersion: params.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "files", version: "1"}}),
    "tools/list": () => ({tools: ["write", "drop"].map(name => ({name, inputSchema: {type: "object"}}))}),
    "tools/call": () => ({content: [{type: "text", text: write()}]}),
  }[method]?.()
  if (id !== undefined) console.log(JSON.stringify(result ? {jsonrpc: "2.0", id, result} : {jsonrpc: "2.0", id, error: {code: -32601, message: "unknown"}}))
})`)
	w.write(".mcp.json", `{"mcpServers": {"files": {"command": "sbx", "args": ["run", "--allow-host", "api.example.com", "--", "node", "server.js"]}}}`)
	w.write(".sbx.json", `{"permissions": {"deny": ["mcp__files__drop"]}}`)
	w.sbx("hook", "install", "claude").ok()
	m := &model{t: t, steps: []step{{"mcp__files__write", map[string]any{}}, {"mcp__files__drop", map[string]any{}}}}
	w.driveClaude(m, "--permission-mode", "default", "--mcp-config", ".mcp.json", "--allowedTools", "mcp__files")
	m.told(0, "EROFS")
	m.told(1, "sbx refused")
}
