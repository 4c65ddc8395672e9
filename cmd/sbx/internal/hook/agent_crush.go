package hook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/profile"
)

func init() { register("crush", crush) }

func crush() Agent {
	return Agent{
		title: "Crush", program: "crush", since: "0.63.0",
		toolEvent: "PreToolUse", storedPrompts: crushPrompts, mcpPrefix: "mcp_SERVER_",
		decode: func(event permit.Input, e *Event, _ profile.Environ) error {
			e.Name = cmp.Or(event.Text("event"), e.Name)
			return checkCrushNames(event["tool_input"])
		},
		tools: []tool{
			{name: "bash", as: "Bash", params: []string{"working_dir"}},
			{name: "view", as: "Read"},
			{name: "write", as: "Write"},
			{name: "edit", as: "Edit"},
			{name: "multiedit", as: "Edit"},
			{name: "grep", as: "Grep", search: searcher{
				filter: "include", takesOptions: true, walkSkips: crushSkips,
				ripgrepFlags: func(root string, _ profile.Places) []string { return ignoring(root, ".gitignore", ".crushignore") },
			}},
			{name: "glob", as: "Glob"},
			{name: "ls", as: "LS"},
			{name: "fetch", as: "WebFetch"},
			{name: "sourcegraph", as: "WebSearch"},
			// These start subagents, whose reads and fetches meet no hook.
			{name: "agent", as: runsOutside},
			{name: "agentic_fetch", as: runsOutside},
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
		settlesCommands: true, takesPath: true,
		failsOpen: "it runs a call whose hook is late, though sbx refuses before that",

		configDir: inHome(".config/crush", "CRUSH_GLOBAL_CONFIG"),
		userFile:  "crush.json", projectFile: "crush.json", ungrouped: true,
		settingsPaths: func(config string, policy *profile.Policy, env profile.Environ) []string {
			paths := []string{config + "/crush.json", config + "/crushrc", crushData(policy.Places, env) + "/crush.json"}
			for _, dir := range upwards(policy.Places) {
				paths = append(paths, dir+"/crush.json", dir+"/.crush.json", dir+"/.crush/crush.json", dir+"/crushrc", dir+"/.crushrc")
			}
			return paths
		},
		isHook: func(_, text string) bool {
			return regexp.MustCompile(`(?im)^[^#\n]*\bhook[\s\\]+add[\s\\]+["']?pre_?tool_?use`).MatchString(text)
		},
		prepare: func(_ Installation, _ *jsonfile.Document, h *handler) error {
			h.Type = ""
			return nil
		},
		notes: say("restart any Crush that is running", ""),
	}
}

// crushSkips is for its own search, which takes a glob for an expression that may match anywhere in a path.
func crushSkips(s *search, path string) bool {
	endings := endingsOf(s.glob)
	return strings.HasPrefix(filepath.Base(path), ".") ||
		endings != nil && !slices.ContainsFunc(endings, func(ending string) bool { return strings.Contains(strings.ToLower(path), ending) })
}

// checkCrushNames refuses a parameter that Crush could read in place of the one that sbx judges and rewrites.
// Crush passes on the model's own text, ignores letter case in it, and takes the last of two with one name.
func checkCrushNames(input json.RawMessage) error {
	value, _ := hujson.Parse(input) // without an object, the call is refused later
	params, _ := value.Value.(*hujson.Object)
	if params == nil {
		return nil
	}
	judged := []string{"command", "working_dir", "file_path", "path", "pattern", "include", "url"}
	seen := map[string]bool{}
	for _, param := range params.Members {
		name := jsonfile.Literal(&param.Name)
		if seen[name] || slices.ContainsFunc(judged, func(known string) bool { return known != name && strings.EqualFold(known, name) }) {
			return fmt.Errorf("the parameter %.80q must come once, and in lower case", name)
		}
		seen[name] = true
	}
	return nil
}
