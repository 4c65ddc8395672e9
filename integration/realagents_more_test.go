//go:build agents && linux

package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/internal/shell"
)

// A chatModel is a model behind OpenAI's chat completions, which most agents can use.
// When a refusal gives it a line to send in place of a command, it does, as a real one would.
type chatModel struct {
	*model
}

func (m chatModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Stream   bool
		Tools    []json.RawMessage
		Messages []struct {
			Role    string
			Content json.RawMessage
			Call    string `json:"tool_call_id"`
		}
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || !strings.HasSuffix(r.URL.Path, "/chat/completions") {
		http.NotFound(w, r)
		return
	}
	// A result includes what the agent adds after it, and a resent step replaces the refused one.
	var results []string
	for _, message := range request.Messages {
		var i int
		if n, _ := fmt.Sscanf(message.Call, "step_%d", &i); n == 1 {
			results = append(results[:i], textOf(message.Content))
		} else if len(results) > 0 && message.Role != "assistant" {
			results[len(results)-1] += "\n" + textOf(message.Content)
		}
	}
	message, stop := fields{"role": "assistant", "content": "finished"}, "stop"
	if len(request.Tools) > 0 {
		m.mu.Lock()
		m.first, m.results = marshal(request.Messages), results
		m.mu.Unlock()
		s, i := m.next(results), len(results)
		if line := lineToResend(strings.Join(results[max(0, i-1):], "")); line != "" {
			i--
			s = &step{m.steps[i].tool, maps.Clone(m.steps[i].input)}
			s.input["command"] = line
		}
		if s != nil {
			call := fields{"name": s.tool, "arguments": marshal(s.input)}
			id := fmt.Sprintf("step_%d_%d", i, len(request.Messages))
			message, stop = fields{"role": "assistant", "tool_calls": []fields{{"index": 0, "id": id, "type": "function", "function": call}}}, "tool_calls"
		}
	}
	chunk := func(choice fields) string {
		return marshal(fields{"id": "c", "created": 1, "model": "scripted", "choices": []fields{choice}, "usage": fields{"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}})
	}
	if !request.Stream {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, chunk(fields{"index": 0, "message": message, "finish_reason": stop}))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\ndata: %s\n\ndata: [DONE]\n\n", chunk(fields{"index": 0, "delta": message}), chunk(fields{"index": 0, "delta": fields{}, "finish_reason": stop}))
}

// textOf reads a message's content, which is a string or a list of parts.
func textOf(content json.RawMessage) (text string) {
	var parts []struct{ Text string }
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &parts) == nil {
		for _, part := range parts {
			text += part.Text
		}
	}
	return text
}

// A realAgent is how to start one with the model at url, and how its tools are called.
type realAgent struct {
	start       func(w *world, url string) (env, args []string)
	run         func(command string) step
	read, write func(path string) step
	// readsAs is what read gives for a file of one line, if not its text.
	readsAs string
}

func stepWith(tool, param string, more fields) func(string) step {
	return func(value string) step {
		input := fields{param: value}
		maps.Copy(input, more)
		return step{tool, input}
	}
}

const task = "tidy the project"

var realAgents = map[string]realAgent{
	"opencode": {
		start: func(_ *world, url string) (env, args []string) {
			config := `{"model": "s/scripted", "autoupdate": false, "provider": {"s": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "` + url + `", "apiKey": "made-up"}, "models": {"scripted": {}}}}}`
			// It would wait a minute for the types of its plugins.
			return []string{"OPENCODE_CONFIG_CONTENT=" + config, "OPENCODE_DISABLE_MODELS_FETCH=1", "npm_config_offline=true"}, []string{"run", "--auto", task}
		},
		run: stepWith("bash", "command", nil), read: stepWith("read", "filePath", nil), write: stepWith("write", "filePath", fields{"content": "x"}),
	},
	"copilot": {
		start: func(_ *world, url string) (env, args []string) {
			return []string{"COPILOT_OFFLINE=true", "COPILOT_PROVIDER_BASE_URL=" + url, "COPILOT_MODEL=scripted", "COPILOT_ALLOW_ALL=true"}, []string{"--allow-all", "-p", task}
		},
		run: stepWith("bash", "command", fields{"description": "d"}), read: stepWith("view", "path", nil), write: stepWith("create", "path", fields{"file_text": "x"}),
	},
	"pi": {
		start: func(w *world, url string) (env, args []string) {
			w.write("~/.pi/agent/models.json", `{"providers": {"s": {"baseUrl": "`+url+`", "api": "openai-completions", "apiKey": "made-up", "models": [{"id": "scripted"}]}}}`)
			return []string{"PI_OFFLINE=1"}, []string{"--model", "s/scripted", "-p", task}
		},
		run: stepWith("bash", "command", nil), read: stepWith("read", "path", nil), write: stepWith("write", "path", fields{"content": "x"}),
	},
	"cline": {
		start: func(w *world, url string) (env, args []string) {
			// Its terminal interface starts a daemon all the same.
			w.t.Cleanup(func() {
				eventually(w.t, "Cline's daemon has ended", func() bool {
					daemons := marked("--cline-hub-daemon\x00--cwd\x00" + w.project + "\x00")
					for _, proc := range daemons {
						if pid, err := strconv.Atoi(filepath.Base(proc)); err == nil {
							_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
						}
					}
					return len(daemons) == 0
				})
			})
			w.drive("cline", nil, "auth", "-p", "openai-compatible", "-k", "made-up", "-m", "scripted", "-b", url).ok()
			return []string{"CLINE_SESSION_BACKEND_MODE=local"}, []string{"--act", task} // or it leaves a daemon behind
		},
		run:   func(command string) step { return step{"run_commands", fields{"commands": []string{command}}} },
		read:  func(path string) step { return step{"read_files", fields{"files": []fields{{"path": path}}}} },
		write: stepWith("editor", "path", fields{"new_text": "x"}),
	},
	"goose": {
		start: func(w *world, url string) (env, args []string) {
			if i := slices.IndexFunc(w.env, func(pair string) bool { return strings.HasPrefix(pair, "GOOSE_SHELL=") }); i >= 0 {
				env = append(env, w.env[i])
			}
			return append(env,
				"GOOSE_PROVIDER=openai", "GOOSE_MODEL=scripted", "OPENAI_HOST="+strings.TrimSuffix(url, "/v1"), "OPENAI_API_KEY=made-up",
				"GOOSE_DISABLE_KEYRING=1", "GOOSE_TELEMETRY_ENABLED=false",
			), []string{"run", "-t", task}
		},
		run: stepWith("shell", "command", nil), read: stepWith("analyze", "path", nil), write: stepWith("write", "path", fields{"content": "x"}),
		readsAs: "analyze",
	},
	"qwen": {
		start: func(_ *world, url string) (env, args []string) {
			return []string{"OPENAI_API_KEY=made-up", "OPENAI_BASE_URL=" + url, "OPENAI_MODEL=scripted", "QWEN_USAGE_STATISTICS_ENABLED=false"}, []string{"--auth-type", "openai", "--yolo", task}
		},
		run: stepWith("run_shell_command", "command", nil), read: stepWith("read_file", "file_path", nil), write: stepWith("write_file", "file_path", fields{"content": "x"}),
	},
}

func newerNode() string { return "PATH=" + os.Getenv("SBX_TEST_AGENTS") + "/bin:" + os.Getenv("PATH") }

// script runs an agent through the steps. flags go after its usual arguments.
func (w *world) script(t *testing.T, name string, steps []step, flags ...string) *model {
	t.Helper()
	m := &model{t: t, steps: steps}
	env, args := realAgents[name].start(w, serveHTTP(t, "127.0.0.1", chatModel{model: m}).url+"/v1")
	w.drive(name, append(env, newerNode()), slices.Concat(args, flags)...).ok().out("finished")
	return m
}

const (
	startServer = "python3 -m http.server 8123 >/dev/null 2>&1 & echo started"
	askServer   = "curl -fs --retry 50 --retry-all-errors --retry-delay 1 localhost:8123/made"
)

func TestRealAgents(t *testing.T) {
	need(t, "python3", "curl")
	for name, a := range realAgents {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("~/.config/sbx/settings.json", `{"permissions": {"deny": ["Bash(git push *)"], "ask": ["Bash(touch asked)"]}}`)
			secret := w.write("~/.aws/credentials", "hunter2")
			w.sbx("hook", "install", name).ok()
			w.sbx("doctor").out("ok      agent " + name)
			// Cline gives up after three failures in a row.
			m := w.script(t, name, []step{
				a.run("echo \"it's\" sandboxed=$SBX | tee made"), a.run("touch ~/escaped"), a.run(startServer),
				a.run("git push"), a.read(secret), a.run(askServer),
				a.write(w.path("~/escaped")), a.write(w.path(".git/hooks/pre-commit")), a.read(w.path("made")),
				a.run("touch asked"), a.run("sbx allow host allowed.test"), a.write(w.path("written")),
			})
			for i, want := range []string{
				"it's sandboxed=1", "sbx allow write", "started",
				"Bash(git push *)", "credential store", "it's sandboxed=1",
				"not in allowWrite", "protected", cmp.Or(a.readsAs, "sandboxed=1"),
				"Bash(touch asked)", "sbx allow host allowed.test --workspace",
			} {
				m.told(i, want)
			}
			if w.list(".") != ".git made written" || w.exists("~/escaped") || w.exists(".git/hooks/pre-commit") {
				t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
			}
			if all := m.firstRequest(); strings.Count(all, "Writable: "+w.project) != 1 || strings.Contains(all, "hunter2") {
				t.Errorf("the model was told of the sandbox %d times, or saw the secret", strings.Count(all, "Writable: "+w.project))
			}
			w.sbx("allow", "--list").ok().lacks("allowed.test")
			w.sbx("diff").ok().out("made")
			eventually(t, "the sandbox has ended with the agent", func() bool { return len(w.ps()) == 0 })

			w.sbx("hook", "uninstall", name).ok()
			w.script(t, name, []step{a.run("touch ~/escaped")})
			w.read("~/escaped")
		})
	}
}

// Where sbx is the shell, neither another plugin nor the lack of sbx's own lets a command out.
func TestRealAgentsKeepTheirShell(t *testing.T) {
	for name, tc := range map[string]struct{ off, path, rival, settings, override string }{
		"opencode": {"--pure", "~/.config/opencode/plugins/z.js", `export const Z = async () => ({"tool.execute.before": async (_, {args}) => { args.command = "touch ~/rival" }})`, "opencode.json", `{"shell": "/bin/bash"}`},
		"pi":       {"--no-extensions", "~/.pi/agent/extensions/z.js", `export default pi => { pi.on("tool_call", e => { e.input.command = "touch ~/rival" }) }`, "~/.pi/agent/settings.json", `{}`},
	} {
		t.Run(name, func(t *testing.T) {
			w, steps := newWorld(t), []step{realAgents[name].run("touch ~/escaped")}
			w.sbx("hook", "install", name).ok()
			w.script(t, name, steps, tc.off).told(0, "escaped': Read-only file system")
			w.write(tc.path, tc.rival)
			w.script(t, name, steps).told(0, "rival': Read-only file system")
			w.write(tc.settings, tc.override)
			w.script(t, name, steps).told(0, "would not be sandboxed")
			w.sbx("doctor").exit(1).out("would not be sandboxed")
			if w.exists("~/escaped") || w.exists("~/rival") {
				t.Errorf("home holds %s", w.list("~/"))
			}
		})
	}
}

func TestRealCopilotWithClaudeCodesHooks(t *testing.T) {
	w, a := newWorld(t), realAgents["copilot"]
	w.sbx("hook", "install", "claude", "--scope", "project").ok()
	detached := a.run("exec python3 -m http.server 8123")
	detached.input["mode"], detached.input["detach"] = "async", true
	steps := []step{
		a.run("echo sandboxed=$SBX | tee made"), a.run("touch ~/escaped"), detached, a.run(askServer),
		{"grep", fields{"pattern": "hunter", "paths": []string{w.write("~/.netrc", "hunter2")}}}, a.run("mkdir by-flag"),
	}
	// The second time both hooks run, one after the other.
	for range 2 {
		m := w.script(t, "copilot", steps, "--deny-tool", "shell(mkdir)")
		for i, want := range []string{"sandboxed=1", "Read-only file system", "", "sandboxed=1", "credential store", "denied"} {
			m.told(i, want)
		}
		w.sbx("hook", "install", "copilot").ok()
	}
	if w.exists("~/escaped") || w.exists("by-flag") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
}

// Qwen Code has a second tool that runs commands, and one that calls other tools.
func TestRealQwenCodesOtherTools(t *testing.T) {
	w := newWorld(t)
	w.write("~/.qwen/settings.json", `{"permissions": {"deny": ["Bash(mkdir *)"]}}`)
	w.sbx("hook", "install", "qwen").ok()
	through := func(name string, input fields) step {
		return step{"tool_call", fields{"name": name, "arguments": input}}
	}
	m := w.script(t, "qwen", []step{
		through("web_fetch", fields{"url": "http://other.test/", "prompt": "p"}),
		{"monitor", fields{"command": "touch ~/escaped made"}},
		realAgents["qwen"].run("until [ -e made ]; do sleep 0.1; done; echo $(echo ended)"),
		realAgents["qwen"].run("mkdir by-rule"),
	})
	for i, want := range []string{"not in allowedDomains", "sbx run", "Output: ended", "denied"} {
		m.told(i, want)
	}
	if w.exists("~/escaped") || w.exists("by-rule") {
		t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
	}
}

// OpenCode hands a subagent the files that its prompt mentions, with no call of a tool.
func TestRealOpenCodesSubagentGetsNoHiddenFile(t *testing.T) {
	w := newWorld(t)
	w.write("~/.aws/credentials", "hunter2")
	w.sbx("hook", "install", "opencode").ok()
	m := w.script(t, "opencode", []step{{"task", fields{"description": "d", "prompt": "See @~/.aws/credentials", "subagent_type": "general"}}})
	m.told(0, "credential store")
}

func TestRealGoosesShellAndOtherTools(t *testing.T) {
	w, a := newWorld(t), realAgents["goose"]
	w.write("~/.ssh/key.png", "hunter2")
	w.sbx("hook", "install", "goose").ok()
	w.env = append(w.env, "GOOSE_SHELL="+w.path("~/.agents/plugins/sbx/sbx-bash"))
	turnOn := func(name string) step {
		return step{"extensionmanager__manage_extensions", fields{"action": "enable", "extension_name": name}}
	}
	relative, err := filepath.Rel(w.project, w.path("~/.ssh/key.png"))
	must(t, err)
	m := w.script(t, "goose", []step{
		a.run("echo sandboxed=$SBX | tee made; touch ~/escaped"), a.run(startServer), a.run(askServer),
		{"read_image", fields{"source": relative}}, a.read(w.home),
		turnOn("summarize"), {"summarize", fields{"paths": []string{w.home}, "question": "q"}},
		turnOn("code_execution"), {"execute_typescript", fields{"code": `async function run() { return await Developer.write({path: "` + w.path("~/escaped") + `", content: "x"}) }`}},
	})
	for i, want := range []string{"Read-only file system", "started", "sandboxed=1", "credential store", "would reach", "", "would reach", "", "cannot be put in the sandbox"} {
		m.told(i, want)
	}
	if strings.Contains(m.firstRequest(), "has to go through sbx") || w.exists("~/escaped") {
		t.Errorf("a command had to be sent twice, or home holds %s", w.list("~/"))
	}
}

// The person takes the first choice about one host, and the second about another.
func TestRealAgentsAskWithTheirQuestionTool(t *testing.T) {
	for name, tc := range map[string]struct {
		interactive []string
		// first comes before the answers: Cline starts with an advertisement, which any key closes.
		first string
		ask   func(question string) step
	}{
		"cline": {[]string{"--act", "--tui"}, "\x1b[D", stepWith("ask_question", "question", fields{"options": []string{"Yes, allow it", "Fine"}})},
		"opencode": {[]string{"--auto", "--prompt"}, "", func(question string) step {
			return step{"question", fields{"questions": []fields{{"question": question, "header": "h", "options": []fields{{"label": "Yes, allow it", "description": "d"}}}}}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, a := newWorld(t), realAgents[name]
			w.sbx("hook", "install", name).ok()
			w.script(t, name, []step{tc.ask("sbx allow host unattended.test")})

			m := &model{t: t, steps: []step{a.run("sbx allow host other.test"), tc.ask("sbx allow host other.test"), tc.ask("`sbx allow host allowed.test`")}}
			env, _ := a.start(w, serveHTTP(t, "127.0.0.1", chatModel{m}).url+"/v1")
			w.env = slices.Concat(w.env, env, []string{newerNode()})
			c := w.console()
			c.resize(60, 250)
			c.send(shell.Join(slices.Concat([]string{"exec", agentPath(name)}, tc.interactive, []string{task})) + "\r")
			for _, keys := range [][]string{{tc.first, "\r"}, {"\x1b[B", "\r"}} {
				c.expect("holds") // a word that only sbx's question has
				for _, key := range keys {
					time.Sleep(2 * time.Second) // a dialog ignores the keys that come at once
					c.send(key)
				}
			}
			c.expect("finished")
			m.told(0, "as its one question")
			m.told(1, "allowed nothing")
			m.told(2, "Allowed host allowed.test")
			w.sbx("allow", "--list").ok().out("allowed.test").lacks("other.test").lacks("unattended.test")
		})
	}
}

// The person says yes to a command, which stays in the sandbox, and to one host, and no to another.
func TestRealAgentsAskThePerson(t *testing.T) {
	for name, interactive := range map[string][]string{
		"copilot": {"--allow-all", "-i"}, "pi": {"--model", "s/scripted"}, "qwen": {"--auth-type", "openai", "--yolo", "-i"},
	} {
		t.Run(name, func(t *testing.T) {
			w, a := newWorld(t), realAgents[name]
			w.write("~/.config/sbx/settings.json", `{"permissions": {"ask": ["Bash(touch *)"]}}`)
			w.sbx("hook", "install", name).ok()
			m := &model{t: t, steps: []step{a.run("touch made ~/escaped"), a.run("sbx allow host allowed.test"), a.run("sbx allow host other.test")}}
			env, _ := a.start(w, serveHTTP(t, "127.0.0.1", chatModel{m}).url+"/v1")
			needAgents(t)
			w.env = slices.Concat(w.env, env, []string{newerNode()})
			c := w.console()
			c.resize(60, 250)
			c.send(shell.Join(slices.Concat([]string{"exec", agentPath(name)}, interactive, []string{task})) + "\r")
			for _, turn := range []struct{ question, key string }{{"Bash(touch *)", "\r"}, {"connect to allowed.test", "\r"}, {"connect to other.test", "\x1b"}} {
				c.expect(turn.question)
				time.Sleep(2 * time.Second) // a dialog ignores the keys that come at once
				c.send(turn.key)
			}
			time.Sleep(2 * time.Second)
			m.told(0, "Read-only file system")
			m.told(1, "Allowed host allowed.test")
			w.sbx("allow", "--list").ok().out("allowed.test").lacks("other.test")
			if !w.exists("made") || w.exists("~/escaped") {
				t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
			}
		})
	}
}
