package held

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// A Kind is what git tells apart.
type Kind byte

// The kinds.
const (
	Absent  Kind = 0
	Plain   Kind = 'f'
	Program Kind = 'x'
	Link    Kind = 'l'
)

// A File is one reading of what is at a path.
type File struct {
	Kind Kind
	// Data is the content, or a link's target.
	Data     []byte
	perm     uint32
	modified time.Time
	// stat is from before Data was read.
	stat unix.Stat_t
}

// A Version stands for a file's kind and content. It is "" for none.
type Version string

// Version returns f's.
func (f File) Version() Version {
	if f.Kind == Absent {
		return ""
	}
	return Version(fmt.Sprintf("%c%x", f.Kind, sha256.Sum256(f.Data)))
}

// Placeholder is the target of the link that stands in for a file which exists only as a copy, while that
// is mounted on it. No command can make anything there, so to every program outside the file is still missing.
const Placeholder = "/proc/held-by-sbx"

// These bound what is read of one root.
const (
	maxFiles = 5000
	maxBytes = 64 << 20
)

var errTooLarge = fmt.Errorf("it has more than %d files or %d MiB", maxFiles, maxBytes>>20)

// A tree is one reading of a root, or of its copy, by the paths from it.
type tree struct {
	files map[string]File
	// dirs has parents first.
	dirs []string
	size int
}

// readTree leaves out what skip picks, and sockets and the like.
func readTree(parent *nofollow.Dir, name string, skip func(rel string) bool) (*tree, error) {
	t := &tree{files: map[string]File{}}
	return t, t.add(parent, name, ".", skip)
}

func (t *tree) add(parent *nofollow.Dir, name, rel string, skip func(string) bool) error {
	if skip(rel) {
		return nil
	} else if !utf8.ValidString(rel) {
		return errors.New("a name in it is not UTF-8")
	} else if len(t.files)+len(t.dirs) > maxFiles {
		return errTooLarge
	}
	f, err := readFile(parent, name, maxBytes-t.size)
	if !errors.Is(err, unix.EISDIR) {
		if t.size += len(f.Data); f.Kind != Absent {
			t.files[rel] = f
		}
		return err
	}
	dir, err := parent.Open(name, nofollow.Read)
	if nofollow.Gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	t.dirs = append(t.dirs, rel)
	names, err := dir.Names()
	for i := 0; err == nil && i < len(names); i++ {
		err = t.add(dir, names[i], path.Join(rel, names[i]), skip)
	}
	return err
}

// readFile fails with EISDIR for a directory.
func readFile(dir *nofollow.Dir, name string, most int) (f File, err error) {
	var st unix.Stat_t
	switch err = dir.Stat(name, &st); {
	case err != nil:
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		return f, unix.EISDIR
	case st.Mode&unix.S_IFMT == unix.S_IFLNK:
		var target string
		if target, err = dir.Readlink(name); err == nil && target != Placeholder {
			f = File{Kind: Link, Data: []byte(target)}
		}
	case st.Mode&unix.S_IFMT == unix.S_IFREG:
		var opened *os.File
		if opened, err = dir.OpenFile(name, &st); err != nil {
			break
		}
		defer opened.Close()
		f = File{Kind: Plain, perm: uint32(st.Mode) & 0o777, modified: time.Unix(st.Mtim.Unix()), stat: st} //nolint:unconvert // it is narrower on macOS
		if f.perm&0o100 != 0 {
			f.Kind = Program
		}
		if st.Size > int64(most) {
			return File{}, errTooLarge
		}
		f.Data, err = io.ReadAll(io.LimitReader(opened, int64(most)))
	}
	if nofollow.Gone(err) {
		return File{}, nil
	}
	return f, err
}

// inDir runs use on the directory at rel from top. With create, it makes those that are missing.
func inDir(top *nofollow.Dir, rel string, create bool, use func(*nofollow.Dir) error) error {
	if rel == "." || rel == "" {
		return use(top)
	}
	first, rest, _ := strings.Cut(rel, "/")
	if create {
		_ = unix.Mkdirat(top.FD, first, 0o777) // the open says what is wrong
	}
	dir, err := top.Open(first, nofollow.Read)
	if err != nil {
		return err
	}
	defer dir.Close()
	return inDir(dir, rest, create, use)
}

// beside runs use on the real directory that holds path, which it reaches by no link.
func beside(path string, create bool, use func(dir *nofollow.Dir, name string) error) error {
	fd, err := openRealDir(fspath.Parent(path))
	if errors.Is(err, unix.ENOENT) && create {
		return beside(fspath.Parent(path), true, func(above *nofollow.Dir, name string) error {
			return inDir(above, name, true, func(dir *nofollow.Dir) error { return use(dir, filepath.Base(path)) })
		})
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(&nofollow.Dir{FD: fd}, filepath.Base(path))
}

// ReadReal reads the real file at path.
func ReadReal(path string) (f File, err error) {
	err = beside(path, false, func(dir *nofollow.Dir, name string) (err error) {
		f, err = readFile(dir, name, maxBytes)
		return err
	})
	if nofollow.Gone(err) {
		err = nil
	}
	return f, err
}

// create makes f where there is nothing.
func create(dir *nofollow.Dir, name string, f File) error {
	if f.Kind == Link {
		return unix.Symlinkat(string(f.Data), dir.FD, name)
	}
	out, err := dir.Create(name)
	if err != nil {
		return err
	}
	return fill(dir, name, out, f)
}

// overwrite changes a regular file in place, and so under any mount of it.
func overwrite(dir *nofollow.Dir, name string, f File) error {
	fd, err := unix.Openat(dir.FD, name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return fill(dir, name, os.NewFile(uintptr(fd), name), f)
}

func fill(dir *nofollow.Dir, name string, out *os.File, f File) error {
	_, err := out.Write(f.Data)
	err = errors.Join(err, out.Truncate(int64(len(f.Data))), out.Chmod(os.FileMode(f.perm)), out.Close())
	if at := unix.NsecToTimespec(f.modified.UnixNano()); err == nil && !f.modified.IsZero() {
		_ = unix.UtimesNanoAt(dir.FD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW) // it only spares a build
	}
	return err
}

// NewFile returns a regular file with the usual mode.
func NewFile(kind Kind, data []byte) File {
	if kind == Program {
		return File{Kind: kind, Data: data, perm: 0o755}
	}
	return File{Kind: kind, Data: data, perm: 0o644}
}
