package held

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// errEdited means that the real file is no longer the one that a change was judged against.
var errEdited = errors.New("it has just been changed outside")

// A Change is a difference between a real file and its copy.
type Change struct {
	Path     string
	Old, New File
}

// Apply makes the change to the real file, if that is still c.Old, of which it keeps a copy. Call it with the Lock.
func (s Store) Apply(c Change) error {
	if err := s.remember(c.Path, c.Old); err != nil {
		return err
	}
	// A temporary file beside the real one would have a name that commands can write to.
	own, err := nofollow.OpenTop(string(s)+"/.", nofollow.Write)
	if err != nil {
		return err
	}
	defer own.Close()
	if c.New.perm &^= 0o022; c.Old.Kind == c.New.Kind {
		c.New.perm = c.Old.perm
	} else if c.Old.Kind == Plain && c.New.Kind == Program { // who may read it stays the user's choice
		c.New.perm = c.Old.perm | c.Old.perm&0o444>>2
	} else if c.Old.Kind == Program && c.New.Kind == Plain {
		c.New.perm = c.Old.perm &^ 0o111
	}
	return beside(c.Path, c.New.Kind != Absent, func(dir *nofollow.Dir, name string) error {
		if now, err := readFile(dir, name, maxBytes); err != nil || now.Version() != c.Old.Version() {
			return errors.Join(errEdited, err)
		}
		err := s.swap(own, dir, name, c)
		if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP) { // another file system, or a simpler one
			return replace(dir, name, c)
		}
		return err
	})
}

// swap changes the real file in one step, and takes that back if it has displaced an edit of the last moment.
func (s Store) swap(own, dir *nofollow.Dir, name string, c Change) error {
	const spare = "spare"
	if left, _ := readFile(own, spare, maxBytes); left.Kind != Absent { // by a crash, and it may be such an edit
		if _, err := s.drop(spare, left); err != nil {
			return err
		}
	}
	_ = unix.Unlinkat(own.FD, spare, 0)   // there is seldom one
	defer unix.Unlinkat(own.FD, spare, 0) //nolint:errcheck // likewise
	out, back := exchange, exchange
	if c.New.Kind == Absent {
		out = func(d1 int, n1 string, d2 int, n2 string) error { return renameToNew(d2, n2, d1, n1) }
		back = renameToNew
	} else if err := create(own, spare, c.New); err != nil {
		return err
	} else if err := renameToNew(own.FD, spare, dir.FD, name); !errors.Is(err, unix.EEXIST) {
		return err
	}
	if err := out(own.FD, spare, dir.FD, name); err != nil {
		return err
	}
	displaced, err := readFile(own, spare, maxBytes)
	if err != nil || displaced.Version() != c.Old.Version() {
		return errors.Join(errEdited, s.remember(c.Path, displaced), back(own.FD, spare, dir.FD, name))
	}
	return nil
}

func replace(dir *nofollow.Dir, name string, c Change) error {
	var st unix.Stat_t
	if dir.Stat(name, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && st.Nlink == 1 && (c.New.Kind == Plain || c.New.Kind == Program) &&
		overwrite(dir, name, c.New) == nil {
		return nil
	}
	if err := unix.Unlinkat(dir.FD, name, 0); err != nil && !errors.Is(err, unix.ENOENT) || c.New.Kind == Absent {
		return err
	}
	return create(dir, name, c.New)
}

// RemoveEmpty removes the real directory at path, if it is empty, and reports whether it has.
func RemoveEmpty(path string) bool {
	return beside(path, false, func(dir *nofollow.Dir, name string) error { return unix.Unlinkat(dir.FD, name, unix.AT_REMOVEDIR) }) == nil
}

// Prepare makes sure that the real path has something for the copy to be mounted on.
func (r *Root) Prepare() error {
	if fspath.Exists(r.Path) {
		return nil
	}
	if r.Dir && !r.Made {
		if r.Made = true; r.Save() != nil {
			return os.ErrPermission
		}
	}
	return beside(r.Path, false, func(dir *nofollow.Dir, name string) error {
		if r.Dir {
			return unix.Mkdirat(dir.FD, name, 0o777)
		}
		return unix.Symlinkat(Placeholder, dir.FD, name)
	})
}

func (r *Root) removePlaceholder() {
	if r.Made {
		RemoveEmpty(r.Path)
	} else if target, _ := os.Readlink(r.Path); target == Placeholder {
		_ = beside(r.Path, false, func(dir *nofollow.Dir, name string) error { return unix.Unlinkat(dir.FD, name, 0) }) // it leads nowhere if it stays
	}
}

// Remove takes away the real root, with nothing mounted on it, and forgets the copy. It fails if the user has changed it since the copy was made.
func (r *Root) Remove() error {
	real, err := r.readReal(nil)
	if err != nil {
		return err
	}
	for rel, f := range real.files {
		if f.Version() != r.Base[rel] {
			return errEdited
		}
	}
	for rel, f := range real.files {
		if err := r.store.Apply(Change{Path: filepath.Join(r.Path, rel), Old: f}); err != nil {
			return err
		}
	}
	for i := len(real.dirs) - 1; i >= 0; i-- {
		RemoveEmpty(filepath.Join(r.Path, real.dirs[i]))
	}
	return r.Forget()
}
