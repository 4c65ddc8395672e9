package gate

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
)

// The gate gives the answers of [profile.Policy.CheckWrite], and opens three
// things more: the files of a repository that the command has made, which are
// disarmed when it ends; harmless edits of git's configuration; and the removal
// of a nested repository.

// mayWrite reports whether the command may make, change or move a file of this kind at e.
func (r *request) mayWrite(e entry, kind fspath.Kind) bool {
	if r.Rules.Access(e.path) != rules.Writable && (!r.Rules.Removable(e.path) || !r.isRemade(e)) {
		return false
	}
	if _, isLock := r.listedConfig(e.path); isLock || kind == fspath.Link && r.Rules.LeadsThrough(e.path) {
		return false
	}
	if part := r.Rules.GuardedGitPart(e.path, e.isGitDir); part != "" {
		return r.notes.has(e.above(fspath.Parent(part)), "")
	}
	return kind == fspath.Dir || !r.isUsersDotGit(e)
}

// mayRemove reports whether the command may remove e.
func (r *request) mayRemove(e entry) bool {
	_, isLock := r.listedConfig(e.path)
	return !isLock && r.Rules.Removable(e.path)
}

// isUsersDotGit reports whether e is a guarded ".git" that exists, and that the command has not made.
func (r *request) isUsersDotGit(e entry) bool {
	if filepath.Base(e.path) != ".git" || !r.Rules.GuardsRepo(e.path) {
		return false
	}
	st, err := e.stat()
	if kindOf(st) == fspath.Dir {
		return !r.notes.has(idOf(st), "")
	}
	return err == nil && !r.notes.has(e.id, ".git")
}

// isRemade reports whether e is part of a repository or worktree that the
// command makes in place of one that it has removed, and that still has rules.
func (r *request) isRemade(e entry) bool {
	if filepath.Base(e.path) == ".git" {
		return !r.isUsersDotGit(e)
	}
	for dir := fspath.Parent(e.path); dir != "/"; dir = fspath.Parent(dir) {
		if startsRepo(dir) && r.notes.made(e.above(dir)) {
			return true
		}
	}
	return false
}

// startsRepo reports whether a directory at path is a repository's, or a linked worktree's, from the moment it is made.
func startsRepo(path string) bool {
	return filepath.Base(path) == ".git" || strings.HasSuffix(fspath.Parent(path), "/.git/worktrees")
}

// wayUp leads from e's directory to dir, which is one of e's parents. A path from the root could be bent by a rename.
func (e entry) wayUp(dir string) string {
	return "./" + strings.Repeat("../", strings.Count(e.path[len(dir)+1:], "/"))
}

// above identifies one of e's parents. The zero value is no directory's.
func (e entry) above(dir string) fileID {
	var st unix.Stat_t
	if unix.Fstatat(e.dir, e.wayUp(dir), &st, 0) != nil {
		return fileID{}
	}
	return idOf(st)
}

// isGitDir is for one of e's parents.
func (e entry) isGitDir(dir string) bool {
	return git.Resembles(func(name string) bool { return entry{dir: e.dir, name: e.wayUp(dir) + name}.exists() })
}

func kindOf(st unix.Stat_t) fspath.Kind {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return fspath.Dir
	case unix.S_IFLNK:
		return fspath.Link
	}
	return fspath.File
}

// refuseEntry answers a change that mayWrite has refused.
func (r *request) refuseEntry(e entry, kind fspath.Kind) answer {
	if kind == fspath.Link && r.Rules.LeadsThrough(e.path) {
		return r.refuseLink(e.path)
	}
	return r.refuse(e.path)
}

func (r *request) refuseLink(path string) answer {
	if r.Rules.GitWritesThrough(path) {
		return r.refuseFor(path, "git would write through a link here, outside the sandbox")
	}
	return r.refuseFor(path, leadsToProtected)
}
