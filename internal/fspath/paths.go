// Package fspath works on clean, absolute paths: their text, the links on them, and what is there.
package fspath

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sbx/internal/inputs"
)

// These work on the text of a path, and never look at the file system.

func Absolute(anchor, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(anchor, path)
}

func ExpandHome(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}

// Within reports whether path is dir or lies beneath it. Both are clean and absolute.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Child is filepath.Join for a clean directory and one name.
func Child(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// Parent is filepath.Dir for a clean, absolute path.
func Parent(path string) string { return path[:max(1, strings.LastIndexByte(path, '/'))] }

// Compare orders paths so that a directory comes just before all that it holds.
func Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			if a[i] == '/' || b[i] != '/' && a[i] < b[i] {
				return -1
			}
			return 1
		}
	}
	return cmp.Compare(len(a), len(b))
}

// PinPrefix starts the name of an empty directory that a run puts in a
// placeholder, to keep another run from removing that.
const PinPrefix = ".sbx-pin-"

// IsPlaceholder reports whether dir, newly opened, could be a sandbox's
// reservation of its name: it holds nothing but pins.
func IsPlaceholder(dir *os.File) (bool, error) {
	for {
		names, err := dir.Readdirnames(1)
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil || !strings.HasPrefix(names[0], PinPrefix) {
			return false, err
		}
	}
}

// IsReserved reports whether the directory at path is a placeholder, or has just gone as one does.
func IsReserved(path string) bool {
	dir, err := OpenDir(path)
	if err != nil {
		return IsAbsent(err)
	}
	defer dir.Close()
	vacant, err := IsPlaceholder(dir)
	return vacant || IsAbsent(err)
}

// Exists reports whether there is anything at path, be it a broken link.
func Exists(path string) bool {
	inputs.Note(path, inputs.Kind)
	_, err := os.Lstat(path)
	return err == nil
}

// MakePrivate closes the directory that info describes to other users. It refuses one that someone else made first, as anyone can in /tmp.
func MakePrivate(dir string, info fs.FileInfo) error {
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a directory of your own", dir)
	} else if info.Mode().Perm() != 0o700 {
		return os.Chmod(dir, 0o700)
	}
	return nil
}

// CouldWrite reports whether this process could write to path, or else make it.
func CouldWrite(path string) bool {
	const writable = 2 // W_OK
	err := syscall.Access(path, writable)
	if (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG)) && path != "/" {
		return CouldWrite(Parent(path))
	}
	return err == nil
}
