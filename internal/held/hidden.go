package held

import (
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/profile"
)

// A hidden file can have no copy, and a merge that cannot write one stops with the other files changed and HEAD unmoved.
// So where git only makes a file match its index, the write seems to succeed, and is thrown away. When the command
// ends, the real file is given the index's version if both that and its own are the user's. Otherwise git was left half done.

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
	return writeWhole(s.path("skipped", profile.PathID(path)), []byte(path))
}

// A skip is a hidden file that git has not written, and what the index has for it: several items if there is a conflict.
type skip struct {
	path   string
	staged []git.Item
}

// takeSkipped returns the files that have been noted, but leaves those whose git has yet to write its index.
func (s Store) takeSkipped() (skips []skip) {
	if !fspath.Exists(s.path("skipped")) {
		return nil
	}
	unlock, err := s.Lock()
	if err != nil {
		return nil // the next command takes them
	}
	defer unlock()
	notes, _ := os.ReadDir(s.path("skipped")) // another run may have taken them
	for _, note := range notes {
		data, _ := os.ReadFile(s.path("skipped", note.Name())) // then it names no file
		sk := skip{path: string(data)}
		if repo, _ := git.Find(fspath.Parent(sk.path)); filepath.IsAbs(sk.path) && repo.GitDir != "" {
			isIt := func(rel []byte) bool { return fspath.Child(repo.Root, string(rel)) == sk.path }
			if fspath.Exists(filepath.Join(repo.GitDir, "index.lock")) ||
				git.Staged(repo.GitDir, git.HashSize(repo.GitDir), isIt, func(_ string, item git.Item, _ bool) { sk.staged = append(sk.staged, item) }) != nil {
				continue
			}
			skips = append(skips, sk)
		}
		(&Root{Path: sk.path}).removePlaceholder()
		_ = os.Remove(s.path("skipped", note.Name())) // or it is looked at again
	}
	_ = os.Remove(s.path("skipped")) // if it is empty
	return skips
}

// catchUpHidden gives a hidden file the version that git meant it to have, and reports whether it has that now.
// Nothing is lost, since what it replaces is in one of the user's commits.
func (j *judge) catchUpHidden(path string, to git.Item) bool {
	real, err := ReadReal(path)
	if err != nil || j.item(real) == to {
		return err == nil
	}
	isUsers := func(item git.Item) bool { return item == git.Item{} || j.history.Vouches(checkoutOf(path), item) }
	c, ok := j.changeTo(path, real, to)
	return ok && real.Kind != Link && IsOnlyHidden(j.Files.Rules, path) && isUsers(j.item(real)) && isUsers(to) && j.apply(c)
}
