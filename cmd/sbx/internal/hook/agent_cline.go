package hook

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/profile"
)

// Cline's plugins have three seconds for a call and then let it through, so this is one of its hooks, which are programs.
func init() { register("cline", cline) }

func cline() Agent {
	return Agent{
		title: "Cline", program: "cline",
		toolEvent: "tool_call", mcpPrefix: "SERVER__",
		decode: clineEvent,
		tools: []tool{
			{name: "run_commands", as: "Bash", split: clineCommands, join: func(commands []string) permit.Input {
				return permit.Input{"commands": json.RawMessage(encode(commands))}
			}},
			{name: "read_files", as: "Read", params: []string{"input", "files", "paths", "file_paths", "path", "file_path", "filePath"}},
			{name: "editor", as: "Edit"},
			{name: "apply_patch", as: "Edit", params: []string{"input"}, patches: true},
			{name: "search_codebase", as: "Grep", params: []string{}, search: searcher{
				pattern: "queries", takesOptions: true, foldsCase: true,
				// Its own search picks files by their endings, from those that ripgrep lists with these flags.
				ripgrepFlags: func(string, profile.Places) []string { return []string{"--hidden", "--glob", "!.git"} },
				walkSkips: func(s *search, path string) bool {
					return s.rg != "" && regexp.MustCompile(`/\.[^./]+(\.(local|development|production|staging|test))*$`).MatchString(path)
				},
			}},
			{name: "fetch_web_content", as: "WebFetch", params: []string{"input", "requests", "url"}},
			{name: "spawn_agent", as: "Agent"},
			// The editor's older tools, whose input no hook can change.
			{name: "execute_command", as: runsOutside},
		},
		project: func(e *Event, _ profile.Environ) string { return e.root() }, meanings: resolved,

		reply: func(_ string, o outcome) Reply {
			// To cancel ends the whole run, and tells the model nothing. No tool takes null for its input.
			if o.verdict == profile.Deny {
				return encode(clineOutput{Input: json.RawMessage("null"), Context: paragraphs(o.reason, o.note)})
			} else if o.input == nil {
				return encode(clineOutput{Context: o.note})
			}
			return encode(clineOutput{Input: json.RawMessage(encode(o.input)), Context: o.note})
		},
		failure:         func(why string) Reply { return encode(clineOutput{Cancel: true, Error: why}) },
		timeout:         2 * time.Minute,
		settlesCommands: true, takesPath: true,
		questions: &questionTool{
			name: "ask_question", answerEvent: "tool_result",
			question: func(in permit.Input) string { return in.Text("question") },
			input: func(question string, choices []string) permit.Input {
				return permit.Input{"options": json.RawMessage(encode(choices))}.With("question", question)
			},
		},
		failsOpen: "it runs a call whose hook is late, though sbx refuses before that, and with --config it looks for hooks elsewhere",

		configDir: inHome(".cline", "CLINE_DIR"),
		userFile:  "hooks/PreToolUse.sh", projectFile: ".clinerules/hooks/PreToolUse.sh",
		settingsPaths: func(config string, policy *profile.Policy, _ profile.Environ) (paths []string) {
			project := policy.Places.Workspace
			for _, dir := range []string{policy.Places.Home + "/Documents/Cline", config, project + "/.clinerules", project + "/.cline"} {
				paths = slices.Concat(paths, matching(dir, "[Hh]ooks/*"), matching(dir, "[Pp]lugins/*.[jt]s"), matching(dir, "[Pp]lugins/*/*.[jt]s"))
			}
			return paths
		},
		isHook: func(path, text string) bool {
			return strings.HasPrefix(strings.ToLower(filepath.Base(path)), "pretooluse") || strings.Contains(text, "beforeTool")
		},
		script: clineScript,
		companions: func(in Installation, file string) []part {
			return []part{ownFile{filepath.Join(file, "../PostToolUse.sh"), "#!/bin/sh\n# " + ownMark + "\nexec " + shell.Join(in.call()) + "\n"}}
		},
	}
}

func clineScript(in Installation) string {
	return "#!/bin/sh\n" + header("#", in.call()) + shell.Join(in.call()) +
		` || echo '{"cancel": true, "errorMessage": "sbx could not judge this call: run sbx doctor"}'` + "\n"
}

type clineOutput struct {
	Input   json.RawMessage `json:"overrideInput,omitempty"`
	Context string          `json:"context,omitempty"`
	Cancel  bool            `json:"cancel,omitempty"`
	Error   string          `json:"errorMessage,omitempty"`
}

func clineEvent(event permit.Input, e *Event, _ profile.Environ) error {
	e.Name, e.Session = event.Text("hookName"), event.Text("taskId")
	call := object(event, e.Name)
	e.Answer = call.Text("output")
	e.Tool, e.CallID, e.Input = call.Text("name"), call.Text("id"), object(call, "input")
	if e.Input == nil && call["input"] != nil { // its tools also take a bare list or string
		e.Input = permit.Input{"input": call["input"]}
		if e.Tool == "read_files" { // under this name it takes them back
			e.Input = permit.Input{"files": call["input"]}
		}
	}
	// It does not wait for the hook that hears of a prompt.
	e.opensTurn = string(event["iteration"]) == "1" && event.Text("parent_agent_id") == ""
	return json.Unmarshal(event["workspaceRoots"], &e.WorkspaceRoots)
}

// clineCommands reads each form that run_commands takes: one command or a list, each a line or a program with its arguments.
func clineCommands(in permit.Input) (commands []string, err error) {
	given := json.RawMessage(encode(in))
	for _, name := range []string{"cmd", "input", "commands"} {
		if in[name] != nil {
			given = in[name]
		}
	}
	var items []json.RawMessage
	if json.Unmarshal(given, &items) != nil {
		items = []json.RawMessage{given}
	}
	for _, item := range items {
		var c struct {
			Command string
			Args    []string
		}
		if json.Unmarshal(item, &c.Command) != nil && json.Unmarshal(item, &c) != nil || c.Command == "" {
			return nil, errors.New(`run_commands needs "commands", as a list of strings`)
		} else if c.Args != nil {
			c.Command = shell.Join(append([]string{c.Command}, c.Args...))
		}
		commands = append(commands, c.Command)
	}
	return commands, nil
}
