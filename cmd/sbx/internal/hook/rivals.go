package hook

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sbx/internal/text"
	"sbx/profile"
)

// A rival is another hook, whose rewrite of a command the agent could keep in place of sbx's.
type rival struct{ file, command string }

// rivals returns those that run before a call of tool.
func (h *Hook) rivals(files []settingsFile, tool string) (found []rival) {
	var seen []string
	for _, f := range files {
		for _, e := range f.on(h.Agent.toolEvent) {
			key := e.Name + ":" + e.Command // Gemini CLI runs only the first of each
			if !e.matches(h.Agent.tool(tool)) || h.Agent.lastHookWins && slices.Contains(seen, key) {
				continue
			}
			seen = append(seen, key)
			command := e.name()
			switch agent, _ := ownHook(command, h.Self); {
			case agent == h.Agent.Name && h.Agent.lastHookWins:
				found = nil
			case agent == "" && command != "" && !e.Async && e.Type != "prompt" && e.Type != "agent" && !slices.Contains(h.Beside, command):
				found = append(found, rival{f.path, command})
			}
		}
	}
	return found
}

// matches errs towards yes: a matcher is a list of names, or a regular expression in the agent's own dialect.
func (e entry) matches(t tool) bool {
	pattern, err := regexp.Compile(strings.TrimSpace(e.Matcher))
	return err != nil || slices.ContainsFunc([]string{t.name, t.as}, func(name string) bool {
		return pattern.MatchString(name) || strings.Contains(e.Matcher, name)
	})
}

// allHooks returns the agent's settings, and whatever else may give it a hook.
func (h *Hook) allHooks(policy *profile.Policy) ([]settingsFile, error) {
	files, err := h.Agent.settings(policy, h.Env)
	for _, name := range append([]string{h.Agent.Name}, h.Agent.borrows...) {
		if more := named(name).moreHooks; more != nil {
			files = append(files, more(policy.Places, h.Env)...)
		}
	}
	return files, err
}

// keepsRewrite reports whether no other hook could undo a change to a call's input.
func (h *Hook) keepsRewrite(e *Event, policy *profile.Policy) bool {
	files, err := h.allHooks(policy)
	return err == nil && len(h.rivals(files, e.Tool)) == 0
}

// dropsRewrite reports whether an outcome has an input that the agent itself would ignore.
func (h *Hook) dropsRewrite(o outcome) bool {
	return o.input != nil && (h.Agent.blocksOnly || h.Agent.asksAsGiven && o.verdict == profile.Ask)
}

// checkRewrite fails unless the agent is sure to run sbx's rewrite of a command.
func (h *Hook) checkRewrite(places profile.Places, files []settingsFile, tool string) error {
	if h.Agent.takesPrefix { // an installation by the first release has none, and rests on the rewrite
		if err := h.checkPrefix(files); err != nil {
			return err
		}
	}
	if h.Agent.moreHooks != nil {
		files = slices.Concat(files, h.Agent.moreHooks(places, h.Env))
	}
	rivals := h.rivals(files, tool)
	if len(rivals) == 0 {
		return nil
	}
	install := "sbx hook install " + h.Agent.Installer().Name
	beside := slices.Clone(h.Beside)
	for _, r := range rivals {
		beside = append(beside, r.command)
	}
	fix := "remove that hook or, if it never changes a command, run `" + install + besideFlags(beside) + "`"
	switch {
	case h.Agent.takesPrefix:
		fix = "run `" + install + "` again, and restart " + h.Agent.title + ": then both hooks work"
	case h.Agent.lastHookWins:
		fix = "put sbx's hook last with `" + install + "` (for a project's hook, with --scope project); or " + fix
	}
	return &profile.Error{Err: fmt.Errorf("the hook %q in %s could undo the rewrite that puts a command in the sandbox", rivals[0].command, rivals[0].file), Hint: fix}
}

func besideFlags(commands []string) (flags string) {
	for _, command := range commands {
		flags += " --beside " + text.Quote(command)
	}
	return flags
}

// pluginPaths returns the files that may hold the hooks of a plugin, in each of its versions.
func (a *Agent) pluginPaths(config, plugin string) (paths []string) {
	name, marketplace, _ := strings.Cut(plugin, "@")
	dir := filepath.Join(config, "plugins", "cache", marketplace, name)
	versions, _ := os.ReadDir(dir) // it is not installed
	for _, version := range versions {
		root := filepath.Join(dir, version.Name())
		manifest := filepath.Join(root, "."+a.Name+"-plugin", "plugin.json")
		paths = append(paths, filepath.Join(root, "hooks", "hooks.json"), manifest)
		// The manifest holds hooks itself, or names one file or several.
		var m struct{ Hooks json.RawMessage }
		named := []string{""}
		if readJSON(manifest, &m) == nil && (json.Unmarshal(m.Hooks, &named[0]) == nil || json.Unmarshal(m.Hooks, &named) == nil) {
			for _, file := range named {
				paths = append(paths, filepath.Join(root, file))
			}
		}
	}
	return paths
}
