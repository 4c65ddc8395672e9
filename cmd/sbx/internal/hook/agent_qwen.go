package hook

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"

	"sbx/internal/rules"
	"sbx/profile"
)

func init() { register("qwen", qwen) }

func qwen() Agent {
	return Agent{
		title: "Qwen Code", program: "qwen",
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit", promptsAfterTools: true,
		tools: []tool{
			{name: "run_shell_command", as: "Bash", params: []string{"directory"}},
			{name: "monitor", as: "Monitor"},
			{name: "read_file", as: "Read"},
			{name: "write_file", as: "Write"},
			{name: "edit", as: "Edit"},
			{name: "notebook_edit", as: "NotebookEdit"},
			{name: "grep_search", as: "Grep", search: searcher{
				filter: "glob", foldsCase: true,
				needsRipgrep: func(_ string, settings settingsFile) bool {
					return settings.allowsRipgrep() && settings.Context.FileFiltering == nil
				},
				ripgrepFlags: func(_ string, places profile.Places) []string {
					return ignoring(places.Workspace, ".agentignore", ".aiignore", ".qwenignore")
				},
			}},
			{name: "glob", as: "Glob"},
			{name: "list_directory", as: "LS"},
			{name: "web_fetch", as: "WebFetch"},
			{name: "web_search", as: "WebSearch"},
			{name: "agent", as: "Agent"},
		},
		project: func(_ *Event, env profile.Environ) string { return env.Get("QWEN_PROJECT_DIR") },
		// It undoes a shell's escapes.
		meanings: respelt(func(path string) []string {
			return []string{regexp.MustCompile(`\\([ \t()[\]{};|*?$\x60'"#&<>!~,])`).ReplaceAllString(path, "$1")}
		}),
		ownFiles: func(_ *Event, env profile.Environ, places profile.Places) []rules.Pattern {
			config := qwenHome(places, env)
			return slices.Concat(under(config, "plans", "*.md"), under(config, "projects", "*", "memory", "**", "*.md"))
		},

		// It has "updatedInput" in its manual, and runs the command that it was given.
		reply: func(event string, o outcome) Reply {
			o.input = nil
			return claudeReply(event, o)
		},
		promptReply: claudeReply,
		blocksOnly:  true, settlesCommands: true, asks: true,
		failsOpen: "it runs a call whose hook is late, though sbx refuses before that, and with --bare or --safe-mode it runs no hooks",

		configDir: qwenHome,
		userFile:  "settings.json", projectFile: ".qwen/settings.json",
		settingsPaths: func(config string, policy *profile.Policy, env profile.Environ) []string {
			admin := cmp.Or(env.Get("QWEN_CODE_SYSTEM_SETTINGS_PATH"), systemDir("qwen-code", "QwenCode")+"/settings.json")
			defaults := cmp.Or(env.Get("QWEN_CODE_SYSTEM_DEFAULTS_PATH"), filepath.Dir(admin)+"/system-defaults.json")
			return []string{defaults, config + "/settings.json", policy.Places.Workspace + "/.qwen/settings.json", admin}
		},
		notes: say("Qwen Code cannot be given another command, so the model sends each one twice", "restart any Qwen Code that is running"),
	}
}

var qwenHome = inHome(".qwen", "QWEN_HOME")
