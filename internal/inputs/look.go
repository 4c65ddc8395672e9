package inputs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// An Aspect is what a look finds out about a path.
type Aspect uint8

const (
	// Kind is whether anything is there, whether that is a file, a directory or a link, and where a link points.
	Kind Aspect = iota + 1
	// Status is where the path leads, the owner and permissions of that, and a file's size, times and content.
	Status
	// Entries is Status, and a directory's entries. Only this covers a directory's size, times and count of links.
	Entries
)

// Note comes before a look at a path that is made in some other way than by this package.
func Note(path string, what Aspect) {
	if r := current.Load(); r != nil {
		r.note(path, what)
	}
}

// Unwatchable says that the result depends on something else than files, and must not be kept.
func Unwatchable() {
	if r := current.Load(); r != nil {
		r.drop()
	}
}

// Recheck says that the result holds only while same reports true. That is for an input whose changes this package cannot see.
// It is called each time that the result is wanted.
func Recheck(same func() bool) {
	if r := current.Load(); r != nil {
		r.recheck(same)
	}
}

// Failed takes the error of a look. One that the path does not explain, such as a lack of descriptors, will pass with no event.
func Failed(err error) {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case 0, syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.EACCES, syscall.ELOOP, syscall.ENXIO:
	default:
		Unwatchable()
	}
}

// Stat is [os.Stat].
func Stat(path string) (fs.FileInfo, error) {
	Note(path, Status)
	return os.Stat(path)
}

// Lstat is [os.Lstat].
func Lstat(path string) (fs.FileInfo, error) {
	Note(path, Status)
	return os.Lstat(path)
}

// Readlink is [os.Readlink].
func Readlink(path string) (string, error) {
	Note(path, Kind)
	return os.Readlink(path)
}

// EvalSymlinks is [filepath.EvalSymlinks].
func EvalSymlinks(path string) (string, error) {
	Note(path, Status)
	return filepath.EvalSymlinks(path)
}

// ReadFile is [os.ReadFile].
func ReadFile(path string) ([]byte, error) {
	Note(path, Status)
	data, err := os.ReadFile(path)
	Failed(err)
	return data, err
}

// ReadDir is [os.ReadDir], under the terms of [List].
func ReadDir(dir string) ([]fs.DirEntry, error) { return List(dir, os.ReadDir) }

// List returns what list does, which must be all of dir's entries. Only their names and types may be used. That lets a result
// outlast a file that comes and goes, or that is saved by renaming another over it, as an agent does in the home directory all the time.
func List(dir string, list func(string) ([]fs.DirEntry, error)) ([]fs.DirEntry, error) {
	r := current.Load()
	if r == nil {
		return list(dir)
	}
	keep := r.noteListing(dir)
	entries, err := list(dir)
	keep(entries, err)
	return entries, err
}

// Glob is [filepath.Glob].
func Glob(pattern string) ([]string, error) {
	if dir := filepath.Dir(pattern); strings.ContainsAny(dir, `*?[\`) {
		Unwatchable()
	} else {
		Note(dir, Entries)
	}
	return filepath.Glob(pattern)
}

// DirFS is [os.DirFS].
func DirFS(dir string) fs.FS { return dirFS(dir) }

type dirFS string

func (d dirFS) Open(name string) (fs.File, error) {
	Note(string(d)+"/"+name, Entries)
	f, err := os.DirFS(string(d)).Open(name)
	Failed(err)
	return f, err
}
