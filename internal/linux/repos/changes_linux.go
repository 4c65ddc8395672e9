package repos

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/linux/gate"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/internal/sweep"
)

// Which changes leave something that must be disarmed when the command ends.

const tooManyNotes = "this run has made more repositories than sbx can keep track of"

// Concerns implements [gate.Judge].
func (*Judge) Concerns(path string) bool { return couldArm(path) }

// couldArm reports whether a change at path could make or arm a repository.
func couldArm(path string) bool {
	name := filepath.Base(path)
	return name == sweep.Modules || name == "gitdir" || slices.Contains(git.Marks, name) || startsRepo(path) || stateDirOf(path) != "" ||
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

// Change notes what the call has done to git's files.
func (j *Judge) Change(e gate.Entry, call func() bool) string {
	if !j.Watch || filepath.Base(e.Path()) != ".git" {
		return j.change(e, call)
	}
	return j.adopting(e, func() string { return j.change(e, call) })
}

func (j *Judge) change(e gate.Entry, call func() bool) string {
	path := e.Path()
	if !j.Watch || !couldArm(path) || j.Rules.Lifted(path) {
		call()
		return ""
	} else if j.notes.full() {
		return tooManyNotes
	}
	name, dir := filepath.Base(path), e.Above(fspath.Parent(path))
	if state := stateDirOf(path); state != "" && (strings.HasSuffix(fspath.Parent(state), "/.git") || isGitDir(e.Above(fspath.Parent(state)))) {
		j.noteBefore(e.Above(fspath.Parent(state)), filepath.Base(state))
	} else if name == sweep.Modules {
		j.noteBefore(dir, name)
	}
	if part := rules.GitPart(path, isGitDirAbove(e)); part != "" && j.isUnguarded(fspath.Parent(part)) {
		// One that the command has made or completed has been noted then, with nothing before.
		if gitDir := e.Above(fspath.Parent(part)); isGitDir(gitDir) {
			j.noteBefore(gitDir, "")
		}
	}
	old, wasGitDir := e.ID(), isGitDir(dir)
	if !call() {
		return ""
	}
	// Only now, so that of two sandboxes that each add half of a repository, one sees the whole.
	st, _ := e.Stat() // if it has gone again, a note finds nothing
	isNew := nofollow.IDOf(st) != old
	if name == ".git" && gate.KindOf(st) != fspath.Dir {
		j.note(dir, note{name: name})
	} else if startsRepo(path) && isNew {
		j.note(e, note{made: old == nofollow.FileID{}, assembled: true})
	}
	if name == ".git" && isNew && dir.In(sweep.Modules).Exists() {
		j.note(dir, note{name: sweep.Modules}) // which git reads from now on
	}
	if part := rules.GitPart(path, isGitDirAbove(e)); part != "" {
		j.note(e.Above(fspath.Parent(part)), note{})
	}
	if slices.Contains(git.Marks, name) && !wasGitDir && isGitDir(dir) {
		if j.isUnguarded(dir.Path()) {
			j.note(dir, note{assembled: true})
		} else { // without its marks, a rebase could be left in it unseen
			j.note(dir, note{name: git.StateDirs[0]})
		}
	}
	return ""
}

// noteBefore notes a name in dir with what is there until the command changes it.
func (j *Judge) noteBefore(dir gate.Entry, name string) {
	id := dir.ID()
	if j.notes.has(id, name) {
		return
	}
	j.noteWith(dir, note{name: name}, func(handle string) (before sweep.Before) {
		if name == sweep.Modules {
			before.Modules, _ = git.ReadFile(handle + "/" + name) // nil if there is none
		} else if before.Hazards = sweep.Hazards(handle); name == "" {
			before.Armed = sweep.ArmedIn(handle)
		}
		// What another sandbox has written there has not been judged yet, so it is not the user's.
		if j.Mark(id) {
			return sweep.Before{}
		}
		return before
	})
}

// Remove notes a git directory that loses one of its marks. That opens it to the command, which may then put the mark back.
func (j *Judge) Remove(e gate.Entry, call func() bool) string {
	name := filepath.Base(e.Path())
	if name == sweep.Modules && e.Exists() {
		return j.Change(e, call) // a checkout removes the old version first
	}
	if !j.Watch || !slices.Contains(git.Marks, name) {
		call()
		return ""
	}
	dir := e.Above(fspath.Parent(e.Path()))
	opens := isGitDir(dir) && j.isUnguarded(dir.Path())
	if opens && j.notes.full() {
		return tooManyNotes
	}
	if call() && opens && !isGitDir(dir) {
		j.note(dir, note{})
	}
	return ""
}

// isUnguarded reports whether nothing but its marks would keep the command from arming a git directory at dir.
func (j *Judge) isUnguarded(dir string) bool {
	config := dir + "/config"
	return j.Rules.Access(config) == rules.Writable && !j.Rules.Lifted(config) && (filepath.Base(dir) != ".git" || !j.Rules.GuardsRepo(dir))
}

func (j *Judge) note(dir gate.Entry, n note) { j.noteWith(dir, n, nil) }

// noteWith holds dir open. read, if not nil, is given a path to it, and fills in what was there before.
func (j *Judge) noteWith(dir gate.Entry, n note, read func(handle string) sweep.Before) {
	var err error
	if n.dir, err = dir.OpenDir(); err != nil {
		return // it has been removed
	}
	if n.path = dir.Path(); read != nil {
		n.before = read(gate.HandleOf(n.dir))
	}
	if j.CommandOf != nil {
		n.by = j.CommandOf(dir.Thread)
	}
	if j.notes.add(n) && !n.unvendored {
		j.Touching(filepath.Join(n.path, n.name))
	}
}

// Moved tells of the new paths of what has been noted in a directory that was renamed.
func (j *Judge) Moved(from, to string, exchanged bool) {
	j.movedWorktree(from, to)
	for _, path := range j.notes.move(from, to, exchanged) {
		j.Touching(path)
	}
}

// Settle closes to the commands what has been noted, as far as done picks it by the command that made the
// note and when. It then passes that to disarm, with where it is now. It reports whether there was any.
func (j *Judge) Settle(done func(by uint64, at time.Time) bool, disarm func([]sweep.Held)) bool {
	var held []sweep.Held
	taken := j.notes.take(func(n note) bool { return done(n.by, n.at) })
	for _, n := range taken {
		defer unix.Close(n.dir)
		if path, err := gate.PathOf(n.dir); err == nil {
			n.path = path
		}
		if !n.unvendored {
			held = append(held, sweep.Held{Dir: n.path, Handle: gate.HandleOf(n.dir), Name: n.name, Before: n.before})
		}
	}
	disarm(held)
	return len(taken) > 0
}

// IfSettled calls forget if there is no note, and none can be made meanwhile.
func (j *Judge) IfSettled(forget func()) {
	j.notes.mu.Lock()
	defer j.notes.mu.Unlock()
	if len(j.notes.held) == 0 {
		forget()
	}
}
