package hook

import (
	"cmp"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/profile"
)

func init() { register("cursor", cursor) }

func cursor() Agent {
	return Agent{
		title: "Cursor", program: "cursor-agent", signs: []string{".cursor/extensions"},
		borrows:   []string{"claude"},
		isCaller:  func(event permit.Input, _ profile.Environ) bool { return event["cursor_version"] != nil },
		mcpPrefix: "MCP:",
		toolEvent: "preToolUse", promptEvent: "beforeSubmitPrompt",
		tools: []tool{
			{name: "Shell", as: "Bash", params: []string{"working_directory"}},
			{name: "Delete", as: "Edit"},
			{name: "StrReplace", as: "Edit"},
			{name: "Grep", as: "Grep", params: cursorDirs},
			{name: "Glob", as: "Glob", params: cursorDirs},
			{name: "LS", as: "LS", params: cursorDirs},
		},
		project: func(e *Event, env profile.Environ) string { return cmp.Or(e.root(), env.Get("CURSOR_PROJECT_DIR")) },

		// It takes no output for a failure, and has no way to show the model a note.
		reply: func(_ string, o outcome) Reply {
			if o.verdict == profile.Deny {
				return encode(cursorOutput{Permission: o.verdict, UserMessage: o.reason, AgentMessage: o.reason})
			}
			return encode(cursorOutput{Permission: o.verdict, UpdatedInput: o.input})
		},
		promptReply:   func(_ string, o outcome) Reply { return encode(cursorOutput{Continue: true, UserMessage: o.message}) },
		keepsShellDir: true,

		configDir: inHome(".cursor", ""),
		userFile:  "hooks.json", projectFile: ".cursor/hooks.json",
		settingsPaths: func(config string, policy *profile.Policy, _ profile.Environ) []string {
			return append(claudeSettings(policy), config+"/hooks.json", policy.Places.Workspace+"/.cursor/hooks.json", systemDir("cursor", "Cursor")+"/hooks.json")
		},
		prepare: func(_ Installation, doc *jsonfile.Document, h *handler) error {
			h.Type, h.FailClosed = "", true
			doc.Default("version", hujson.Int(1))
			return nil
		},
		ungrouped: true,
		notes: func(Installation, string, *profile.Policy) []profile.Notice {
			return []profile.Notice{clash("Cursor may have its own sandbox on", "once its Hooks settings list sbx, turn off sandboxing in its agent settings")}
		},
	}
}

var cursorDirs = []string{"path", "target_directory", "file_path"}

type cursorOutput struct {
	Permission   profile.Verdict `json:"permission,omitempty"`
	UserMessage  string          `json:"user_message,omitempty"`
	AgentMessage string          `json:"agent_message,omitempty"`
	UpdatedInput permit.Input    `json:"updated_input,omitempty"`
	Continue     bool            `json:"continue,omitempty"`
}
