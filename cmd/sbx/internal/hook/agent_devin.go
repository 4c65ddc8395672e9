package hook

import (
	"cmp"

	"sbx/internal/permit"
	"sbx/profile"
)

func init() { register("devin", devin) }

func devin() Agent {
	return Agent{
		title: "Devin CLI", program: "devin",
		borrows:   []string{"claude"},
		isCaller:  func(_ permit.Input, env profile.Environ) bool { return env.Get("DEVIN_PROJECT_DIR") != "" },
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit",
		decode: func(_ permit.Input, e *Event, env profile.Environ) error {
			e.Dir = cmp.Or(e.Dir, env.Get("DEVIN_PROJECT_DIR"))
			return nil
		},
		tools: []tool{
			{name: "exec", as: "Bash", params: []string{"workdir"}},
			{name: "write_to_process", as: runsOutside},
			{name: "read", as: "Read"},
			{name: "write", as: "Write"},
			{name: "edit", as: "Edit"},
			{name: "notebook_edit", as: "NotebookEdit"},
			{name: "apply_patch", as: "Edit", params: []string{"input", "patch"}, patches: true},
			{name: "grep", as: "Grep"},
			{name: "glob", as: "Glob"},
			{name: "webfetch", as: "WebFetch"},
		},
		project:  func(_ *Event, env profile.Environ) string { return env.Get("DEVIN_PROJECT_DIR") },
		meanings: resolved,

		reply: func(event string, o outcome) Reply {
			if o.verdict == profile.Deny {
				return encode(map[string]string{"decision": "block", "reason": o.reason})
			}
			return claudeReply(event, outcome{input: o.input})
		},
		promptReply:     claudeReply,
		settlesCommands: true, detaches: true, typesLines: true, keepsShellDir: true,
		failsOpen: "it runs a call whose hook is late or cannot be started",

		configDir: inHome(".config/devin", ""),
		userFile:  "config.json", projectFile: ".devin/config.json",
		settingsPaths: func(config string, policy *profile.Policy, _ profile.Environ) []string {
			paths := append(claudeSettings(policy), config+"/config.json")
			for _, dir := range upwards(policy.Places) {
				paths = append(paths, dir+"/.devin/config.json", dir+"/.devin/config.local.json", dir+"/.devin/hooks.v1.json")
			}
			return paths
		},
		bareFile: "hooks.v1.json",
	}
}
