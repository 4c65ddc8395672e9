package held

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// A role is what a protected file does outside, as far as its name tells.
type role uint8

// Each role is held more readily than the one before.
const (
	// content runs, or is obeyed, and restrains nothing.
	content role = iota
	// check may restrain, as git's hooks do, so it is not removed unasked.
	check
	// guard is an agent's hook or plug-in, of which even an older version may allow more.
	guard
	// knownSettings are sbx's and Claude Code's, whose keys sbx can compare.
	knownSettings
	otherSettings
)

// roleOf goes by the last protected name in path.
func roleOf(path string) role {
	parts := strings.Split(path, "/")
	for i := len(parts) - 1; i >= 0 && parts[i] != ".git" && parts[i] != "worktrees"; i-- {
		has := func(reach rules.Reach) bool {
			return slices.ContainsFunc(rules.NamesFrom(parts[i], reach), func(name string) bool { return fspath.Within(strings.Join(parts[i:], "/"), name) })
		}
		if has(rules.AboveProject) {
			return agentRole(parts[i:])
		} else if has(rules.InProject) && parts[i] != ".gitconfig" {
			return content
		}
	}
	return check
}

func agentRole(parts []string) role {
	name := parts[len(parts)-1]
	switch {
	case name == ".sbx.json", len(parts) == 2 && parts[0] == rules.ClaudeDir && strings.HasPrefix(name, "settings."):
		return knownSettings
	case strings.TrimPrefix(name, ".") == "mcp.json", slices.Contains([]string{".md", ".mdc"}, filepath.Ext(name)):
		return content
	case len(parts) > 2 && slices.Contains([]string{"skills", "commands", "workflows"}, parts[1]):
		return content
	case slices.Contains([]string{".json", ".jsonc", ".toml", ".yaml", ".yml", ".rules", ".env"}, filepath.Ext(name)):
		return otherSettings
	}
	return guard
}

// IsOnlyContent reports whether the file at path restrains nothing, so that its removal needs nobody's yes.
func IsOnlyContent(path string) bool { return roleOf(path) == content }

// loosens reports whether a change could allow sbx's commands, or an agent, more than before.
func (r role) loosens(c Change) bool {
	switch r {
	case content:
		return false
	case check:
		return c.New.Kind == Absent
	case guard:
		return c.Old.Kind != Absent
	case knownSettings:
		old, ok1 := parseSettings(c.Old)
		now, ok2 := parseSettings(c.New)
		return !ok1 || !ok2 || !tightens("", old, now)
	}
	return true
}

// parseSettings takes only strict JSON, on whose meaning every reader agrees.
func parseSettings(f File) (settings map[string]any, ok bool) {
	ok = f.Kind == Absent || f.Kind != Link && json.Unmarshal(f.Data, &settings) == nil
	return settings, ok
}

// The keys, by their whole paths, whose change need not loosen anything. That of any other might.
var (
	neutralKeys = []string{".$schema", ".model", ".outputStyle", ".includeCoAuthoredBy", ".attribution", ".language"}
	denyLists   = []string{".permissions.deny", ".permissions.ask", ".filesystem.denyRead", ".filesystem.denyWrite", ".network.deniedDomains"}
	allowLists  = []string{
		".permissions.allow", ".permissions.additionalDirectories", ".filesystem.allowRead", ".filesystem.allowWrite",
		".network.allowedDomains", ".network.allowUnixSockets", ".excludedCommands",
	}
	sections = []string{"", ".sandbox", ".permissions", ".filesystem", ".network"}
)

func tightens(key string, old, now any) bool {
	if key != ".sandbox" {
		key = strings.TrimPrefix(key, ".sandbox")
	}
	switch {
	case reflect.DeepEqual(old, now), slices.Contains(neutralKeys, key):
		return true
	case slices.Contains(denyLists, key):
		return isSubset(old, now)
	case slices.Contains(allowLists, key):
		return isSubset(now, old)
	}
	a, ok1 := old.(map[string]any)
	b, ok2 := now.(map[string]any)
	if !slices.Contains(sections, key) || !ok1 && old != nil || !ok2 && now != nil {
		return false
	}
	return !slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)), func(name string) bool {
		return strings.Contains(name, ".") || !tightens(key+"."+name, a[name], b[name])
	})
}

// isSubset is false where an entry is negated, since the order counts then.
func isSubset(part, whole any) bool {
	a, ok1 := part.([]any)
	b, ok2 := whole.([]any)
	isOdd := func(entry any) bool { text, ok := entry.(string); return !ok || strings.Contains(text, "!") }
	return (ok1 || part == nil) && (ok2 || whole == nil) && !slices.ContainsFunc(slices.Concat(a, b), isOdd) &&
		!slices.ContainsFunc(a, func(entry any) bool { return !slices.Contains(b, entry) })
}
