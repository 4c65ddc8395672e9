package launch

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/profile"
)

// gitDied is the status with which git gives up.
const gitDied = 128

// explainGit says why git may have failed: it stops at a hidden file that it
// would add, and its own message does not mention the sandbox.
func explainGit(policy *profile.Policy, args []string, status syscall.WaitStatus) (notice profile.Notice, ok bool) {
	words := strings.Fields(strings.Join(args, " "))
	adds := slices.Contains(words, "git") && (slices.Contains(words, "add") || slices.Contains(words, "stash"))
	if status.ExitStatus() != gitDied && !adds {
		return notice, false
	}
	workspace := policy.Places.Workspace
	var ignored []string
	for _, list := range []string{".gitignore", ".git/info/exclude"} {
		data, _ := git.ReadFile(filepath.Join(workspace, list)) // either may be absent
		ignored = append(ignored, strings.Fields(string(data))...)
	}
	for _, p := range policy.Files.Points {
		if p.Access != rules.Hidden || p.Kind != fspath.File || p.Masked || p.Outer != rules.Writable || !fspath.Within(p.Path, workspace) {
			continue
		}
		name := p.Path[len(workspace)+1:]
		if !slices.ContainsFunc(ignored, func(pattern string) bool { return ignores(pattern, name) }) {
			return profile.Notice{
				Text: fmt.Sprintf("%s is hidden (%v), so git cannot add it", name, policy.CheckRead(p.Path).Rule),
				Hint: "list it in .gitignore; if git tracks it, run `git update-index --skip-worktree` on it",
			}, true
		}
	}
	return notice, false
}

// ignores knows only the commonest patterns. A miss costs one needless line.
func ignores(pattern, name string) bool {
	pattern = strings.Trim(strings.TrimPrefix(pattern, "**/"), "/")
	return slices.ContainsFunc(append(strings.Split(name, "/"), name), func(part string) bool { return rules.MatchPath(pattern, part) })
}
