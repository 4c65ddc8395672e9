package hook

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/internal/wellknown"
	"sbx/profile"
)

// GitHub Copilot has two agents, its CLI and VS Code's. They read the same files, so one installation serves both.

func init() { register("copilot", copilot) }

func copilot() Agent {
	return Agent{
		title: "Copilot CLI", program: "copilot", since: "1.0.24",
		borrows:   []string{"claude"},
		isCaller:  func(_ permit.Input, env profile.Environ) bool { return env.Get("COPILOT_PROJECT_DIR") != "" },
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit", mcpPrefix: "SERVER-",
		decode: copilotEvent, tools: copilotTools, meanings: resolved,
		project: func(_ *Event, env profile.Environ) string { return env.Get("COPILOT_PROJECT_DIR") },
		ownFiles: func(e *Event, env profile.Environ, places profile.Places) []rules.Pattern {
			sessions := copilotHome(places, env) + "/session-state"
			own := slices.Concat(under(sessions, "*", "plan.md"), under(sessions, "*", "files", "*"))
			for _, editor := range []string{".config/Code", ".vscode-server/data", "Library/Application Support/Code"} { // which saves a tool's long output there
				own = append(own, under(places.Home+"/"+editor+wellknown.EditorProjects, "*", "GitHub.copilot-chat", "chat-session-resources", "**")...)
			}
			return own
		},

		reply: copilotReply, promptReply: copilotReply,
		settlesCommands: true, asks: true, asksAsGiven: true, takesPath: true, detaches: true,
		failsOpen: "it runs a call whose hook is late, and so does VS Code. sbx refuses a call before it is late",

		configDir: copilotHome,
		userFile:  "hooks/sbx.json", projectFile: ".github/hooks/sbx.json", dedicated: true, ungrouped: true,
		settingsPaths: copilotSettings,
		prepare: func(_ Installation, doc *jsonfile.Document, _ *handler) error {
			doc.Default("version", hujson.Int(1))
			return nil
		},
		notes: say("this covers Copilot in VS Code too. Restart any Copilot CLI that is running; it runs a project's hooks only once you trust the folder",
			"sbx cannot start inside another sandbox, so leave Copilot's own off"),
	}
}

func init() { register("vscode", vscode) }

func vscode() Agent {
	return Agent{
		title:   "VS Code",
		signs:   []string{".config/Code/User/globalStorage/github.copilot-chat", "Library/Application Support/Code/User/globalStorage/github.copilot-chat"},
		borrows: []string{"copilot", "claude"},
		isCaller: func(event permit.Input, env profile.Environ) bool {
			return env.Get("COPILOT_PROJECT_DIR") == "" && (event["timestamp"] != nil || event["hookEventName"] != nil) ||
				event.Text("tool_name") == "run_in_terminal"
		},
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit", mcpPrefix: "mcp_SERVER_",
		decode: copilotEvent, meanings: resolved, project: eventDir,
		// An older CLI does not say that it is the caller, so its tools are here too.
		tools: append([]tool{
			{name: "run_in_terminal", as: "Bash"},
			{name: "runTerminalCommand", as: "Bash"},
			{name: "read_file", as: "Read", params: []string{"filePath"}},
			{name: "view_image", as: "Read", params: []string{"filePath"}},
			{name: "create_file", as: "Write", params: []string{"filePath"}},
			{name: "create_directory", as: "Write", params: []string{"dirPath"}},
			{name: "insert_edit_into_file", as: "Edit", params: []string{"filePath"}},
			{name: "replace_string_in_file", as: "Edit", params: []string{"filePath"}},
			{name: "multi_replace_string_in_file", as: "Edit", params: []string{"replacements", "filePath"}},
			{name: "edit_notebook_file", as: "Edit", params: []string{"filePath"}},
			{name: "list_dir", as: "LS"},
			{name: "file_search", as: "Glob"},
			{name: "grep_search", as: "Grep", search: searcher{pattern: "query", foldsCase: true}, subjects: func(e *Event) ([]string, error) {
				return []string{searchRoot(".", e.Input.Text("includePattern"))}, nil
			}},
			{name: "semantic_search", as: "Grep", params: []string{}},
			{name: "fetch_webpage", as: "WebFetch", params: []string{"urls"}},
			{name: "send_to_terminal", as: runsOutside},
			{name: "create_and_run_task", as: runsOutside},
			{name: "run_task", as: runsOutside},
			{name: "runTests", as: runsOutside},
			{name: "run_notebook_cell", as: runsOutside},
			{name: "run_playwright_code", as: runsOutside},
			{name: "run_vscode_command", as: runsOutside},
			{name: "install_extension", as: runsOutside},
		}, copilotTools...),

		reply: copilotReply, promptReply: copilotReply,
		settlesCommands: true, asks: true, asksAsGiven: true, takesPath: true, detaches: true, typesLines: true, keepsShellDir: true,

		configDir: copilotHome,
		settingsPaths: func(config string, policy *profile.Policy, env profile.Environ) []string {
			return append(copilotSettings(config, policy, env), policy.Places.Home+"/.claude/settings.json")
		},
	}
}

var copilotHome = inHome(".copilot", "COPILOT_HOME")

// For an event with Claude Code's name, the CLI gives its tools Claude Code's names, and their own parameters.
var copilotTools = []tool{
	{name: "Bash", as: "Bash"},
	{name: "write_bash", as: runsOutside},
	{name: "Grep", as: "Grep", params: []string{"paths"}, subjects: copilotDirs, search: searcher{filter: "glob", takes: oneGlob}},
	{name: "Glob", as: "Glob", params: []string{"paths"}, subjects: copilotDirs},
	{name: "apply_patch", as: "Edit", params: []string{"input", "patch"}, patches: true},
}

// copilotDirs returns where a search may start. Older versions have "path", which newer ones ignore.
func copilotDirs(e *Event) ([]string, error) {
	if e.given() != nil {
		return e.given("path"), nil
	}
	return append(e.given("path"), "."), nil
}

func copilotEvent(event permit.Input, e *Event, env profile.Environ) error {
	e.Name, e.Session = cmp.Or(e.Name, event.Text("hookEventName")), cmp.Or(e.Session, event.Text("sessionId"))
	if event["cwd"] == nil {
		e.Dir = hookDir(e, env)
	}
	// The input of apply_patch is bare text, and that of any tool may be JSON in a string.
	if given := event.Text("tool_input"); given != "" && json.Unmarshal([]byte(given), &e.Input) != nil {
		e.Input = permit.With("input", given)
	}
	if e.Tool == "Edit" && (e.Input["input"] != nil || e.Input["patch"] != nil) {
		e.Tool = "apply_patch"
	}
	return nil
}

// copilotReply says everything twice: VS Code reads Claude Code's fields, and the CLI has not always.
func copilotReply(event string, o outcome) Reply {
	if o.isSilent() {
		return nil
	}
	return encode(struct {
		claudeOutput
		Decision profile.Verdict `json:"permissionDecision,omitempty"`
		Reason   string          `json:"permissionDecisionReason,omitempty"`
		Input    permit.Input    `json:"modifiedArgs,omitempty"`
		Context  string          `json:"additionalContext,omitempty"`
	}{claudeOutput{specific{event, o.verdict, o.reason, o.input, o.note}, o.message}, o.verdict, o.reason, o.input, o.note})
}

func copilotSettings(config string, policy *profile.Policy, _ profile.Environ) []string {
	paths := slices.Concat(matching("/etc/github-copilot", "policy.d/*.json"), []string{config + "/config.json", config + "/settings.json"},
		matching(config, "hooks/*.json"), matching(config, "installed-plugins/*/*/hooks.json"), matching(config, "installed-plugins/*/*/hooks/hooks.json"))
	for _, dir := range upwards(policy.Places) {
		paths = append(paths, matching(dir, ".github/hooks/*.json")...)
		for _, sub := range []string{"/.github/copilot", "/.claude"} {
			paths = append(paths, dir+sub+"/settings.json", dir+sub+"/settings.local.json")
		}
	}
	return paths
}
