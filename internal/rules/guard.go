package rules

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/text"
)

// No search could find every repository and protected name in a large tree, or
// those that do not exist yet. So a grant carries a Guard, which closes them by
// their names alone.

// A Guard says what stays closed at any depth beneath a grant, outside dependency folders.
type Guard uint8

// The guards. Each from GuardRepos on includes the one before.
const (
	GuardNothing Guard = iota
	// GuardNever is for sbx's own directories, to which no grant around them applies.
	GuardNever
	// GuardRepos closes the [GitParts] of repositories, and ".git" files.
	GuardRepos
	// GuardProjects closes the [ProtectedNames] that hold [AtAnyDepth].
	GuardProjects
)

// A Coverage says how much of what is protected beneath a grant has a rule of its own.
type Coverage uint8

// The coverages, from the most to the least.
const (
	CoversAll Coverage = iota
	// CoversUnguarded leaves out only what the grant's Guard closes.
	CoversUnguarded
	// CoversTop is that of a search that has stopped. It must be finished before anything is written.
	CoversTop
)

// Coverage returns the least that any grant has.
func (s *RuleSet) Coverage() (least Coverage) {
	for _, r := range s.rules {
		least = max(least, r.Coverage)
	}
	return least
}

// AwaitsSearch reports whether the rest of the search could close path. A link may lead into any real place that is writable.
func (s *RuleSet) AwaitsSearch(path string) bool {
	if !slices.ContainsFunc(s.outlined().guarded, func(r *FileRule) bool { return r.Coverage == CoversTop }) {
		return false
	}
	grant := s.granted(path)
	return grant != nil && grant.Guard != GuardNever && !grant.Layer
}

// guardAt returns the guard on the names in dir, and the grant that it comes from.
func (s *RuleSet) guardAt(dir string) (guard Guard, grant *FileRule) {
	for r, depth := range s.covering(dir) {
		if r.Guard == GuardNever {
			break
		}
		// A workspace is a project, whatever its parents are called.
		if r.Guard > guard && !inDependencyFolder(dir[depth:]) {
			guard, grant = r.Guard, r
		}
	}
	return guard, grant
}

func inDependencyFolder(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if IsDependencyFolder(name) {
			return true
		}
	}
	return false
}

func (r *FileRule) lifts(path string) bool {
	return slices.ContainsFunc(r.Lifted, func(p Pattern) bool { return p.Covers(path) })
}

// Lifted reports whether the user has taken sbx's own protection off path.
func (s *RuleSet) Lifted(path string) bool {
	for r := range s.covering(path) {
		if r.lifts(path) {
			return true
		}
	}
	return false
}

// protectedName returns the start of path that ends in a name which is protected at any depth, or "".
func (s *RuleSet) protectedName(path string) string {
	for start := 1; start < len(path); {
		first, _, _ := strings.Cut(path[start:], "/")
		for _, name := range NamesFrom(first, AtAnyDepth) {
			if !fspath.Within(path[start:], name) {
				continue
			}
			whole := path[:start+len(name)]
			if guard, grant := s.guardAt(fspath.Parent(whole)); guard == GuardProjects && !grant.lifts(path) {
				return whole
			}
		}
		start += len(first) + 1
	}
	return ""
}

// leadsToName reports whether dir is the first half of a protected name, as ".claude" is.
func (s *RuleSet) leadsToName(dir string) bool {
	if NamesFrom(filepath.Base(dir), AtAnyDepth) == nil {
		return false
	}
	guard, grant := s.guardAt(dir)
	return guard == GuardProjects && !grant.lifts(dir)
}

// GuardsRepo reports whether a git directory or ".git" file at path would have any protection.
func (s *RuleSet) GuardsRepo(path string) bool {
	guard, grant := s.guardAt(path)
	return guard >= GuardRepos && !grant.lifts(path)
}

// GitPart returns the start of path that ends in one of the [GitParts] of a git
// directory, or "". Any ".git" is one, and isGitDir is asked about other directories.
func GitPart(path string, isGitDir func(dir string) bool) string {
	for part := path; part != "/"; part = fspath.Parent(part) {
		name, dir := filepath.Base(part), fspath.Parent(part)
		if (name == "hooks" || part == path && slices.Contains(GitParts, name)) && (filepath.Base(dir) == ".git" || isGitDir(dir)) {
			return part
		}
	}
	return ""
}

// GuardedGitPart is [GitPart], if a Guard closes path on that account.
func (s *RuleSet) GuardedGitPart(path string, isGitDir func(dir string) bool) string {
	part := GitPart(path, isGitDir)
	if part == "" || !s.GuardsRepo(fspath.Parent(part)) || s.Lifted(strings.TrimSuffix(path, ".lock")) {
		return ""
	}
	return part
}

// isGitDirName reports whether a directory is a repository's by its name alone. People
// who work only in linked worktrees keep theirs in ".bare", beside a ".git" that names it.
func isGitDirName(dir string) bool {
	return strings.HasSuffix(dir, "/.git") || strings.HasSuffix(dir, "/.bare")
}

// GitDirAbove returns the nearest parent of path that is a repository's directory by its name, or "".
func GitDirAbove(path string) string {
	for dir := fspath.Parent(path); dir != "/"; dir = fspath.Parent(dir) {
		if isGitDirName(dir) {
			return dir
		}
	}
	return ""
}

// GitWritesThrough reports whether a link at path could make git, run outside,
// write to where it leads. Git follows one in place of a reflog or COMMIT_EDITMSG.
func (s *RuleSet) GitWritesThrough(path string) bool {
	dotGit := GitDirAbove(path)
	if dotGit == "" {
		return false
	}
	// Hooks have their own rule, and git-annex makes its links here.
	if fspath.Within(path, dotGit+"/hooks") || fspath.Within(path, dotGit+"/annex") {
		return false
	}
	// A workspace may lie in a git directory, as a linked worktree can.
	if guard, grant := s.guardAt(fspath.Parent(path)); guard == GuardProjects && len(grant.Base) > len(dotGit) {
		return false
	}
	return s.GuardsRepo(dotGit) && !s.Lifted(path)
}

// Guarded is the decision about a path that a Guard closes because of name.
func (s *RuleSet) Guarded(name string) Decision {
	shown := name
	if _, grant := s.guardAt(fspath.Parent(name)); grant != nil && grant.Guard == GuardProjects {
		shown, _ = filepath.Rel(grant.Base, name) // both are absolute
	}
	return Decision{Verdict: Deny, Rule: Builtin(ProtectedPath, shown), Hint: "lift it with --unprotect " + text.Quote(name)}
}
