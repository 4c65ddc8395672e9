// Package fspath works on clean, absolute paths: their text, the links on them, and what is there.
package fspath

import (
	"cmp"
	"path/filepath"
	"strings"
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
