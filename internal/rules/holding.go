package rules

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
)

// ClaudeDir holds protected names beside ordinary ones.
const ClaudeDir = ".claude"

var heldGitParts = []string{"hooks", "config", "config.worktree"}

// HeldRoot returns the file or directory whose private copy would take a change at path, or "" if none may.
// That is the protected name at or above path, or the whole of a [ClaudeDir], in which names come and go.
func (s *RuleSet) HeldRoot(path string) string {
	if part := s.GuardedGitPart(path, func(string) bool { return false }); part != "" && s.ProjectTop(part) != "" && s.Access(fspath.Parent(part)) == Writable {
		if !slices.Contains(heldGitParts, filepath.Base(part)) || !s.isOnlySbxs(path) || s.Layered(part) {
			return ""
		}
		return part
	}
	root := ""
	for at := path; at != "/" && s.Access(at) != Writable; at = fspath.Parent(at) {
		if root = at; !s.isOnlySbxs(at) {
			return ""
		}
	}
	if root == "" || s.Layered(root) || fspath.Within(path, root+"/worktrees") && filepath.Base(root) == ClaudeDir {
		return ""
	}
	name, dir := filepath.Base(root), fspath.Parent(root)
	switch guard, _ := s.guardAt(dir); {
	case strings.Contains(root+"/", "/.git/") && slices.Contains(GitParts, name):
		if !slices.Contains(heldGitParts, name) {
			return ""
		}
	case guard != GuardProjects, slices.Contains([]string{".git", "HEAD", "gitdir", "worktrees", "modules", "commondir"}, name):
		return ""
	case filepath.Base(dir) == ClaudeDir && len(s.granted(dir).Base) < len(dir):
		return dir
	}
	return root
}

// isOnlySbxs reports whether path is granted, and closed by nothing but sbx's own protection.
func (s *RuleSet) isOnlySbxs(path string) bool {
	for r := range s.covering(path) {
		if r.Effect == DenyWrite {
			return false
		}
	}
	return s.Granted(path) && s.Access(path) != Hidden
}

// Protects returns the rules by which sbx itself closes path.
func (s *RuleSet) Protects(path string) (found []*FileRule) {
	for r := range s.covering(path) {
		if r.Effect == Protect {
			found = append(found, r)
		}
	}
	return found
}

// ProjectTop returns the working directory that path is in, or "".
func (s *RuleSet) ProjectTop(path string) string {
	if guard, grant := s.guardAt(path); guard == GuardProjects {
		return grant.Base
	}
	return ""
}

// MovesWhole reports whether all that is protected beneath from would be so beneath to, and nothing else, because
// each rule there only repeats what a Guard does by name. isPlain says that no link is at a path, and isGitDir is as for [GitPart].
func (s *RuleSet) MovesWhole(from, to string, isPlain, isGitDir func(path string) bool) bool {
	rest := NewRuleSet()
	for _, r := range s.rules {
		repeats := r.Effect == Protect && r.Base != from && r.Base != to && (fspath.Within(r.Base, from) || fspath.Within(r.Base, to)) &&
			(s.protectedName(r.Base) != "" || filepath.Base(r.Base) == ".git" || GitPart(r.Base, isGitDir) != "") && isPlain(r.Base)
		if !repeats {
			rest.Add(r)
		}
	}
	return s.Access(from) == Writable && s.Access(to) == Writable && s.ProjectTop(from) != "" && !rest.RulesDiffer(from, to)
}
