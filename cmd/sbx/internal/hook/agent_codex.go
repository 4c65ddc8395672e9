package hook

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

func init() { register("codex", codex) }

func codex() Agent {
	return Agent{
		title: "Codex", program: "codex",
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit",
		tools: []tool{
			{name: "Bash", as: "Bash"},
			{name: "apply_patch", as: "Edit", params: []string{"command", "input"}, patches: true},
			{name: "view_image", as: "Read"},
			{name: "spawn_agent", as: "Agent"},
		},
		project: hookDir, // its "cwd" is the model's to choose for each call

		reply: func(event string, o outcome) Reply {
			if o.verdict == profile.Allow || o.verdict == "" && o.input != nil { // it takes an input only with this verdict
				o.verdict, o.reason = profile.Allow, ""
			}
			return claudeReply(event, o)
		},
		promptReply: claudeReply,
		shellLine:   codexLine, takesPath: true,

		configDir: inHome(".codex", "CODEX_HOME"),
		userFile:  "hooks.json", projectFile: ".codex/hooks.json",
		settingsPaths: func(config string, policy *profile.Policy, _ profile.Environ) []string {
			paths := []string{"/etc/codex/requirements.toml", "/etc/codex/managed_config.toml"}
			dirs := []string{"/etc/codex", config}
			for _, dir := range upwards(policy.Places) {
				dirs = append(dirs, dir+"/.codex")
			}
			for _, dir := range dirs {
				paths = append(paths, dir+"/hooks.json", dir+"/config.toml")
			}
			return paths
		},
		homes: []ownhome.Home{{
			Variable: "CODEX_HOME", Default: ".codex",
			Links: []string{"auth.json", "AGENTS.md", "AGENTS.override.md", "prompts", "skills", "rules", "agents", "hooks.json"},
			Copies: []ownhome.Copy{{Name: "config.toml", Seed: "# none", Set: []ownhome.Setting{
				{Key: "sandbox_mode", Value: "danger-full-access"}, // its own cannot start inside another
				{Key: "check_for_update_on_startup", Value: false}, {Key: "analytics.enabled", Value: false},
			}}},
		}},
		notes: func(_ Installation, file string, _ *profile.Policy) []profile.Notice {
			notes := []profile.Notice{{Text: "Codex runs a hook only once you trust it", Hint: "start codex, and trust it under /hooks"}}
			config, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "config.toml")) // without one the sandbox is on
			if !bytes.Contains(config, []byte("danger-full-access")) {
				notes = append(notes, clash("Codex's own sandbox is on by default", `once the hook is trusted, set sandbox_mode = "danger-full-access" in config.toml`))
			}
			return notes
		},
	}
}

func codexLine(run string, line *shell.Line, policy *profile.Policy, env profile.Environ) string {
	// Unwrapped, Codex would serve this line itself. A login shell may drop its program from $PATH.
	if onlyPatches(line) {
		if program, _ := policy.FindProgram(policy.SafePath(env), "apply_patch"); program != "" { // else the command says that it is missing
			run = `PATH="$PATH":` + text.Quote(filepath.Dir(program)) + " " + run
		}
	}
	// Its rules look only into plain lists.
	if names := mentions(line, true); len(names) > 0 {
		return "true || " + strings.Join(names, " || ") + "; " + run
	}
	return run
}

func onlyPatches(line *shell.Line) bool {
	n := len(line.Commands)
	return (n == 1 || n == 2 && line.Commands[0].Name() == "cd") && line.Commands[n-1].Name() == "apply_patch"
}
