package gate

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/sweep"
)

// Which changes leave something that must be disarmed when the command ends.

const tooManyNotes = "this run has made more repositories than sbx can keep track of"

// concernsGit reports whether a change at path could make or arm a repository.
func concernsGit(path string) bool {
	name := filepath.Base(path)
	return name == sweep.Modules || slices.Contains(git.Marks, name) || startsRepo(path) || stateDirOf(path) != "" ||
		rules.GitPart(path, func(string) bool { return true }) != ""
}

// stateDirOf returns the directory of an unfinished rebase or the like that path may be, or be in, or "".
func stateDirOf(path string) string {
	for _, dir := range []string{fspath.Parent(path), path} {
		if slices.Contains(git.StateDirs, filepath.Base(dir)) {
			return dir
		}
	}
	return ""
}

// change runs a call that makes or writes e, and notes what that has done to git's files.
func (r *request) change(e entry, call func() answer) answer {
	if !r.WatchRepos || !concernsGit(e.path) || r.Rules.Lifted(e.path) {
		return call()
	} else if r.notes.full() {
		return r.refuseFor(e.path, tooManyNotes)
	}
	name, dir := filepath.Base(e.path), fspath.Parent(e.path)
	if state := stateDirOf(e.path); state != "" && e.isGitDir(fspath.Parent(state)) {
		r.noteBefore(e, fspath.Parent(state), filepath.Base(state))
	} else if name == sweep.Modules {
		r.noteBefore(e, dir, name)
	}
	old, absent := e.stat()
	wasGitDir := e.isGitDir(dir)
	a := call()
	if a.errno != 0 {
		return a
	}
	// Only now, so that of two sandboxes that each add half of a repository, one sees the whole.
	st, _ := e.stat() // if it has gone again, a note finds nothing
	isNew := absent != nil || idOf(st) != idOf(old)
	if name == ".git" && kindOf(st) != fspath.Dir {
		r.note(e.dir, ".", note{name: name})
	} else if startsRepo(e.path) && isNew {
		r.note(e.dir, e.name, note{made: absent != nil})
	}
	if name == ".git" && isNew && (entry{dir: e.dir, name: sweep.Modules}).exists() {
		r.note(e.dir, ".", note{name: sweep.Modules}) // which git reads from now on
	}
	if part := rules.GitPart(e.path, e.isGitDir); part != "" {
		r.noteGitDir(e, fspath.Parent(part))
	}
	if slices.Contains(git.Marks, name) && !wasGitDir && e.isGitDir(dir) {
		if r.isUnguarded(dir) {
			r.noteGitDir(e, dir)
		} else { // without its marks, a rebase could be left in it unseen
			r.note(e.dir, ".", note{name: git.StateDirs[0]})
		}
	}
	return a
}

// noteBefore notes a name in dir, one of e's parents, with what is there until the command changes it.
func (r *request) noteBefore(e entry, dir, name string) {
	id := e.above(dir)
	if r.notes.has(id, name) {
		return
	}
	fd, err := r.keep(unix.Openat(e.dir, e.wayUp(dir), unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return // it has been removed
	}
	var before sweep.Before
	if name == sweep.Modules {
		before.Modules, _ = git.ReadFile(handleOf(fd) + "/" + name) // nil if there is none
	} else {
		before.Hazards = sweep.Hazards(handleOf(fd))
	}
	// What another sandbox has written there has not been judged yet, so it is not the user's.
	if r.markChanged(id) {
		before = sweep.Before{}
	}
	r.note(fd, ".", note{name: name, before: before})
}

// remove runs a call that takes e away. Without one of its marks a git
// directory is open to the command, so it is noted in case it gets that back.
func (r *request) remove(e entry, call func() answer) answer {
	name, dir := filepath.Base(e.path), fspath.Parent(e.path)
	if name == sweep.Modules && e.exists() {
		return r.change(e, call) // a checkout removes the old version first
	}
	if !r.WatchRepos || !slices.Contains(git.Marks, name) || !e.isGitDir(dir) || !r.isUnguarded(dir) {
		return call()
	} else if r.notes.full() {
		return r.refuseFor(e.path, tooManyNotes)
	}
	a := call()
	if a.errno == 0 && !e.isGitDir(dir) {
		r.noteGitDir(e, dir)
	}
	return a
}

// isUnguarded reports whether nothing but its marks would keep the command from arming a git directory at dir.
func (r *request) isUnguarded(dir string) bool {
	config := dir + "/config"
	return r.Rules.Access(config) == rules.Writable && !r.Rules.Lifted(config) && (filepath.Base(dir) != ".git" || !r.Rules.GuardsRepo(dir))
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
