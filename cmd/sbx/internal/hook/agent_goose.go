package hook

import (
	"cmp"
	"path/filepath"
	"strings"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/text"
	"sbx/profile"
)

func init() { register("goose", goose) }

func goose() Agent {
	return Agent{
		title: "goose", since: "1.37.0",
		signs:     []string{".config/goose", ".local/share/goose"}, // a tool for databases has the program's name too
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit", mcpPrefix: "SERVER__",
		decode: func(event permit.Input, e *Event, env profile.Environ) error {
			e.Name, e.Prompt, e.CallID = event.Text("event"), event.Text("message"), event.Text("tool_call_id")
			e.Dir = cmp.Or(event.Text("working_dir"), hookDir(e, env))
			e.Tool = strings.TrimPrefix(e.Tool, "developer__") // not every version has the prefix
			return nil
		},
		tools: []tool{
			{name: "shell", as: "Bash"},
			{name: "write", as: "Write"},
			{name: "edit", as: "Edit"},
			{name: "text_editor", as: "Edit"},
			{name: "tree", as: "LS"},
			{name: "analyze", as: "Grep"},
			{name: "summarize", as: "Grep", params: []string{"paths"}},
			{name: "summarize__summarize", as: "Grep", params: []string{"paths"}},
			{name: "delegate", as: "Agent"},
			{name: "computercontroller__docx_tool", as: "Edit"},
			{name: "computercontroller__xlsx_tool", as: "Edit"},
			// The model can turn these on by itself, and no hook sees the tools that their code calls.
			{name: "execute_typescript", as: runsOutside},
			{name: "execute_bash", as: runsOutside},
			{name: "execute_code", as: runsOutside},
			{name: "computercontroller__automation_script", as: runsOutside},
			{name: "computercontroller__computer_control", as: runsOutside},
		},
		project: eventDir, meanings: resolved,

		shell:      func(_ *Event, env profile.Environ) string { return env.Get("GOOSE_SHELL") },
		blocksOnly: true, settlesCommands: true,
		failsOpen: "older versions run a call whose hook is late or cannot be started, though sbx refuses before it is late",

		configDir: inHome(".agents/plugins", ""),
		userFile:  "sbx/hooks/hooks.json", projectFile: ".agents/plugins/sbx/hooks/hooks.json", dedicated: true,
		prepare: func(_ Installation, _ *jsonfile.Document, h *handler) error {
			h.WhenFailed = "block"
			return nil
		},
		companions: func(in Installation, file string) []part {
			manifest := `{"name": "sbx", "version": "1.0.0", "description": "` + ownMark + `"}` + "\n"
			return []part{ownFile{filepath.Join(file, "../../plugin.json"), manifest}, ownFile{gooseShell(file), shellScript(in.Program)}}
		},
		notes: func(_ Installation, file string, _ *profile.Policy) []profile.Notice {
			return []profile.Notice{{
				Text: "only a variable can make sbx goose's shell. Without it, the model has to send each command twice",
				Hint: "put this in your shell's profile: export GOOSE_SHELL=" + text.Quote(gooseShell(file)),
			}}
		},
	}
}

func gooseShell(hooks string) string { return filepath.Join(hooks, "../..", shellName) }
