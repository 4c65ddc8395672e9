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

// The settings and hooks of a clone go with it, unasked, and a command can make it again.
// So what comes to their paths later is judged against them, or removing a clone would be a way to roll them back.

// removedPath is beside the stores, since the path may be in several workspaces. The file has a Kind and then the content.
func (s Store) removedPath(path string) string { return s.path("..", "removed", profile.PathID(path)) }

// noteRemoval returns the real file at path, which is about to go, if it is of a kind that is recorded.
func (s Store) noteRemoval(path string) (f File, err error) {
	if roleOf(path) < guard {
		return f, nil
	} else if f, err = ReadReal(path); err != nil || f.Kind == Absent {
		return f, err
	}
	return f, writeWhole(s.removedPath(path), append([]byte{byte(f.Kind)}, f.Data...))
}

// NoteRemoval comes before a [Root.Remove] that nobody has said yes to.
func (r *Root) NoteRemoval() error {
	for rel := range r.Base {
		if _, err := r.store.noteRemoval(filepath.Join(r.Path, rel)); err != nil {
			return err
		}
	}
	return nil
}

// errRollsBack means that a move would put looser settings, or another hook, where sbx has removed some.
var errRollsBack = errors.New("it would replace settings that sbx has removed")

// NoteMove comes before a checkout moves, which removes its files from one place and brings them to another. Call it with the Lock.
func (s Store) NoteMove(set *rules.RuleSet, from, to string) error {
	return filepath.WalkDir(from, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || set.HeldRoot(path) == "" {
			return err
		}
		f, err := s.noteRemoval(path)
		if err != nil || f.Kind == Absent {
			return err
		} else if s.loosensRemoved(roleOf(path), Change{Path: to + path[len(from):], New: f}) {
			return errRollsBack
		}
		return s.remember(path, f)
	})
}

// loosensRemoved reports whether a new settings file or agent's hook could allow more than the last that sbx removed at its path.
func (s Store) loosensRemoved(role role, c Change) bool {
	if c.Old.Kind != Absent || role < guard {
		return false
	}
	last, err := os.ReadFile(s.removedPath(c.Path))
	if err != nil || len(last) == 0 {
		return !fspath.IsAbsent(err)
	}
	c.Old = File{Kind: Kind(last[0]), Data: last[1:]}
	return c.Old.Version() != c.New.Version() && role.loosens(c)
}
