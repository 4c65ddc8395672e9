package held

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/profile"
)

// The settings and hooks of a clone go with it, unasked, and a command can pass any directory off as a clone.
// So what comes to their paths later is judged against them, or removing a file would be a way to roll it back.

func (s Store) removedPath(path string) string { return s.path("removed", profile.PathID(path)) }

// NoteRemoval comes before a [Root.Remove] that nobody has said yes to.
func (r *Root) NoteRemoval() error {
	for rel, version := range r.Base {
		if path := filepath.Join(r.Path, rel); !IsOnlyContent(path) && !isInGitDir(path) {
			if err := writeWhole(r.store.removedPath(path), []byte(version)); err != nil {
				return err
			}
		}
	}
	return nil
}

// errRollsBack means that a move would put looser settings, or another hook, where sbx has removed some.
var errRollsBack = errors.New("it would replace settings that sbx has removed")

// NoteMove comes before a checkout moves, which removes its files from one place and brings them to another. Call it with the Lock.
func (s Store) NoteMove(set *rules.RuleSet, from, to string) error {
	return filepath.WalkDir(from, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || roleOf(path) < guard || set.HeldRoot(path) == "" {
			return err
		}
		f, err := ReadReal(path)
		if err != nil || f.Kind == Absent {
			return err
		} else if s.loosensRemoved(roleOf(path), Change{Path: to + path[len(from):], New: f}) {
			return errRollsBack
		}
		return errors.Join(s.remember(path, f), writeWhole(s.removedPath(path), []byte(f.Version())))
	})
}

// loosensRemoved reports whether a new settings file or agent's hook could allow more than the last that sbx removed at its path.
func (s Store) loosensRemoved(role role, c Change) bool {
	if c.Old.Kind != Absent || role < guard {
		return false
	}
	last, err := os.ReadFile(s.removedPath(c.Path))
	if fspath.IsAbsent(err) || Version(last) == c.New.Version() {
		return false
	} else if err != nil || len(last) == 0 {
		return true
	}
	data, err := os.ReadFile(s.hadPath(c.Path, Version(last))) // which expires
	c.Old = File{Kind: Kind(last[0]), Data: data}
	return err != nil || role.loosens(c)
}
