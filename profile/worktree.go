package profile

import (
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
)

// otherWorktree is the Key of the rule that opens the worktree which an agent has moved into.
const otherWorktree = "another worktree of the workspace's repository"

// OtherWorktree returns the top of the worktree that Dir is in, if that is another of the workspace's repository, or "".
// No command can pass a directory off as one: [git.Find] wants the repository to point back at it.
func (p Places) OtherWorktree() string {
	if p.Dir == "" || fspath.Within(p.Dir, p.Workspace) {
		return ""
	}
	own, _ := git.Find(p.Workspace)
	other, _ := git.Find(p.Dir)
	if own.CommonDir == "" || other.CommonDir != own.CommonDir || other.Root == own.Root || p.tooBroad(other.Root) || p.tooBroad(p.Workspace) {
		return ""
	}
	return other.Root
}

// followAgent makes a working directory of the worktree that an agent has moved into, or of the
// same part of it as the workspace is of its own. The denies that hold in the one hold in the other.
func (p *Policy) followAgent() {
	other := p.Places.OtherWorktree()
	if other == "" || p.Files.ReadOnlyWorkspace {
		return
	}
	own, _ := git.Find(p.Places.Workspace)
	moved := func(path string) string { return filepath.Join(other, path[len(own.Root):]) }
	dir := moved(p.Places.Workspace)
	if fspath.RealPath(dir) != dir || !fspath.Exists(dir) { // its branch may have a link there
		return
	}
	p.Files.WorkingDirs = append(p.Files.WorkingDirs, rules.Literal(rules.Builtin(otherWorktree, ""), dir))
	for _, denies := range []*[]rules.PathRule{&p.Files.DenyRead, &p.Files.DenyWrite} {
		for _, r := range slices.Clone(*denies) {
			if fspath.Within(r.Base, own.Root) && !fspath.Within(r.Base, other) {
				r.Base = moved(r.Base)
				*denies = append(*denies, r)
			}
		}
	}
}

// ForAgent returns [Options.ForAgent].
func (p *Policy) ForAgent() bool { return p.Network.forAgent }

// MovedTo returns the directory that [Options.ForAgent] has opened in another worktree, or "".
func (p *Policy) MovedTo() string {
	if i := slices.IndexFunc(p.Files.WorkingDirs, func(r rules.PathRule) bool { return r.Key == otherWorktree }); i >= 0 {
		return p.Files.WorkingDirs[i].Base
	}
	return ""
}
