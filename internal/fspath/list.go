package fspath

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"sbx/internal/inputs"
)

// OpenDir opens a directory to list it.
func OpenDir(dir string) (*os.File, error) { return Open(dir, syscall.O_DIRECTORY) }

// Open is [os.OpenFile] less the five system calls with which that finds that a file cannot be polled. What it makes is private.
func Open(path string, flags int) (*os.File, error) {
	fd, err := OpenRaw(path, flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// OpenRaw is [Open] for a bare descriptor.
func OpenRaw(path string, flags int) (int, error) {
	if flags&syscall.O_ACCMODE == syscall.O_RDONLY {
		inputs.Note(path, inputs.Entries)
	}
	return OpenUnnoted(path, flags)
}

// OpenUnnoted is [OpenRaw] for a caller that learns of changes by itself, and so takes no [inputs.Note].
func OpenUnnoted(path string, flags int) (int, error) {
	for {
		if fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0o600); err == nil {
			return fd, nil
		} else if !errors.Is(err, syscall.EINTR) {
			inputs.Failed(err)
			return -1, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// ReadDir is [inputs.ReadDir] without the sorting.
func ReadDir(dir string) ([]fs.DirEntry, error) { return inputs.List(dir, readDir) }

func readDir(dir string) ([]fs.DirEntry, error) {
	fd, err := OpenUnnoted(dir, syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	return f.ReadDir(-1)
}

func IsEmptyDir(path string) bool {
	f, err := OpenDir(path)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// An Entry is a name in a directory.
type Entry struct {
	Name string
	Kind Kind
}

// List is [ReadDir] with each entry's Kind.
func List(dir string) ([]Entry, error) {
	listing, err := ReadDir(dir)
	return EntriesOf(listing), err
}

// EntriesOf gives each entry's Kind.
func EntriesOf(listing []fs.DirEntry) []Entry {
	entries := make([]Entry, len(listing))
	for i, e := range listing {
		entries[i] = Entry{e.Name(), kindOf(e.Type())}
	}
	return entries
}
