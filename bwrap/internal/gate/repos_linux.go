package gate

import (
	"cmp"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/gitdir"
	"sbx/internal/sweep"
	"sbx/profile"
)

// Which changes leave something that must be disarmed when the command ends.

const tooManyNotes = "this run has made more repositories than sbx can keep track of"

// concernsGit reports whether a change at path could make or arm a repository.
func concernsGit(path string) bool {
	name := filepath.Base(path)
	return name == sweep.Modules || slices.Contains(gitdir.Marks, name) || startsRepo(path) || stateDirOf(path) != "" ||
		profile.GitPart(path, func(string) bool { return true }) != ""
}

// stateDirOf returns the directory of an unfinished rebase or the like that path may be, or be in, or "".
func stateDirOf(path string) string {
	for _, dir := range []string{profile.Parent(path), path} {
		if slices.Contains(gitdir.StateDirs, filepath.Base(dir)) {
			return dir
		}
	}
	return ""
}

// noteState comes before the change, so as to know which of the rebase's commands are the user's.
func (r *request) noteState(e entry) {
	state := stateDirOf(e.path)
	gitDir, name := profile.Parent(cmp.Or(state, "/")), filepath.Base(state)
	if state != "" && e.isGitDir(gitDir) && !r.notes.has(e.above(gitDir), name) {
		if dir, err := r.keep(unix.Openat(e.dir, e.wayUp(gitDir), unix.O_PATH|unix.O_CLOEXEC, 0)); err == nil {
			r.note(dir, ".", note{name: name, before: sweep.Before{Hazards: sweep.Hazards(handleOf(dir))}})
		}
	}
}

// change runs a call that makes or writes e, and notes what that has done to git's files.
func (r *request) change(e entry, call func() answer) answer {
	if !r.WatchRepos || !concernsGit(e.path) || r.Rules.Lifted(e.path) {
		return call()
	}
	name, dir := filepath.Base(e.path), profile.Parent(e.path)
	existed, wasGitDir := e.exists(), e.isGitDir(dir)
	var before sweep.Before
	if name == sweep.Modules {
		before.Modules, _ = gitdir.ReadFile(e.handle()) // nil if there is none
	}
	if r.notes.full() {
		return r.refuseFor(e.path, tooManyNotes)
	}
	r.noteState(e)
	a := call()
	if a.errno != 0 {
		return a
	}
	// Only now, so that of two sandboxes that each add half of a repository, one sees the whole.
	st, err := e.stat()
	switch isDir := err == nil && kindOf(st) == profile.Dir; {
	case name == sweep.Modules, name == ".git" && !isDir:
		r.note(e.dir, ".", note{name: name, before: before})
	case startsRepo(e.path) && isDir && !existed:
		r.note(e.dir, e.name, note{made: true})
	case name == ".git" && isDir: // moved onto one that was the command's, or that is not guarded
		r.note(e.dir, e.name, note{})
	}
	if part := profile.GitPart(e.path, e.isGitDir); part != "" {
		r.noteGitDir(e, profile.Parent(part))
	}
	if slices.Contains(gitdir.Marks, name) && !wasGitDir && e.isGitDir(dir) && r.isUnguarded(dir) {
		r.noteGitDir(e, dir)
	}
	return a
}

// remove runs a call that takes e away. Without one of its marks a git
// directory is open to the command, so it is noted in case it gets that back.
func (r *request) remove(e entry, call func() answer) answer {
	name, dir := filepath.Base(e.path), profile.Parent(e.path)
	if name == sweep.Modules && e.exists() {
		return r.change(e, call) // a checkout removes the old version first
	}
	if r.WatchRepos && slices.Contains(gitdir.Marks, name) && e.exists() && e.isGitDir(dir) && r.isUnguarded(dir) {
		if r.notes.full() {
			return r.refuseFor(e.path, tooManyNotes)
		}
		r.noteGitDir(e, dir)
	}
	return call()
}

// isUnguarded reports whether nothing but its marks would keep the command from arming a git directory at dir.
func (r *request) isUnguarded(dir string) bool {
	config := dir + "/config"
	return r.Rules.Access(config) == profile.Writable && !r.Rules.Lifted(config) && (filepath.Base(dir) != ".git" || !r.Rules.GuardsRepo(dir))
}

func (r *request) noteGitDir(e entry, dir string) {
	if !r.notes.has(e.above(dir), "") {
		r.note(e.dir, e.wayUp(dir), note{})
	}
}

// note holds the directory that a path leads to from another.
func (r *request) note(from int, way string, n note) {
	var err error
	if n.dir, err = unix.Openat(from, way, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
		return // it has been removed
	}
	n.path, _ = r.pathOf(n.dir) // it is only for a later run, should init be killed
	if r.notes.add(n) && !n.unvendored {
		r.Touching(filepath.Join(n.path, n.name))
	}
}

// noteMove tells of the new paths of what has been noted in a directory that was renamed.
func (r *request) noteMove(from, to string) {
	for _, path := range r.notes.move(from, to) {
		r.Touching(path)
	}
}

// held returns what has been noted, where it is now.
func (g *Gate) held() (held []sweep.Held) {
	w := worker{Gate: g}
	for _, n := range g.notes.all() {
		if path, err := w.pathOf(n.dir); err == nil {
			n.path = path
		}
		if !n.unvendored {
			held = append(held, sweep.Held{Dir: n.path, Handle: handleOf(n.dir), Name: n.name, Before: n.before})
		}
	}
	return held
}
