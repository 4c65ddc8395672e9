package gate

import (
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// An Entry is a name in a directory, which may not exist. Its methods start from
// the directory that was judged, since a path from the root could be bent by a rename.
type Entry struct {
	dir int
	// id is dir's.
	id nofollow.FileID
	// name keeps its trailing slashes, which mean something to most calls.
	name string
	path string
	// Thread is the one whose call has led to it, or 0.
	Thread int
}

// NewEntry returns the entry for a real path, whose directory dir holds.
func NewEntry(dir int, path string) (Entry, error) {
	id, err := nofollow.IDOfFD(dir)
	return Entry{dir: dir, id: id, name: filepath.Base(path), path: path}, err
}

// Path is real and absolute.
func (e Entry) Path() string { return e.path }

// DirID identifies the directory that e is in.
func (e Entry) DirID() nofollow.FileID { return e.id }

// Stat follows no link.
func (e Entry) Stat() (st unix.Stat_t, err error) {
	return st, unix.Fstatat(e.dir, strings.TrimRight(e.name, "/"), &st, unix.AT_SYMLINK_NOFOLLOW)
}

// Exists reports whether there is anything at e.
func (e Entry) Exists() bool {
	_, err := e.Stat()
	return err == nil
}

// Handle is a path that leads init to e.
func (e Entry) Handle() string { return HandleOf(e.dir) + "/" + strings.TrimRight(e.name, "/") }

// Above returns one of e's parents. It, and what [Entry.In] returns, is only for looking at and opening.
func (e Entry) Above(parent string) Entry {
	return Entry{dir: e.dir, name: "." + strings.Repeat("/..", strings.Count(e.path[len(fspath.Child(parent, "")):], "/")), path: parent, Thread: e.Thread}
}

// In returns a name in the directory at e.
func (e Entry) In(name string) Entry {
	return Entry{dir: e.dir, name: e.name + "/" + name, path: fspath.Child(e.path, name), Thread: e.Thread}
}

// ID identifies what is at e. The zero value is nothing's.
func (e Entry) ID() nofollow.FileID {
	st, _ := e.Stat()
	return nofollow.IDOf(st)
}

// OpenDir returns an O_PATH descriptor of the directory at e.
func (e Entry) OpenDir() (int, error) {
	return unix.Openat(e.dir, strings.TrimRight(e.name, "/"), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// HandleOf is a path that leads init to what one of its descriptors refers to.
func HandleOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// PathOf returns where the directory that fd holds is now, however deep.
func PathOf(fd int) (string, error) {
	ownFDs, err := unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(ownFDs)
	return (&worker{Gate: &Gate{ownFDs: ownFDs}}).pathOf(fd)
}

// KindOf returns the kind of the file that st is of.
func KindOf(st unix.Stat_t) fspath.Kind {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return fspath.Dir
	case unix.S_IFLNK:
		return fspath.Link
	}
	return fspath.File
}
