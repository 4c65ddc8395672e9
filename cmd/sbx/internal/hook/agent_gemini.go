package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/profile"
)

func init() { register("gemini", gemini) }

func gemini() Agent {
	return Agent{
		title: "Gemini CLI", program: "gemini",
		toolEvent: "BeforeTool", promptEvent: "BeforeAgent",
		tools: []tool{
			{name: "run_shell_command", as: "Bash", params: []string{"dir_path"}},
			{name: "read_file", as: "Read"},
			{name: "write_file", as: "Write"},
			{name: "replace", as: "Edit"},
			{name: "read_many_files", as: "Grep", subjects: includedDirs},
			{name: "grep_search", as: "Grep", subjects: geminiDirs, search: geminiSearch()},
			{name: "search_file_content", as: "Grep", subjects: geminiDirs, search: searcher{takesOptions: true, foldsCase: true}},
			{name: "glob", as: "Glob", subjects: geminiDirs},
			{name: "list_directory", as: "LS", subjects: geminiDirs},
			{name: "web_fetch", as: "WebFetch", params: []string{"url", "prompt"}, subjects: urlsInText},
			{name: "google_web_search", as: "WebSearch"},
			{name: "invoke_agent", as: "Agent"},
		},
		project:  func(e *Event, env profile.Environ) string { return cmp.Or(env.Get("GEMINI_PROJECT_DIR"), e.Dir) }, // no command moves either
		meanings: geminiPaths,
		ownFiles: func(_ *Event, env profile.Environ, _ profile.Places) []rules.Pattern {
			return under(env.Get("GEMINI_PLANS_DIR"), "*.md")
		},

		reply: geminiReply, promptReply: claudeReply,
		settlesCommands: true, lastHookWins: true,

		configDir: func(places profile.Places, env profile.Environ) string {
			return filepath.Join(cmp.Or(env.Get("GEMINI_CLI_HOME"), places.Home), ".gemini")
		},
		userFile: "settings.json", projectFile: ".gemini/settings.json",
		settingsPaths: geminiSettings,
		prepare: func(in Installation, _ *jsonfile.Document, h *handler) error {
			if in.Scope != profile.ScopeUser {
				h.Name = "sbx-" + string(in.Scope)
			}
			h.Timeout = agentTimeout.Milliseconds()
			return nil
		},
		homes: []ownhome.Home{{
			Variable: "GEMINI_CLI_HOME", Sub: ".gemini",
			Links: []string{"GEMINI.md", "commands", "skills", "agents", "policies", "extensions", ".env", "../.agents"},
			Copies: []ownhome.Copy{
				{Name: "settings.json", Seed: "{}", Set: []ownhome.Setting{{Key: "privacy.usageStatisticsEnabled", Value: false}, {Key: "general.enableAutoUpdate", Value: false}}},
				{Name: "trustedFolders.json"}, {Name: "google_accounts.json"}, {Name: "oauth_creds.json"},
			},
			Env: []string{"GEMINI_SANDBOX=false"},
		}},
		notes: func(in Installation, own string, _ *profile.Policy) []profile.Notice {
			for _, file := range []string{own, filepath.Join(in.Places.Home, ".gemini", "settings.json"), filepath.Join(in.Places.Workspace, ".gemini", "settings.json")} {
				if isOn(file, "tools", "sandbox") || isOn(file, "security", "toolSandboxing") {
					return []profile.Notice{clash(file+" turns Gemini CLI's own sandbox on", "once /hooks lists sbx, set tools.sandbox and security.toolSandboxing to false")}
				}
			}
			return nil
		},
	}
}

func geminiReply(event string, o outcome) Reply {
	type rewrite struct {
		Event string       `json:"hookEventName"`
		Input permit.Input `json:"tool_input,omitempty"`
	}
	type output struct {
		Specific *rewrite        `json:"hookSpecificOutput,omitempty"`
		Decision profile.Verdict `json:"decision,omitempty"`
		Reason   string          `json:"reason,omitempty"`
	}
	switch {
	case o.isSilent():
		return nil
	case o.verdict == profile.Deny:
		return encode(output{Decision: o.verdict, Reason: o.reason})
	}
	return encode(output{Specific: &rewrite{event, o.input}})
}

// With no ripgrep among the system's programs, it tries git grep and then grep, to which no glob can be given that leaves files out.
func geminiSearch() searcher {
	return searcher{
		filter: "include_pattern", oldFilter: "include", takes: oneGlob, takesOptions: true, foldsCase: true,
		needsRipgrep: func(rg string, settings settingsFile) bool {
			system := []string{"/usr/bin", "/bin", "/usr/local/bin", "/usr/local/Cellar", "/opt/homebrew/bin", "/opt/homebrew/Cellar"}
			return settings.allowsRipgrep() && slices.ContainsFunc(system, func(dir string) bool { return fspath.Within(fspath.RealPath(rg), dir) })
		},
	}
}

func geminiSettings(config string, policy *profile.Policy, env profile.Environ) []string {
	admin := cmp.Or(env.Get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), systemDir("gemini-cli", "GeminiCli")+"/settings.json")
	paths := []string{
		cmp.Or(env.Get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), filepath.Dir(admin)+"/system-defaults.json"),
		config + "/settings.json", policy.Places.Workspace + "/.gemini/settings.json", admin,
	}
	extensions, _ := os.ReadDir(config + "/extensions") // there may be none
	for _, e := range extensions {
		dir := config + "/extensions/" + e.Name()
		var install struct{ Type, Source string }
		if readJSON(dir+"/.gemini-extension-install.json", &install) == nil && install.Type == "link" {
			dir = install.Source
		}
		paths = append(paths, dir+"/hooks/hooks.json")
	}
	return paths
}

// geminiDirs returns where a search or a listing may start. Some versions know "path", and others ignore it.
func geminiDirs(e *Event) ([]string, error) {
	return append(e.given("path"), cmp.Or(e.Input.Text("dir_path"), ".")), nil
}

func includedDirs(e *Event) (dirs []string, err error) {
	if err := json.Unmarshal(e.Input["include"], &dirs); err != nil || len(dirs) == 0 {
		return nil, fmt.Errorf(`%s needs "include", as a list of strings`, e.Tool)
	}
	for i, pattern := range dirs {
		dirs[i] = searchRoot(".", pattern)
	}
	return dirs, nil
}

// geminiPaths returns what Gemini CLI may take a path for. It drops a leading
// "@", gives "~" no meaning, and decodes %XX, again after following links.
func geminiPaths(e *Event, given string) ([]string, error) {
	const most = 16
	var paths []string
	add := func(path string) {
		if !filepath.IsAbs(path) {
			path = e.Dir + "/" + path
		}
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	add(given)
	if rest, ok := strings.CutPrefix(given, "@"); ok {
		add(strings.TrimLeft(rest, `/\`))
	}
	for i := 0; i < len(paths); i++ {
		if i == most {
			return nil, errors.New("the path is percent-encoded too many times")
		}
		clean := filepath.Clean(paths[i])
		for _, path := range []string{clean, fspath.RealPath(clean)} {
			if decoded, err := url.PathUnescape(path); err == nil && decoded != path {
				add(decoded)
			}
		}
	}
	exists := func(path string) bool { _, err := os.Stat(filepath.Clean(path)); return err == nil }
	// It would edit a file of that name in any directory.
	if e.Tool == "replace" && e.Input.Text("old_string") != "" && !filepath.IsAbs(given) && !slices.ContainsFunc(paths, exists) {
		return nil, fmt.Errorf("there is no %s: give the file's absolute path", paths[0])
	}
	return paths, nil
}
