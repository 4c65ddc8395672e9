package hook

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/jsonfile"
	"sbx/internal/rules"
	"sbx/profile"
)

// Claude is the name of Claude Code. Its hook only judges, and sbx is its shell: see [Shell].
const Claude = "claude"

func init() { register(Claude, claude) }

func claude() Agent {
	return Agent{
		title: "Claude Code", program: "claude",
		toolEvent: "PreToolUse", promptEvent: "UserPromptSubmit",
		tools:   []tool{{name: "Bash", as: "Bash"}, {name: "Grep", as: "Grep", search: searcher{filter: "glob", takes: manyGlobs}}},
		project: func(_ *Event, env profile.Environ) string { return env.Get("CLAUDE_PROJECT_DIR") },
		ownFiles: func(e *Event, _ profile.Environ, places profile.Places) []rules.Pattern {
			config := places.ClaudeConfig
			return slices.Concat(under(config, "plans", "*.md"), under(config, "projects", "*", "memory", "**", "*.md"),
				under(config, "agent-memory", "**", "*.md"), under(e.Scratchpad))
		},
		skills: claudeSkills, readsDefaultMode: true,

		reply: claudeReply, promptReply: claudeReply,
		takesPrefix: true, asks: true, letsOut: true, takesPath: true, checksEditsFirst: true, editsAlone: true, keepsShellDir: true,

		configDir: func(places profile.Places, _ profile.Environ) string { return places.ClaudeConfig },
		userFile:  "settings.json", projectFile: ".claude/settings.json", localFile: ".claude/settings.local.json",
		settingsPaths: func(_ string, policy *profile.Policy, _ profile.Environ) []string { return claudeSettings(policy) },
		moreHooks:     claudeOtherHooks,
		prepare: func(in Installation, doc *jsonfile.Document, h *handler) error {
			enabled := doc.Find("sandbox", "enabled")
			if jsonfile.Literal(enabled) == "true" || bytes.Contains(doc.Bytes(), []byte(restoreMark)) {
				h.Command += restoreMark
				if enabled != nil {
					enabled.Value = hujson.Bool(false)
				}
			}
			h.OnFailure = "block"
			return cmp.Or(in.setPrefix(doc), addPrompts(doc))
		},
		homes: []ownhome.Home{{
			Variable: "CLAUDE_CONFIG_DIR", Default: ".claude",
			Links: []string{
				".credentials.json", "CLAUDE.md", "rules", "skills", "agents", "commands", "hooks", "output-styles", "keybindings.json",
				"plugins/cache", "plugins/marketplaces", // the rest of "plugins" is state, which it writes
			},
			Copies: []ownhome.Copy{
				{Name: "settings.json", Set: []ownhome.Setting{{Key: "sandbox.enabled", Value: false}}},
				{Name: "plugins/installed_plugins.json"}, {Name: "plugins/known_marketplaces.json"},
				{Name: ".claude.json", Seed: `{"hasCompletedOnboarding": true}`}, // or it would ask for a new sign-in
			},
			Env: []string{"CLAUDE_CODE_TMPDIR=$TMPDIR", "DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1"},
		}},
		notes: func(_ Installation, file string, policy *profile.Policy) []profile.Notice {
			notes := []profile.Notice{{Text: "restart any Claude Code that is running"}}
			for _, e := range policy.Entries {
				if e.Setting == "enabled" && e.File != file && claudeReads(policy, e.File) && isOn(e.File, "sandbox", "enabled") {
					notes = append(notes, clash(e.Origin.String()+" turns Claude Code's own sandbox on", `set "enabled" to false there; sbx enforces the rest of "sandbox" either way`))
				}
			}
			return notes
		},
	}
}

// claudeSkills returns the texts of all skills and commands, since a call's name for one need not be its file's.
func claudeSkills(places profile.Places) (files []string) {
	dirs := append(matching(places.ClaudeConfig, "plugins/cache/*/*/*"), places.ClaudeConfig)
	for _, dir := range upwards(places) {
		dirs = append(dirs, filepath.Join(dir, rules.ClaudeDir))
	}
	for _, dir := range dirs {
		files = slices.Concat(files, matching(dir, "skills/*/SKILL.md"), matching(dir, "commands/*.md"), matching(dir, "commands/*/*.md"))
	}
	return files
}

// claudeReads reports whether one of sbx's settings files is Claude Code's too.
func claudeReads(policy *profile.Policy, path string) bool {
	return filepath.Base(path) != profile.ProjectFile && filepath.Dir(path) != policy.Places.Config
}

func claudeSettings(policy *profile.Policy) []string {
	return slices.DeleteFunc(slices.Clone(policy.Files.SettingsFiles), func(path string) bool { return !claudeReads(policy, path) })
}

// setPrefix makes sbx the program that Claude Code gives its commands to.
func (in Installation) setPrefix(doc *jsonfile.Document) error {
	if strings.Contains(in.Program, " -") {
		return &profile.Error{Err: fmt.Errorf(`the " -" in %s would be the start of a flag to Claude Code`, in.Program), Hint: "move sbx to another directory"}
	}
	for _, other := range []string{jsonfile.Literal(doc.Find("env", PrefixVariable)), in.Env.Get(PrefixVariable)} {
		if other != "" && !isSbx(other, in.Program) {
			return &profile.Error{Err: fmt.Errorf("%s is already %q, and there can be only one", PrefixVariable, other), Hint: "remove it first: sbx needs it to put commands in the sandbox"}
		}
	}
	return doc.SetIn("env", PrefixVariable, hujson.String(in.Program))
}
