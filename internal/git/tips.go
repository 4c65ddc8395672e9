package git

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"sbx/internal/inputs"
)

// maxLooseRefs bounds what a command can make sbx read.
const maxLooseRefs = 20000

var errRefs = errors.New("the refs are not all ordinary files, or there are too many")

// GitDirs returns common, and the git directories of its linked worktrees.
func GitDirs(common string) []string {
	dirs := []string{common}
	entries, _ := inputs.ReadDir(filepath.Join(common, "worktrees")) // few repositories have any
	for _, e := range entries {
		dirs = append(dirs, filepath.Join(common, "worktrees", e.Name()))
	}
	return dirs
}

// Tips visits each ref that names an object, and each detached HEAD. A packed
// ref comes before the loose one that overrides it. After an error, git may see others.
func Tips(common string, gitDirs []string, visit func(ref, object string)) error {
	packed, err := ReadFile(filepath.Join(common, "packed-refs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(packed)) {
		if object := leadingObject(line); object != "" {
			visit(strings.TrimSpace(line[len(object):]), object)
		}
	}
	read := func(path, ref string) error {
		data, err := ReadFile(path)
		if object := leadingObject(string(data)); object != "" {
			visit(ref, object)
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if target := HeadBranch(data); target != "" && !strings.HasPrefix(target, "refs/") {
			return errRefs // it leads to a file that is not visited
		}
		return err
	}
	for _, dir := range gitDirs {
		if err := read(filepath.Join(dir, "HEAD"), "HEAD"); err != nil {
			return err
		}
	}
	count := 0
	inputs.Note(filepath.Join(common, "refs"), inputs.Entries)
	return filepath.WalkDir(filepath.Join(common, "refs"), func(path string, e fs.DirEntry, err error) error {
		if count++; err != nil || e.IsDir() {
			inputs.Note(path, inputs.Entries)
			return err
		} else if !e.Type().IsRegular() || count > maxLooseRefs {
			return errRefs
		}
		return read(path, path[len(common)+1:])
	})
}

// leadingObject returns the name of an object that text starts with, or "".
func leadingObject(text string) string {
	if n := len(text) - len(strings.TrimLeft(text, "0123456789abcdefABCDEF")); n == 40 || n == 64 {
		return strings.ToLower(text[:n])
	}
	return ""
}
