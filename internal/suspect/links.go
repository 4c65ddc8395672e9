package suspect

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/profile"
)

// walkers follow no link unless they are told to, and succeed all the same.
var walkers = []string{"tar", "find", "fd", "du", "rsync", "ls", "stat", "tree"}

// MistakenLink tells of an entry of a temporary directory that the command may have taken for
// the host's, although it is a link: it was too large to copy, and the host allows no mount.
func MistakenLink(policy *profile.Policy, layers []layer.Layer, args []string) (notice profile.Notice, ok bool) {
	dir, line := layer.DirOf(policy.Places), strings.Join(args, " ")
	for _, l := range layers {
		if !l.Linked || !strings.Contains(line, l.Path) {
			continue
		}
		named := words(line)
		if !slices.ContainsFunc(named, func(word string) bool { return slices.Contains(walkers, filepath.Base(word)) }) {
			break
		}
		var paths []string
		for _, word := range named {
			if !strings.HasSuffix(word, "/.") || filepath.Clean(word) == l.Path {
				paths = append(paths, filepath.Clean(fspath.Absolute(l.Path, word))) // a name may follow "cd" or "-C"
			}
		}
		if slices.Contains(paths, l.Path) && !slices.Contains(named, "cd") && !slices.Contains(named, "-C") && !slices.Contains(named, "ls") {
			entries, _ := fspath.ReadDir(dir.Of(l.Path)) // then nothing is said
			for _, e := range entries {
				paths = append(paths, fspath.Child(l.Path, e.Name()))
			}
		}
		for _, path := range paths {
			if !l.Covers(path) || !dir.Borrows(l.Path, path) || dir.Borrows(l.Path, fspath.Parent(path)) {
				continue
			} else if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Mode().IsRegular()) && unix.Access(path, unix.R_OK) == nil {
				return profile.Notice{
					Text: path + " is a link in the sandbox, since it is too large to copy and cannot be mounted here, so tar, find and du do not look into it",
					Hint: "end a directory's name with /. or have the tool follow links (-L, or -h for tar)",
				}, true
			}
		}
	}
	return notice, false
}
