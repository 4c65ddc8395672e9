package hook

import (
	"cmp"
	"maps"
	"strings"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/profile"
)

func init() { register("windsurf", windsurf) }

func windsurf() Agent {
	return Agent{
		title: "Windsurf", program: "windsurf", signs: []string{".codeium/windsurf"},
		toolEvent: "pre_run_command", promptEvent: "pre_user_prompt", moreEvents: []string{"pre_read_code", "pre_write_code", "pre_mcp_tool_use"},
		decode:  windsurfEvent,
		tools:   []tool{{name: "run_command", as: "Bash"}, {name: "read_code", as: "Read"}, {name: "write_code", as: "Write"}},
		project: hookDir, meanings: resolved,

		blocksOnly: true, settlesCommands: true, detaches: true, typesLines: true,
		failsOpen: "it runs a call whose hook cannot be started, and has no hook for its fetches",

		configDir: inHome(".codeium/windsurf", ""),
		userFile:  "hooks.json", projectFile: ".windsurf/hooks.json", ungrouped: true,
		prepare: func(_ Installation, _ *jsonfile.Document, h *handler) error {
			h.Type, h.Timeout = "", 0
			return nil
		},
		notes: say("Windsurf cannot be given another command, so the model sends each one twice", "restart Windsurf"),
	}
}

func windsurfEvent(event permit.Input, e *Event, env profile.Environ) error {
	info := object(event, "tool_info")
	e.Name, e.Session, e.Prompt = event.Text("agent_action_name"), event.Text("trajectory_id"), info.Text("user_prompt")
	e.Dir, e.Tool, e.Input = cmp.Or(info.Text("cwd"), hookDir(e, env)), strings.TrimPrefix(e.Name, "pre_"), info
	switch e.Name {
	case "pre_run_command":
		e.Input = permit.Input{"command": info["command_line"]}
	case "pre_mcp_tool_use":
		e.MCP.Server, e.MCP.Tool, e.Input = info.Text("mcp_server_name"), info.Text("mcp_tool_name"), permit.Input{}
		maps.Copy(e.Input, object(info, "mcp_tool_arguments"))
		fallthrough
	case "pre_read_code", "pre_write_code":
		e.Name = "pre_run_command"
	}
	return nil
}
