package fspath

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

func OpenDir(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// ReadDir is os.ReadDir without the sorting.
func ReadDir(dir string) ([]fs.DirEntry, error) {
	f, err := OpenDir(dir)
	if err != nil {
		return nil, err
	}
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
	entries := make([]Entry, len(listing))
	for i, e := range listing {
		entries[i] = Entry{e.Name(), kindOf(e.Type())}
	}
	return entries, err
}
