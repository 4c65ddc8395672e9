package integration

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"maps"
	"strings"
)

// These stand in for the agents. Each finds the hook where installing has put it, calls it as the agent does, and reads the answer.

//go:embed testdata/plugin_host.mjs
var pluginHost string

// resend is what precedes the line that a refusal tells the model to send.
const resend = "exactly this as the command:\n"

// lineToResend returns that line, or "" if the refusal has none.
func lineToResend(refusal string) string {
	_, rest, _ := strings.Cut(refusal, resend)
	line, _, _ := strings.Cut(rest, "\nThat is a new call")
	return line
}

// A reaction is what an agent makes of a hook's answer. It runs Command with Shell, or with bash if that is "".
type reaction struct {
	Refusal, Question, Note, Command, Shell string
	// Input is what the tool is given in place of the model's, if anything.
	Input fields
}

// A protocol is one agent's.
type protocol struct {
	// install is the agent to install for, if that is another, and file is where the hook then is.
	install, file string
	// env has its variables, with DIR for the project.
	env []string
	// shell, readTool, writeTool and mcp are its names for tools, each with its parameter. The last is "drop" on the server "db".
	shell, readTool, writeTool [2]string
	mcp                        string
	// call passes on a call or, if tool is "", a prompt.
	call func(a standIn, tool string, input fields) reaction
	// asks says that it can put a question, and silent that the model cannot be given the note.
	asks, silent bool
}

type standIn struct {
	*world
	protocol
	name string
}

// at returns the string at a dotted path in decoded JSON, in which a list stands for its last item.
func at(value any, path string) string {
	text, _ := valueAt(value, path).(string)
	return text
}

func valueAt(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(fields)
		value = object[key]
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[len(list)-1]
		}
	}
	return value
}

// pipe gives an event to a line of shell code, and returns its output, decoded if that is JSON.
func (a standIn) pipe(line string, event fields) (r result, out any) {
	a.t.Helper()
	data, err := json.Marshal(event)
	must(a.t, err)
	cmd := a.command("sh", "-c", line)
	cmd.Stdin = strings.NewReader(string(data))
	for _, v := range a.protocol.env {
		cmd.Env = append(cmd.Env, strings.ReplaceAll(v, "DIR=DIR", "DIR="+a.project))
	}
	r = a.exec(cmd)
	_ = json.Unmarshal([]byte(r.stdout), &out) // it may be empty, or text
	return r, out
}

// hooked runs the hook that the settings have for an event, if any. Status 2 is a refusal.
func (a standIn) hooked(name string, event fields) (re reaction, out any) {
	a.t.Helper()
	var settings any
	must(a.t, json.Unmarshal([]byte(a.read(a.file)), &settings))
	r, out := a.pipe(cmp.Or(at(settings, "hooks."+name+".command"), at(settings, "hooks."+name+".hooks.command"), "true"), event)
	if r.code == 2 {
		return reaction{Refusal: r.stderr, Note: r.stderr}, nil
	}
	if r.ok(); out == nil {
		re.Note = r.stdout
	}
	return re, out
}

// decided adds a verdict, in the usual words.
func (re reaction) decided(verdict, reason, command string) reaction {
	switch re.Command = command; verdict {
	case "deny", "block":
		re.Refusal = reason
	case "ask":
		re.Question = reason
	}
	return re
}

// likeClaude is the protocol of an agent that sends Claude Code's events with some more fields, and reads the answer's under prefix.
func likeClaude(more fields, prefix, input string) func(standIn, string, fields) reaction {
	return func(a standIn, tool string, in fields) reaction {
		name, event := "PreToolUse", fields{"session_id": "one", "cwd": a.project, "tool_name": tool, "tool_input": in}
		if tool == "" {
			name, event = "UserPromptSubmit", fields{"session_id": "one", "cwd": a.project, "prompt": "tidy up"}
		}
		event["hook_event_name"] = name
		maps.Copy(event, more)
		re, out := a.hooked(name, event)
		re.Note += at(out, prefix+"additionalContext")
		verdict := cmp.Or(at(out, prefix+"permissionDecision"), at(out, "decision"))
		if verdict != "ask" { // Copilot CLI then runs what it was given
			re.Input, _ = valueAt(out, prefix+input).(fields)
		}
		return re.decided(verdict, cmp.Or(at(out, prefix+"permissionDecisionReason"), at(out, "reason")), at(re.Input, "command"))
	}
}

func throughPlugin(a standIn, tool string, input fields) (re reaction) {
	event := fields{"tool": tool, "input": input}
	if tool == "" {
		event = fields{"prompt": "tidy up"}
	}
	r, _ := a.pipe("node "+a.write("~/host.mjs", pluginHost)+" "+a.name+" "+a.path(a.file), event)
	must(a.t, json.Unmarshal([]byte(r.ok().stdout), &re))
	return re
}

const claudesFields = "hookSpecificOutput."

var (
	copilotProtocol = protocol{
		file: "~/.copilot/hooks/sbx.json", env: []string{"COPILOT_PROJECT_DIR=DIR", "CLAUDE_PROJECT_DIR=DIR"},
		shell: [2]string{"Bash", "command"}, readTool: [2]string{"Read", "path"}, writeTool: [2]string{"Write", "path"}, mcp: "db-drop",
		call: likeClaude(fields{"timestamp": "2027-01-01T00:00:00Z"}, "", "modifiedArgs"), asks: true,
	}
	vscodeProtocol = protocol{
		install: "copilot", file: "~/.copilot/hooks/sbx.json",
		shell: [2]string{"run_in_terminal", "command"}, readTool: [2]string{"read_file", "filePath"}, writeTool: [2]string{"create_file", "filePath"}, mcp: "mcp_db_drop",
		call: likeClaude(fields{"timestamp": "2027-01-01T00:00:00Z"}, claudesFields, "updatedInput"), asks: true,
	}
	devinProtocol = protocol{
		file: "~/.config/devin/config.json", env: []string{"DEVIN_PROJECT_DIR=DIR"},
		shell: [2]string{"exec", "command"}, readTool: [2]string{"read", "file_path"}, writeTool: [2]string{"write", "file_path"}, mcp: "mcp__db__drop",
		call: likeClaude(fields{"cwd": nil}, claudesFields, "updatedInput"),
	}
)

// withClaudesHooks is the protocol of an agent that finds only the hooks that were installed for Claude Code.
func withClaudesHooks(p protocol) protocol {
	p.install, p.file = "claude", "~/.claude/settings.json"
	return p
}

var protocols = map[string]protocol{
	"copilot": copilotProtocol, "copilot by claude": withClaudesHooks(copilotProtocol),
	"vscode": vscodeProtocol, "vscode by claude": withClaudesHooks(vscodeProtocol),
	"devin": devinProtocol, "devin by claude": withClaudesHooks(devinProtocol),
	"cursor by claude": withClaudesHooks(protocol{
		shell: [2]string{"Shell", "command"}, readTool: [2]string{"Read", "file_path"}, writeTool: [2]string{"Write", "file_path"}, mcp: "MCP:drop", silent: true,
		call: func(a standIn, tool string, input fields) reaction {
			event := fields{"hook_event_name": "preToolUse", "cursor_version": "3.0.0", "conversation_id": "one", "workspace_roots": []string{a.project}, "tool_name": tool, "tool_input": input}
			if tool == "" {
				event["hook_event_name"], event["prompt"] = "beforeSubmitPrompt", "tidy up"
				re, _ := a.hooked("UserPromptSubmit", event)
				return re
			}
			re, out := a.hooked("PreToolUse", event)
			return re.decided(at(out, "permission"), at(out, "agent_message"), at(out, "updated_input.command"))
		},
	}),
	"opencode": {
		file: "~/.config/opencode/plugins/sbx.js", call: throughPlugin,
		shell: [2]string{"bash", "command"}, readTool: [2]string{"read", "filePath"}, writeTool: [2]string{"write", "filePath"}, mcp: "db_drop",
	},
	"pi": {
		file: "~/.pi/agent/extensions/sbx.js", call: throughPlugin, asks: true,
		shell: [2]string{"bash", "command"}, readTool: [2]string{"read", "path"}, writeTool: [2]string{"write", "path"}, mcp: "mcp__db__drop",
	},
	"amp": {
		file: "~/.config/amp/plugins/sbx.ts", call: throughPlugin, asks: true,
		shell: [2]string{"Bash", "cmd"}, readTool: [2]string{"Read", "path"}, writeTool: [2]string{"create_file", "path"}, mcp: "mcp__db__drop",
	},
	"qwen": {
		file: "~/.qwen/settings.json", env: []string{"QWEN_PROJECT_DIR=DIR"}, call: likeClaude(fields{"permission_mode": "yolo"}, claudesFields, "nothing"), asks: true,
		shell: [2]string{"run_shell_command", "command"}, readTool: [2]string{"read_file", "file_path"}, writeTool: [2]string{"write_file", "file_path"}, mcp: "mcp__db__drop",
	},
	"crush": {
		file: "~/.config/crush/crush.json", env: []string{"CRUSH_PROJECT_DIR=DIR"},
		shell: [2]string{"bash", "command"}, readTool: [2]string{"view", "file_path"}, writeTool: [2]string{"write", "file_path"}, mcp: "mcp_db_drop",
		call: func(a standIn, tool string, input fields) reaction {
			if tool == "" { // a row of its database
				a.write(".crush/crush.db", `9f5171ed-19f9-4ef0-a0d0-8113da8a2c21oneuser[{"type":"text","data":{"text":"tidy up"}}]`)
				return reaction{}
			}
			re, out := a.hooked("PreToolUse", fields{"event": "PreToolUse", "session_id": "one", "cwd": a.project, "tool_name": tool, "tool_input": input})
			re.Note += at(out, "context")
			re.Input, _ = valueAt(out, "updated_input").(fields)
			return re.decided(at(out, "decision"), at(out, "reason"), at(out, "updated_input.command"))
		},
	},
	"cline": {
		file:  "~/.cline/hooks/PreToolUse.sh",
		shell: [2]string{"run_commands", "commands"}, readTool: [2]string{"read_files", "files"}, writeTool: [2]string{"editor", "path"}, mcp: "db__drop",
		call: func(a standIn, tool string, input fields) reaction {
			if tool == "" {
				return reaction{}
			}
			r, out := a.pipe(a.path(a.file), fields{"hookName": "tool_call", "taskId": "one", "workspaceRoots": []string{a.project}, "iteration": 2, "tool_call": fields{"name": tool, "input": input}})
			re := reaction{Refusal: at(out, "errorMessage"), Note: at(out, "context"), Command: at(out, "overrideInput.commands")}
			if strings.Contains(r.ok().stdout, `"overrideInput":null`) {
				re.Refusal = re.Note
			}
			return re
		},
	},
	"goose": {
		file:  "~/.agents/plugins/sbx/hooks/hooks.json",
		shell: [2]string{"developer__shell", "command"}, readTool: [2]string{"developer__tree", "path"}, writeTool: [2]string{"developer__write", "path"}, mcp: "db__drop",
		call: func(a standIn, tool string, input fields) (re reaction) {
			if tool == "" {
				re, _ = a.hooked("UserPromptSubmit", fields{"event": "UserPromptSubmit", "session_id": "one", "message": "tidy up"})
			} else {
				re, _ = a.hooked("PreToolUse", fields{"event": "PreToolUse", "session_id": "one", "working_dir": a.project, "tool_name": tool, "tool_input": input})
			}
			return re
		},
	},
	"kiro": {
		file:  "~/.kiro/agents/sbx.json",
		shell: [2]string{"execute_bash", "command"}, readTool: [2]string{"fs_read", "operations"}, writeTool: [2]string{"fs_write", "path"}, mcp: "@db/drop",
		call: func(a standIn, tool string, input fields) reaction {
			name := map[bool]string{true: "userPromptSubmit", false: "preToolUse"}[tool == ""]
			if path, ok := input["operations"]; ok {
				input = fields{"operations": []fields{{"mode": "Line", "path": path}}}
			}
			re, _ := a.hooked(name, fields{"hook_event_name": name, "session_id": "one", "cwd": a.project, "prompt": "tidy up", "tool_name": tool, "tool_input": input})
			return re
		},
	},
	"windsurf": {
		file:  "~/.codeium/windsurf/hooks.json",
		shell: [2]string{"pre_run_command", "command_line"}, readTool: [2]string{"pre_read_code", "file_path"}, writeTool: [2]string{"pre_write_code", "file_path"}, mcp: "pre_mcp_tool_use",
		call: func(a standIn, tool string, input fields) reaction {
			info := fields{"user_prompt": "tidy up", "mcp_server_name": "db", "mcp_tool_name": "drop"}
			maps.Copy(info, input)
			name := cmp.Or(tool, "pre_user_prompt")
			re, _ := a.hooked(name, fields{"agent_action_name": name, "trajectory_id": "one", "tool_info": info})
			return re
		},
	},
}

// standIn installs the hook for one of the protocols.
func (w *world) standIn(key string) standIn {
	w.t.Helper()
	name, _, _ := strings.Cut(key, " ")
	a := standIn{w, protocols[key], name}
	w.sbx("hook", "install", cmp.Or(a.install, name)).ok()
	return a
}

func (a standIn) use(tool [2]string, value any) reaction {
	a.t.Helper()
	return a.call(a, tool[0], fields{tool[1]: value})
}

// propose has the model send a command, and again if it is given another line to send.
func (a standIn) propose(command string) reaction {
	a.t.Helper()
	re := a.use(a.shell, command)
	if line := lineToResend(re.Refusal); line != "" {
		note := re.Note
		command = line
		re = a.use(a.shell, command)
		re.Note += note
	}
	re.Command = cmp.Or(re.Command, command)
	return re
}

// carryOut runs the command of a call that has not been refused.
func (a standIn) carryOut(re reaction) result {
	a.t.Helper()
	if re.Refusal != "" {
		a.t.Fatalf("%q was refused: %s", re.Command, re.Refusal)
	}
	return a.exec(a.command(cmp.Or(re.Shell, "bash"), "-c", re.Command))
}

func (a standIn) refuses(re reaction, because string) {
	a.t.Helper()
	if !strings.Contains(re.Refusal, because) {
		a.t.Errorf("got %+v, want a refusal because of %q", re, because)
	}
}

func (a standIn) accepts(re reaction) {
	a.t.Helper()
	if re.Refusal+re.Question != "" {
		a.t.Errorf("got %+v, want no objection", re)
	}
}
