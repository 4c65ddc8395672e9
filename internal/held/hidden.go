package held

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/vouch"
	"sbx/profile"
)

// A hidden file can have no copy, and a merge that cannot write one stops with the other files changed and HEAD unmoved.
// So where git only makes a file match its index, the write seems to succeed, and is thrown away. When the command
// ends, the real file is given the index's version if both that and its own are the user's. If only its own is, the change
// is held, as a note of the path. Otherwise git was left half done.

// IsOnlyHidden reports whether a file could be written, were it not for a setting that denies reading it.
func IsOnlyHidden(set *rules.RuleSet, path string) bool {
	if set.Access(path) != rules.Hidden || set.Access(fspath.Parent(path)) != rules.Writable || set.Layered(path) {
		return false
	}
	others := set.Without(func(r *rules.FileRule) bool { return r.Effect == rules.DenyRead })
	return others.Access(path) == rules.Writable && set.GuardedGitPart(path, git.IsGitDir) == ""
}

// NoteSkipped records that git has been let to believe that it wrote a hidden file, or else removed it. Call it with the Lock.
func (s Store) NoteSkipped(path string, written bool) error {
	for _, suffix := range []string{heldSuffix, writtenSuffix} {
		_ = os.Remove(s.note(path) + suffix) // mostly there is none
	}
	if written {
		if err := writeWhole(s.note(path)+writtenSuffix, nil); err != nil {
			return err
		}
	}
	return writeWhole(s.note(path), []byte(path))
}

// WasWritten reports whether the last that git did to a noted file was to write it.
func (s Store) WasWritten(path string) bool { return fspath.Exists(s.note(path) + writtenSuffix) }

func (s Store) note(path string) string { return s.path("skipped", profile.PathID(path)) }

// heldSuffix marks the note of a change that is held. It gives way to whatever the user does to the file.
const heldSuffix = ".held"

// writtenSuffix is that of an empty file beside a note.
const writtenSuffix = ".written"

// markHeld reports whether the change is news.
func (s Store) markHeld(path string) bool {
	return os.Rename(s.note(path), s.note(path)+heldSuffix) == nil
}

func (s Store) hasSkipped() bool { return fspath.Exists(s.path("skipped")) }

// Skipped returns the files that have been noted.
func (s Store) Skipped() (paths []string) {
	notes, _ := os.ReadDir(s.path("skipped")) // mostly there are none
	for _, note := range notes {
		if data, _ := os.ReadFile(s.path("skipped", note.Name())); strings.TrimSuffix(note.Name(), heldSuffix) == profile.PathID(string(data)) { // else it is half written
			paths = append(paths, string(data))
		}
	}
	return slices.Compact(paths)
}

// forgetSkipped is called with the Lock.
func (s Store) forgetSkipped(path string) {
	(&Root{Path: path}).removePlaceholder()
	for _, name := range []string{s.note(path), s.note(path) + heldSuffix, s.note(path) + writtenSuffix, s.path("skipped")} {
		_ = os.Remove(name) // the directory goes with its last note
	}
}

// A skip is a hidden file that git has not written, and what its index has for it.
type skip struct {
	path string
	// repo is the file's own, which may be a clone in the workspace. It has no GitDir if that has gone.
	repo               git.Repo
	to                 git.Item
	inConflict, isHeld bool
}

// skips returns the files that have been noted, but for those whose git has yet to write its index.
func (s Store) skips() (skips []skip) {
	for _, path := range s.Skipped() {
		repo, _ := git.Find(fspath.Parent(path))
		sk := skip{path: path, repo: repo, isHeld: fspath.Exists(s.note(path) + heldSuffix)}
		isIt := func(rel []byte) bool { return fspath.Child(repo.Root, string(rel)) == path }
		take := func(_ string, item git.Item, _ bool) { sk.to, sk.inConflict = item, sk.to != git.Item{} }
		if repo.GitDir == "" || !fspath.Exists(filepath.Join(repo.GitDir, "index.lock")) && git.Staged(repo.GitDir, git.HashSize(repo.GitDir), isIt, take) == nil {
			skips = append(skips, sk)
		}
	}
	return skips
}

// finishSkipped makes the changes that need no yes, and keeps the notes of those that are held.
// With no left, as before a command, it looks only at those that were held already.
func (j *judge) finishSkipped(left leftovers) {
	if !j.store.hasSkipped() {
		return
	}
	unlock, err := j.store.Lock()
	if err != nil {
		return // the next command does it
	}
	defer unlock()
	for _, sk := range j.store.skips() {
		if left == nil && !sk.isHeld {
			continue
		}
		c, ok := j.hiddenChange(sk)
		switch {
		case ok && !j.passesHidden(c):
			if !j.store.linksAreUsed() {
				(&Root{Path: sk.path}).removePlaceholder()
			}
			continue
		case sk.isHeld && c.New.Version() != c.Old.Version(): // the index has changed since, and git has not asked for the file to follow
		case ok && j.store.applyHidden(c) == nil, sk.isHeld, sk.repo.GitDir == "":
		case sk.inConflict:
			left[sk.path] = showConflict
		default:
			left.add(sk.path, sk.to)
		}
		j.store.forgetSkipped(sk.path)
	}
}

// waitingHidden returns the held changes to hidden files.
func waitingHidden(policy *profile.Policy) (changes []Change) {
	if !Of(policy.Places).hasSkipped() {
		return nil
	}
	j := newJudge(policy)
	defer j.close()
	for _, sk := range j.store.skips() {
		if c, ok := j.hiddenChange(sk); ok && !j.passesHidden(c) {
			changes = append(changes, c)
		}
	}
	return changes
}

// hiddenChange returns what would give a hidden file the index's version. It is ok only if the file is as git
// has had it. So the change loses nothing, and its diff shows nothing that commands cannot read in the history.
func (j *judge) hiddenChange(sk skip) (c Change, ok bool) {
	real, err := ReadReal(sk.path)
	if err != nil || sk.inConflict || sk.repo.GitDir == "" {
		return c, false
	}
	objects := git.OpenObjects(sk.repo.CommonDir)
	defer objects.Close()
	// A file that git has written and then taken out of the index, as by "git rm --cached", is to stay.
	if itemIn(objects, real) == sk.to || sk.to == (git.Item{}) && j.store.WasWritten(sk.path) {
		return Change{sk.path, real, real}, true
	}
	c, ok = changeTo(objects, sk.path, real, sk.to)
	return c, ok && real.Kind != Link && IsOnlyHidden(j.Files.Rules, sk.path) && j.store.isUsers(j.history, sk.path, checkoutOf(sk.path), real)
}

func (j *judge) passesHidden(c Change) bool {
	return c.New.Version() == c.Old.Version() || j.store.isUsers(j.history, c.Path, checkoutOf(c.Path), c.New)
}

// isUsers reports whether the user has had f at path, or has committed it at rel. history may be nil.
func (s Store) isUsers(history *vouch.History, path, rel string, f File) bool {
	return f.Kind == Absent || s.had(path, f) || history != nil && history.Vouches(rel, itemIn(history.Objects, f))
}

// RemoveHidden removes a hidden file of a clone or worktree, if it is a version of the user's. common is
// [profile.Places.Common]. Call it with the Lock, and with no mount on the file.
func (s Store) RemoveHidden(common, workspace, clone, path string) bool {
	var history *vouch.History
	if repo, _ := git.Find(workspace); repo.GitDir != "" {
		history = vouch.Open(profile.Places{Common: common}, repo)
		defer history.Close()
	}
	real, err := ReadReal(path)
	if err != nil || !s.isUsers(history, path, path[len(clone)+1:], real) || real.Kind != Absent && s.Apply(Change{Path: path, Old: real}) != nil {
		return false
	}
	s.forgetSkipped(path)
	return true
}

// applyHidden also remembers the new version as the user's, for when git next replaces it. Call it with the Lock.
func (s Store) applyHidden(c Change) error {
	if c.New.Version() != c.Old.Version() {
		(&Root{Path: c.Path}).removePlaceholder()
		if err := s.Apply(c); err != nil {
			return err
		}
	}
	return s.remember(c.Path, c.New)
}

// catchUpHidden gives a hidden file the version that git meant it to have, if that needs no yes, and reports whether it has that now.
func (j *judge) catchUpHidden(path string, to git.Item) bool {
	c, ok := j.hiddenChange(skip{path: path, repo: j.repo, to: to})
	return ok && j.passesHidden(c) && (c.New.Version() == c.Old.Version() || j.apply(c))
}

// decideHidden applies those of the changes that are to hidden files, and returns the rest. With discard, it forgets them instead.
func (s Store) decideHidden(changes []Change, discard bool) (rest []Change, err error) {
	if !s.hasSkipped() {
		return changes, nil
	}
	unlock, err := s.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	noted := s.Skipped()
	for _, c := range changes {
		if !slices.Contains(noted, c.Path) {
			rest = append(rest, c)
		} else if discard {
			s.forgetSkipped(c.Path)
		} else if err := s.applyHidden(c); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Path, err)
		}
	}
	return rest, nil
}
