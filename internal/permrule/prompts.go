package permrule

import (
	"path"
	"slices"
	"strings"
	"sync"

	"sbx/internal/rules"
)

// In its bypassPermissions and auto modes, Claude Code drops a hook's question about a file that it protects itself,
// and makes the edit or has a model decide. It does honour an ask rule, so installing the hook adds one for each protected name.

const promptPrefix = "Edit(//**/"

// Prompts returns those rules. They are meant for Claude Code alone: sbx has its own protection of these names, which can be lifted.
var Prompts = sync.OnceValue(func() (all []string) {
	for _, name := range append(rules.Names(rules.AtAnyDepth), ".git/hooks", ".git/config") {
		// An agent's own directory may hold whole worktrees, so only the files at its top count.
		if name == path.Ext(name) && slices.Contains(rules.NamesFrom(name, rules.AboveProject), name) {
			name += "/*.*"
		}
		all = append(all, promptPrefix+name+")")
	}
	return all
})

// IsPrompt reports whether a rule is one of the [Prompts].
func IsPrompt(rule string) bool {
	return strings.HasPrefix(rule, promptPrefix) && slices.Contains(Prompts(), rule)
}

// HasPrompt reports whether one of the [Prompts] is among the ask rules, and covers the file at a clean, absolute path.
func HasPrompt(ask []string, file string) bool {
	return slices.ContainsFunc(ask, func(rule string) bool {
		name := strings.TrimSuffix(strings.TrimPrefix(rule, promptPrefix), ")")
		if dir, onlyTop := strings.CutSuffix(name, "/*.*"); onlyTop {
			return IsPrompt(rule) && path.Base(path.Dir(file)) == dir && strings.Contains(path.Base(file), ".")
		}
		return IsPrompt(rule) && strings.Contains(file+"/", "/"+name+"/")
	})
}
