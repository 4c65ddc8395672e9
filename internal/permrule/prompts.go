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

// AskingDir is the name of a directory of links. A rule covers it, so an edit by way of one is asked about whatever the file's name.
const AskingDir = "sbx-asks"

// Prompts returns those rules. They are meant for Claude Code alone: sbx has its own protection of these names, which can be lifted.
var Prompts = sync.OnceValue(func() (all []string) {
	var names []string
	for _, n := range rules.ProtectedNames {
		switch {
		case n.Reach&rules.ByApproval == 0 || n.Reach&rules.InSandbox == 0:
		case isOtherAgents(n) && n.Path == path.Ext(n.Path):
			// A later version may come to protect these. They can hold whole worktrees, so only the files at the top count.
			names = append(names, n.Path+"/*.*")
		default:
			names = append(names, n.Path)
		}
	}
	for _, part := range rules.GitParts {
		names = append(names, ".git/**/"+part) // a submodule's or a worktree's too
	}
	for _, name := range append(names, ".husky", AskingDir) { // core.hooksPath names the first
		all = append(all, promptPrefix+name+")")
	}
	return all
})

func isOtherAgents(n rules.ProtectedName) bool {
	return n.Reach&rules.AboveProject != 0 && n.Path != ".mcp.json" && !strings.HasPrefix(n.Path, rules.ClaudeDir+"/")
}

// DropsQuestion reports whether Claude Code protects the file at a clean, absolute path itself.
func DropsQuestion(file string) bool {
	file = strings.ReplaceAll(strings.ToLower(file), "/.claude/worktrees/", "/") + "/"
	return slices.ContainsFunc(rules.ProtectedNames, func(n rules.ProtectedName) bool {
		return n.Reach&rules.ByApproval != 0 && !isOtherAgents(n) && strings.Contains(file, "/"+n.Path+"/")
	})
}

// IsPrompt reports whether a rule is one of the [Prompts].
func IsPrompt(rule string) bool {
	return strings.HasPrefix(rule, promptPrefix) && slices.Contains(Prompts(), rule)
}

// HasPrompt reports whether one of the [Prompts] is among the ask rules, and covers the file at a clean, absolute path.
func HasPrompt(ask []string, file string) bool {
	return slices.ContainsFunc(ask, func(rule string) bool {
		rest := file + "/"
		for name := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(rule, promptPrefix), ")"), "/**/") {
			at := strings.Index(rest, "/"+name+"/")
			if at < 0 {
				return false
			}
			rest = rest[at+len(name)+1:]
		}
		return IsPrompt(rule)
	})
}
