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
	"sbx/profile"
)

// A hidden file can have no copy, and a merge that cannot write one stops with the other files changed and HEAD unmoved.
// So where git only makes a file match its index, the write seems to succeed, and is thrown away. When the command
// ends, the real file is given the index's version if both that and its own are the user's. If only its own is, the change
// is held, as a note of the path. Otherwise git was left half done.

// IsOnlyHidden reports whether a file could be written, were it not for a setting that denies reading it.
func IsOnlyHidden(set *rules.RuleSet, path string) bool {
	if set.Access(path) != rules.Hidden || set.Access(fspath.Parent(path)) != rules.Writable || set.Layered(path) || checkoutOf(path) == "" {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(set.All()), func(r *rules.FileRule) bool { return r.Effect == rules.DenyRead })
	return rules.NewRuleSet(others...).Access(path) == rules.Writable && set.GuardedGitPart(path, git.IsGitDir) == ""
}

// NoteSkipped records that git has been let to believe that it changed a hidden file. Call it with the Lock.
func (s Store) NoteSkipped(path string) error {
	_ = os.Remove(s.note(path) + heldSuffix) // mostly there is none
	return writeWhole(s.note(path), []byte(path))
}

func (s Store) note(path string) string { return s.path("skipped", profile.PathID(path)) }

// heldSuffix marks the note of a change that is held. It gives way to whatever the user does to the file.
const heldSuffix = ".held"

func (s Store) hasSkipped() bool { return fspath.Exists(s.path("skipped")) }

// Skipped returns the files that have been noted.
func (s Store) Skipped() (paths []string) {
	notes, _ := os.ReadDir(s.path("skipped")) // mostly there are none
	for _, note := range notes {
		if data, _ := os.ReadFile(s.path("skipped", note.Name())); strings.TrimSuffix(note.Name(), heldSuffix) == profile.PathID(string(data)) { // else it is half written
			paths = append(paths, string(data))
		}
	}
	return paths
}

// forgetSkipped is called with the Lock.
func (s Store) forgetSkipped(path string) {
	(&Root{Path: path}).removePlaceholder()
	for _, name := range []string{s.note(path), s.note(path) + heldSuffix, s.path("skipped")} {
		_ = os.Remove(name) // the directory goes with its last note
	}
}

// A skip is a hidden file that git has not written, and what its index has for it.
type skip struct {
	path                             string
	to                               git.Item
	inConflict, isInCheckout, isHeld bool
}

// skips returns the files that have been noted, but for those whose git has yet to write its index.
func (s Store) skips() (skips []skip) {
	for _, path := range s.Skipped() {
		repo, _ := git.Find(fspath.Parent(path))
		sk := skip{path: path, isInCheckout: repo.GitDir != "", isHeld: fspath.Exists(s.note(path) + heldSuffix)}
		isIt := func(rel []byte) bool { return fspath.Child(repo.Root, string(rel)) == path }
		take := func(_ string, item git.Item, _ bool) { sk.to, sk.inConflict = item, sk.to != git.Item{} }
		if !sk.isInCheckout || !fspath.Exists(filepath.Join(repo.GitDir, "index.lock")) && git.Staged(repo.GitDir, git.HashSize(repo.GitDir), isIt, take) == nil {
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
			if _ = os.Rename(j.store.note(sk.path), j.store.note(sk.path)+heldSuffix); !j.store.linksAreUsed() { // it may have that name
				(&Root{Path: sk.path}).removePlaceholder()
			}
			continue
		case ok && j.store.applyHidden(c) == nil, sk.isHeld, !sk.isInCheckout:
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
	if err != nil || j.history == nil || sk.inConflict || !sk.isInCheckout {
		return c, false
	} else if j.item(real) == sk.to {
		return Change{sk.path, real, real}, true
	}
	c, ok = j.changeTo(sk.path, real, sk.to)
	return c, ok && real.Kind != Link && IsOnlyHidden(j.Files.Rules, sk.path) && j.isUsers(sk.path, real)
}

func (j *judge) passesHidden(c Change) bool {
	return c.New.Version() == c.Old.Version() || j.isUsers(c.Path, c.New)
}

func (j *judge) isUsers(path string, f File) bool {
	return f.Kind == Absent || j.store.had(path, f) || j.history.Vouches(checkoutOf(path), j.item(f))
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
	c, ok := j.hiddenChange(skip{path: path, to: to, isInCheckout: true})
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
