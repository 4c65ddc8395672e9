// Package repos is the gate's judge of git repositories.
//
// It closes what profile.Policy.CheckWrite does, and opens two things: the files
// of a repository that the command has made, which it notes, to be disarmed when
// that ends; and harmless edits of git's configuration.
package repos

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/linux/gate"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A Judge implements [gate.Judge].
type Judge struct {
	Rules *rules.RuleSet
	// Watch is set if what the command makes is to be noted.
	Watch bool
	// Mounted are the configurations that have a mount of their own.
	Mounted []string
	// SafeRemote judges a local path that an edit gives as a remote.
	SafeRemote func(checkout, path string) bool
	// Touching is told at once of the path of each note, in case init is killed.
	Touching func(path string)
	// Runs is [gate.Config.Shared], which is a directory in sbx's state.
	Runs int
	// Mark is a [gate.NewMarker].
	Mark func(dir nofollow.FileID) bool
	// CommandOf is [gate.Config.CommandOf].
	CommandOf func(thread int) uint64

	notes notes
	// relinkable has the "gitdir" file of each linked worktree that a command has moved.
	relinkable sync.Map
	// probe is the last refused change of a configuration's mode.
	probe atomic.Pointer[probe]
}

func isGitDir(dir gate.Entry) bool {
	return git.Resembles(func(name string) bool { return dir.In(name).Exists() })
}

// isGitDirAbove returns [isGitDir] for the paths of e's parents.
func isGitDirAbove(e gate.Entry) func(string) bool {
	return func(dir string) bool { return isGitDir(e.Above(dir)) }
}

// startsRepo reports whether a directory at path is a repository's, or a linked worktree's, from the moment it is made.
func startsRepo(path string) bool {
	return filepath.Base(path) == ".git" || strings.HasSuffix(fspath.Parent(path), "/.git/worktrees")
}

// Opens what is part of a repository or worktree that the command makes in place of one that it has removed.
func (j *Judge) Opens(e gate.Entry) bool {
	if filepath.Base(e.Path()) == ".git" {
		return !j.pinsDotGit(e)
	} else if _, moved := j.relinkable.Load(e.Path()); moved {
		return true
	}
	for dir := fspath.Parent(e.Path()); dir != "/"; dir = fspath.Parent(dir) {
		if startsRepo(dir) && j.notes.made(e.Above(dir).ID()) {
			return true
		}
	}
	return false
}

// Replaces lets a whole ".git" take the place of one that has been removed. It stays closed, or is swept, as before.
func (*Judge) Replaces(moved string) bool { return strings.Contains(moved+"/", "/.git/") }

// Closes the files by which a repository of the user's runs programs.
func (j *Judge) Closes(e gate.Entry, kind fspath.Kind) bool {
	if j.locksMounted(e.Path()) {
		return true
	}
	if part := j.Rules.GuardedGitPart(e.Path(), isGitDirAbove(e)); part != "" {
		return !j.notes.has(e.Above(fspath.Parent(part)).ID(), "")
	}
	return kind != fspath.Dir && j.pinsDotGit(e)
}

// Pins implements [gate.Judge].
func (j *Judge) Pins(e gate.Entry) bool { return j.pinsDotGit(e) }

// pinsDotGit reports whether e is a guarded ".git" that exists, and that the command has not made.
func (j *Judge) pinsDotGit(e gate.Entry) bool {
	if filepath.Base(e.Path()) != ".git" || !j.Rules.GuardsRepo(e.Path()) {
		return false
	}
	st, err := e.Stat()
	if gate.KindOf(st) == fspath.Dir {
		return !j.notes.has(nofollow.IDOf(st), "")
	}
	return err == nil && !j.notes.has(e.DirID(), ".git")
}

// ObjectsToLink passes the one by which "git init" sees whether links work. It can only lead to a harmless name beside it.
func (j *Judge) ObjectsToLink(path, target string) string {
	if !j.Rules.GitWritesThrough(path) {
		return gate.LeadsToProtected
	} else if target == "testing" {
		return ""
	}
	return "git would write through a link here, outside the sandbox"
}

// ObjectsToClosing a git directory that is known only by the names in it, since it would pass for an ordinary one.
func (*Judge) ObjectsToClosing(dir gate.Entry) string {
	if filepath.Base(dir.Path()) == ".git" || !isGitDir(dir) {
		return ""
	}
	return "it is a repository, which sbx could not recognise if it were closed"
}

// ObjectsToMove if a repository of the user's would lose its protection.
func (j *Judge) ObjectsToMove(dir gate.Entry, to string, entries []fs.DirEntry) string {
	from, id := dir.Path(), dir.ID()
	exposes := func(from, to string) bool {
		return j.Rules.GuardsRepo(from) && (!j.Rules.GuardsRepo(to) || j.Rules.LiftsBeneath(to))
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	isRepo := filepath.Base(from) == ".git" || git.Resembles(has)
	hasDotGitFile := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" && !e.IsDir() })
	isUsers := isRepo && !j.notes.has(id, "")
	switch {
	case j.notes.wasVendored(id):
	case isUsers && exposes(from, to), hasDotGitFile && !j.notes.has(id, ".git") && exposes(from+"/.git", to+"/.git"):
		return "the repository " + strings.TrimSuffix(from, "/.git") + " would lose its protection there"
	case (isUsers || hasDotGitFile) && !j.Rules.GuardsRepo(from) && !j.notes.full(): // without a note it just cannot move back
		j.note(dir, note{unvendored: true})
	}
	return ""
}
