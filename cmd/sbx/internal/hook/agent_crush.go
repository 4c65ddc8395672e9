package hook

import (
	"cmp"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/profile"
)

func init() { register("crush", crush) }

func crush() Agent {
	return Agent{
		title: "Crush", program: "crush",
		toolEvent: "PreToolUse", mcpPrefix: "mcp_SERVER_",
		decode: func(event permit.Input, e *Event, _ profile.Environ) error {
			e.Name = cmp.Or(event.Text("event"), e.Name)
			return nil
		},
		tools: []tool{
			{name: "bash", as: "Bash", params: []string{"working_dir"}},
			{name: "view", as: "Read"},
			{name: "write", as: "Write"},
			{name: "edit", as: "Edit"},
			{name: "multiedit", as: "Edit"},
			{name: "grep", as: "Grep"},
			{name: "glob", as: "Glob"},
			{name: "ls", as: "LS"},
			{name: "fetch", as: "WebFetch"},
			{name: "agent", as: "Agent"},
		},
		project:  func(e *Event, env profile.Environ) string { return cmp.Or(env.Get("CRUSH_PROJECT_DIR"), e.Dir) },
		meanings: resolved,

		reply: func(_ string, o outcome) Reply {
			return encode(struct {
				Decision profile.Verdict `json:"decision,omitempty"`
				Reason   string          `json:"reason,omitempty"`
				Input    permit.Input    `json:"updated_input,omitempty"`
				Context  string          `json:"context,omitempty"`
			}{o.verdict, o.reason, o.input, o.note})
		},
		settlesCommands: true,
		failsOpen:       "it runs a call whose hook is late, and shows hooks none of its subagents' reads and fetches",

		configDir: inHome(".config/crush", "CRUSH_GLOBAL_CONFIG"),
		userFile:  "crush.json", projectFile: "crush.json", ungrouped: true,
		settingsPaths: func(config string, policy *profile.Policy, env profile.Environ) []string {
			data := cmp.Or(env.Get("CRUSH_GLOBAL_DATA"), cmp.Or(env.Get("XDG_DATA_HOME"), policy.Places.Home+"/.local/share")+"/crush")
			paths := []string{config + "/crush.json", data + "/crush.json"}
			for _, dir := range upwards(policy.Places) {
				paths = append(paths, dir+"/crush.json", dir+"/.crush.json", dir+"/.crush/crush.json")
			}
			return paths
		},
		prepare: func(_ Installation, _ *jsonfile.Document, h *handler) error {
			h.Type = ""
			return nil
		},
		notes: say("Crush tells hooks of no prompts, so there is one checkpoint, before a session's first call", "restart any Crush that is running"),
	}
}
