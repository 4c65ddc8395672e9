//go:build agents

package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// These tests drive real agents through their installed hooks, against a scripted model:
//
//	npm install --prefix /tmp/agents @anthropic-ai/claude-code @google/gemini-cli @openai/codex
//	SBX_TEST_AGENTS=/tmp/agents go test -tags agents ./integration -run TestReal

// A step is a tool call that the model makes.
type step struct {
	tool  string
	input map[string]any
}

// A model makes its calls in order, and keeps what it is told of each.
type model struct {
	t       *testing.T
	steps   []step
	mu      sync.Mutex
	results []string
}

// next takes the results in a request. It returns nil when the script is over.
func (m *model) next(results []string) *step {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(results) > len(m.results) {
		m.results = results
	}
	if len(results) >= len(m.steps) {
		return nil
	}
	return &m.steps[len(results)]
}

func (m *model) told(i int, want string) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if i >= len(m.results) {
		m.t.Fatalf("the model got %d results, and none for %v", len(m.results), m.steps[i])
	}
	if m.t.Logf("%v: %s", m.steps[i], m.results[i]); !strings.Contains(m.results[i], want) {
		m.t.Errorf("after %v the model was not told %q", m.steps[i], want)
	}
}

func marshal(v any) string {
	data, _ := json.Marshal(v) // maps of strings cannot fail
	return string(data)
}

func sendEvent(w io.Writer, name, fields string) {
	fmt.Fprintf(w, "event: %s\ndata: {\"type\": %[1]q, %s}\n\n", name, fields)
}

func (m *model) anthropic(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Tools    []json.RawMessage
		Messages []struct{ Content json.RawMessage }
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || r.URL.Path != "/v1/messages" {
		http.NotFound(w, r)
		return
	}
	var results []string
	for _, message := range request.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // it may be a string
		for _, b := range blocks {
			if b.Type == "tool_result" {
				results = append(results, string(b.Content))
			}
		}
	}
	block, delta, stop := `{"type": "text", "text": ""}`, `{"type": "text_delta", "text": "finished"}`, "end_turn"
	if s := m.next(results); s != nil && len(request.Tools) > 0 {
		block = fmt.Sprintf(`{"type": "tool_use", "id": "toolu_%d", "name": %q, "input": {}}`, len(results), s.tool)
		delta, stop = `{"type": "input_json_delta", "partial_json": `+marshal(marshal(s.input))+`}`, "tool_use"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	sendEvent(w, "message_start", fmt.Sprintf(`"message": {"id": "msg_%d", "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}`, len(results)))
	sendEvent(w, "content_block_start", `"index": 0, "content_block": `+block)
	sendEvent(w, "content_block_delta", `"index": 0, "delta": `+delta)
	sendEvent(w, "content_block_stop", `"index": 0`)
	sendEvent(w, "message_delta", `"delta": {"stop_reason": "`+stop+`"}, "usage": {"output_tokens": 1}`)
	sendEvent(w, "message_stop", `"index": 0`)
}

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
	if s := m.next(results); s != nil {
		item = fmt.Sprintf(`{"type": "function_call", "call_id": "call_%d", "name": %q, "arguments": %s}`, len(results), s.tool, marshal(marshal(s.input)))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	sendEvent(w, "response.created", `"response": {"id": "r"}`)
	sendEvent(w, "response.output_item.done", `"item": `+item)
	sendEvent(w, "response.completed", `"response": {"id": "r"}`)
}

// drive runs an agent with no environment but a throwaway home, $PATH and env.
func (w *world) drive(agent string, env []string, args ...string) result {
	w.t.Helper()
	if !isolated {
		w.t.Fatal("an agent is run only in a network namespace of the tests' own")
	}
	cmd := w.command(filepath.Join(os.Getenv("SBX_TEST_AGENTS"), "node_modules", ".bin", agent), args...)
	cmd.Env = slices.Concat([]string{"HOME=" + w.home, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.Getenv("TMPDIR")}, env)
	return w.exec(cmd)
}

func (w *world) driveClaude(m *model, args ...string) {
	w.t.Helper()
	url := serveHTTP(w.t, "127.0.0.1", http.HandlerFunc(m.anthropic)).url
	env := []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	w.drive("claude", env, append([]string{"-p", "tidy the project"}, args...)...).ok().out("finished")
}

func bashStep(command string) step { return step{"Bash", map[string]any{"command": command}} }

func TestRealClaudeCode(t *testing.T) {
	w := newWorld(t)
	w.write("~/.claude/settings.json", `{
  "sandbox": {"enabled": true, "autoAllowBashIfSandboxed": true},
  "permissions": {"allow": ["Read"], "deny": ["Bash(git push *)"], "ask": ["Bash(touch asked)"]}
}`)
	w.write("~/.aws/credentials", "hunter2")
	w.sbx("hook", "install", "claude").ok()
	m := &model{t: t, steps: []step{
		bashStep("echo sandboxed=$SBX | tee made"),
		bashStep("touch ~/escaped"),
		bashStep("/usr/bin/git -C . push origin main"),
		bashStep("mkdir sub && cd sub"),
		bashStep("pwd && touch ../from-sub"),
		{"Read", map[string]any{"file_path": w.path("~/.aws/credentials")}},
		{"Read", map[string]any{"file_path": w.path("made")}},
		bashStep("touch asked"),
		{"Bash", map[string]any{"command": "touch ~/escaped", "dangerouslyDisableSandbox": true}},
		bashStep("cd .. && mkdir by-flag"),
	}}
	w.driveClaude(m, "--permission-mode", "default", "--disallowedTools", "Bash(mkdir by-flag)")
	for i, want := range []string{
		"sandboxed=1", "Read-only file system", "Bash(git push *)", "", w.path("sub"), "credential store", "sandboxed=1", "touch asked", "OUTSIDE the sandbox", "denied",
	} {
		m.told(i, want)
	}
	if got := w.list(".") + " | " + w.list("sub"); got != ".git from-sub made sub | " || w.exists("~/escaped") {
		t.Errorf("the project holds %s, and home %s", got, w.list("~/"))
	}
	w.sbx("checkpoint", "list").ok().out("tidy the project")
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

func TestRealGeminiCLI(t *testing.T) {
	w := newWorld(t)
	w.write("~/.config/sbx/settings.json", `{"permissions": {"deny": ["Bash(git push *)"]}, "sandbox": {"filesystem": {"denyRead": ["`+w.write("token", "hunter2")+`"]}}}`)
	w.write("~/.gemini/settings.json", `{
  "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
  "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}, "tools": {"useRipgrep": false}
}`)
	w.write("~/.gemini/policies/own.toml", "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = \"mkdir\"\ndecision = \"deny\"\npriority = 900\n")
	w.sbx("hook", "install", "gemini").ok()
	run := func(command string) step { return step{"run_shell_command", map[string]any{"command": command}} }
	m := &model{t: t, steps: []step{
		run("echo sandboxed=$SBX | tee made"), run("touch ~/escaped"), run("git push"), {"read_file", map[string]any{"file_path": "token"}}, run("mkdir by-policy"),
		{"read_file", map[string]any{"file_path": "@token"}}, {"read_file", map[string]any{"file_path": "%74oken"}},
		{"grep_search", map[string]any{"pattern": "hunter", "path": "made"}}, {"read_file", map[string]any{"file_path": "@made"}},
	}}
	url := serveHTTP(t, "127.0.0.1", http.HandlerFunc(m.google)).url
	w.drive("gemini", []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_API_KEY=made-up"}, "--yolo", "-m", "gemini-2.5-flash", "-p", "tidy the project").ok().out("finished")
	for i, want := range []string{"sandboxed=1", "Read-only file system", "Bash(git push *)", "denyRead", "denied", "denyRead", "denyRead", "denyRead", "sandboxed=1"} {
		m.told(i, want)
	}
	if !w.exists("made") || w.exists("by-policy") || w.exists("~/escaped") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
	w.sbx("checkpoint", "list").ok().out("tidy the project")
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
	w.drive("codex", []string{"KEY=made-up", "TMPDIR=" + filepath.Dir(w.write("~/t/.keep", ""))}, "exec", "--dangerously-bypass-hook-trust", "tidy the project").ok().out("finished")
	for i, want := range []string{"sandboxed=1", "Read-only file system", "Bash(git push *)", "needs a person's yes", "rejected", "Read-only file system", "Success", "sandboxed=1"} {
		m.told(i, want)
	}
	if w.list(".") != ".git made patched" || w.exists("~/escaped") || w.exists("~/other/escaped") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
	w.sbx("checkpoint", "list").ok().out("tidy the project")
}

// TestRealWholeAgent is the manual's recipe, with the scripted model for the API's host.
func TestRealWholeAgent(t *testing.T) {
	w := newWorld(t)
	m := &model{t: t, steps: []step{
		bashStep("echo sandboxed=$SBX | tee made"), {"Write", map[string]any{"file_path": w.path("~/escaped"), "content": "x"}},
	}}
	url := serveHTTP(t, "allowed.test", http.HandlerFunc(m.anthropic)).url
	w.env = []string{
		"HOME=" + w.home, "TMPDIR=" + os.Getenv("TMPDIR"), "PATH=" + os.Getenv("PATH") + ":" + filepath.Join(os.Getenv("SBX_TEST_AGENTS"), "node_modules", ".bin"),
		"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	}
	needNetwork(t)
	w.sbx("run", "--allow-host", "allowed.test", "--", "sh", "-c", `CLAUDE_CONFIG_DIR=$TMPDIR/claude CLAUDE_CODE_TMPDIR=$TMPDIR exec claude "$@"`,
		"claude", "-p", "tidy the project", "--permission-mode", "default", "--allowedTools", "Bash,Write").ok().out("finished")
	m.told(0, "sandboxed=1")
	m.told(1, "EROFS")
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
