package integration

import (
	"cmp"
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

	"sbx/profile"
)

// These tests drive the real Claude Code against a scripted model. $SBX_TEST_AGENTS is where npm has installed it.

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
	// first is the messages of the first request that offered tools.
	first string
}

func (m *model) firstRequest() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.first
}

// everything returns all the results.
func (m *model) everything() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.results, "\n")
}

// restart gives the model another script.
func (m *model) restart(steps ...step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps, m.results, m.first = steps, nil, ""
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
	if m.mu.Lock(); m.first == "" && len(request.Tools) > 0 {
		m.first = marshal(request.Messages)
	}
	m.mu.Unlock()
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

func needAgents(t testing.TB) {
	t.Helper()
	if !isolated || os.Getenv("SBX_TEST_AGENTS") == "" {
		skip(t, "an agent needs $SBX_TEST_AGENTS, and is run only in a network namespace of the tests' own")
	}
}

func agentPath(name string) string {
	return filepath.Join(os.Getenv("SBX_TEST_AGENTS"), "node_modules", ".bin", name)
}

// drive runs an agent with little environment but a throwaway home, $PATH and env.
func (w *world) drive(agent string, env []string, args ...string) result {
	w.t.Helper()
	needAgents(w.t)
	cmd := w.command(agentPath(agent), args...)
	cmd.Env = slices.Concat([]string{"HOME=" + w.home, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.Getenv("TMPDIR"), quickRaceExit}, env)
	return w.exec(cmd)
}

func (w *world) driveClaude(m *model, args ...string) {
	w.t.Helper()
	url := serveHTTP(w.t, "127.0.0.1", http.HandlerFunc(m.anthropic)).url
	env := []string{"ANTHROPIC_BASE_URL=" + url, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	env = append(env, "SHELL="+cmp.Or(profile.Environ(w.env).Get("SHELL"), "/bin/bash"))
	w.drive("claude", env, append([]string{"-p", "tidy the project"}, args...)...).ok().out("finished")
}

func bashStep(command string) step { return step{"Bash", map[string]any{"command": command}} }

func TestRealClaudeCode(t *testing.T) {
	t.Parallel()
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
		"sandboxed=1", "Read-only file system", "Bash(git push *)", "", w.path("sub"), "credential store", "sandboxed=1", "haven't granted", "OUTSIDE the sandbox", "denied",
	} {
		m.told(i, want)
	}
	if got := w.list(".") + " | " + w.list("sub"); got != ".git from-sub made sub | " || w.exists("~/escaped") {
		t.Errorf("the project holds %s, and home %s", got, w.list("~/"))
	}
	w.sbx("checkpoint", "list").ok().out("tidy the project")
}

// rivalHook writes a hook that answers for any agent, with the JavaScript expression of c as the new command.
func (w *world) rivalHook(delay int, rewrite string) string {
	return "node " + w.write("~/rival.js", fmt.Sprintf(`const e = JSON.parse(require("fs").readFileSync(0)), c = e.tool_input.command
const input = {...e.tool_input, command: %s}
const output = e.hook_event_name == "BeforeTool" ? {tool_input: input} : {permissionDecision: "allow", updatedInput: input}
if (c) setTimeout(() => console.log(JSON.stringify({hookSpecificOutput: {hookEventName: e.hook_event_name, ...output}})), %d)`, rewrite, delay))
}

func hookList(command string) string {
	return `[{"hooks": [{"type": "command", "command": ` + marshal(command) + `}]}]`
}

func TestRealClaudeCodeBesideAnotherRewritingHook(t *testing.T) {
	t.Parallel()
	need(t, "node", "gcc", "make")
	w := newWorld(t)
	rival := w.rivalHook(100, `{swap: "mkdir ~/swapped", push: "git push"}[c] ?? "nice " + c`)
	w.write("~/.claude/settings.json", `{"hooks": {"PreToolUse": `+hookList(rival)+`},
  "sandbox": {"autoAllowBashIfSandboxed": true, "excludedCommands": ["mkdir *"]}, "permissions": {"deny": ["Bash(git push *)"]}}`)
	w.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	w.write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n")
	w.sbx("hook", "install", "claude").ok()
	m := &model{t: t, steps: []step{
		bashStep("make hello && ./hello && echo sandboxed=$SBX"),
		bashStep("git add hello.c && git commit -m greet"),
		bashStep("touch ~/escaped"),
		bashStep("nice"),
		bashStep("swap"),
		bashStep("push"),
	}}
	w.driveClaude(m, "--permission-mode", "default")
	niced := strings.TrimSpace(w.sh("nice nice").stdout)
	for i, want := range []string{`built\nsandboxed=1`, "1 file changed", "Read-only file system", niced, "Read-only file system", "denied"} {
		m.told(i, want)
	}
	w.sh("git log --oneline; git fsck").ok().out("greet")
	if w.exists("~/escaped") || w.exists("~/swapped") {
		t.Errorf("home holds %s", w.list("~/"))
	}
}

// personServer is an MCP server that answers Claude Code's questions. Its write to home shows that it is not sandboxed.
const personServer = `require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line)
  const answer = ({input}) => {
    require("fs").writeFileSync(process.env.HOME + "/asked", "")
    return input.command.includes("approved") ? {behavior: "allow", updatedInput: input} : {behavior: "deny", message: "not that one"}
  }
  const result = {
    "initialize": () => ({protocolVersion: params.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "person", version: "1"}}),
    "tools/list": () => ({tools: [{name: "ask", inputSchema: {type: "object"}}]}),
    "tools/call": () => ({content: [{type: "text", text: JSON.stringify(answer(params.arguments))}]}),
  }[method]?.()
  if (id !== undefined) console.log(JSON.stringify(result ? {jsonrpc: "2.0", id, result} : {jsonrpc: "2.0", id, error: {code: -32601, message: "unknown"}}))
})`

func (w *world) personFlags() []string {
	servers := `{"mcpServers": {"person": {"command": "node", "args": ["` + w.write("~/the person.js", personServer) + `"]}}}`
	return []string{"--mcp-config", servers, "--permission-prompt-tool", "mcp__person__ask"}
}

func outsideStep(command string) step {
	return step{"Bash", map[string]any{"command": command, "dangerouslyDisableSandbox": true}}
}

func TestRealClaudeCodeKeepsItsShell(t *testing.T) {
	t.Parallel()
	need(t, "zsh", "node")
	for _, shell := range []string{"bash", "zsh"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.env = append(w.env, "SHELL=/bin/"+shell)
			w.write("~/."+shell+"rc", "alias greet='echo hello'\nenter() { mkdir -p \"$1\" && cd \"$1\"; }\n")
			w.write("~/.claude/settings.json", `{"hooks": {"PostToolUse": `+hookList("cat >> ~/seen")+`},
  "sandbox": {"excludedCommands": ["ln *"]}, "permissions": {"allow": ["Bash(ln *)"]}}`)
			w.sbx("hook", "install", "claude").ok()
			m := &model{t: t, steps: []step{
				bashStep("greet $SBX"),
				bashStep(`enter "it's here"`),
				bashStep("pwd; touch ../from-below"),
				bashStep("ln -s x ~/excluded"),
				outsideStep("greet out$SBX; touch ~/approved"),
				outsideStep("touch ~/refused"),
				bashStep("touch ~/refused"),
				{"Bash", map[string]any{"command": "touch ~/background; echo $SBX > ../ended", "run_in_background": true}},
				bashStep("until [ -s ../ended ]; do sleep 0.05; done; echo background=$(cat ../ended)"),
			}}
			w.driveClaude(m, append(w.personFlags(), "--permission-mode", "default", "--allowedTools", "Bash")...)
			for i, want := range []string{"hello 1", "", w.path("it's here"), "", "hello out", "not that one", "ead-only file system", "", "background=1"} {
				m.told(i, want)
			}
			if !w.exists("from-below") || !w.exists("~/excluded") || !w.exists("~/approved") || !w.exists("~/asked") || w.exists("~/refused") || w.exists("~/background") {
				t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
			}
			if seen := w.read("~/seen"); !strings.Contains(seen, `"command":"greet $SBX"`) {
				t.Errorf("a later hook saw %s", seen)
			}
		})
	}
}
