// Package tracked keeps git from taking a hidden file for a changed one, which it would then fail to read.
//
// Git reads a tracked file only if its status differs from the one in the index. So such a file is hidden by a
// cover, an unreadable file of the same size in the state directory, and the index is given the cover's status.
// Every sandbox uses the same cover. To git outside, that is as if the file had been touched: it compares the
// content, finds what it would have found, and may put the real status back.
package tracked

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/profile"
)

// coversDir is in the state directory. A cover holds nothing, and is made again if it is missing.
const coversDir = "covers"

// maxCovers bounds the mounts. Git takes any further file for a changed one.
const maxCovers = 500

// Covers gives the cover of each hidden file that git tracks, by path.
type Covers map[string]Cover

// A Cover is comparable: a sandbox that was built with another one is out of date.
type Cover struct {
	Path string
	// inode is the cover's, and hidden that of the file, which loses its mount when it is replaced.
	inode, hidden uint64
	// changed tells the file from a new one, which is often given the same inode.
	changed unix.Timespec
}

// Paths returns the paths of the covers, by those of the files.
func (c Covers) Paths() map[string]string {
	paths := map[string]string{}
	for file, cover := range c {
		paths[file] = cover.Path
	}
	return paths
}

func mayNeedCover(p fsplan.Point) bool {
	return p.Access == rules.Hidden && p.Outer == rules.Writable && !p.Masked && (p.Kind == fspath.File || p.Kind == fspath.Dir)
}

// Hide makes the covers for a policy, and has each index that the command may change list their status.
// It does what it can: the file is hidden in any case, and a failure of git's is explained.
func Hide(policy *profile.Policy) (covers Covers) {
	var hidden []string
	for _, p := range policy.Files.Points {
		if mayNeedCover(p) {
			hidden = append(hidden, p.Path)
		}
	}
	for _, root := range policy.Files.Checkouts {
		var names []string
		for _, path := range hidden {
			if path != root && fspath.Within(path, root) {
				names = append(names, path[len(root)+1:])
			}
		}
		if len(names) == 0 {
			continue
		}
		repo, _ := git.Find(root)
		if repo.GitDir == "" || policy.Files.Rules.Access(repo.GitDir) != rules.Writable {
			continue
		}
		_ = git.Restat(repo.GitDir, func(name []byte, listed git.Listed) *unix.Stat_t {
			if len(covers) == maxCovers || !withinAny(string(name), names) {
				return nil
			}
			// The index is the command's to write, so a name may lead anywhere.
			path := fspath.Child(root, string(name))
			var real unix.Stat_t
			if path != fspath.RealPath(path) || policy.Files.Rules.Access(path) != rules.Hidden || unix.Lstat(path, &real) != nil || real.Mode&unix.S_IFMT != unix.S_IFREG {
				return nil
			}
			listed.Size = cmp.Or(listed.Size, real.Size)
			cover, status := MakeCover(policy.Places.State, listed)
			if status != nil {
				if covers == nil {
					covers = Covers{}
				}
				covers[path] = Cover{fspath.RealPath(filepath.Join(policy.Places.State, cover)), status.Ino, real.Ino, real.Ctim}
			}
			return status
		})
	}
	return covers
}

// withinAny takes names in the order of [fspath.Compare], of which none lies within another.
func withinAny(name string, names []string) bool {
	i, found := slices.BinarySearchFunc(names, name, fspath.Compare)
	return found || i > 0 && fspath.Within(name, names[i-1])
}

// longAgo is each cover's time. Git reads a file that is no older than its index, whatever the status.
const longAgo = 1

func modeOf(listed git.Listed) os.FileMode {
	if listed.Executable {
		return 0o100
	}
	return 0
}

// IsCover reports whether a status is that of a cover that will do for a file.
func IsCover(status *unix.Stat_t, listed git.Listed) bool {
	return status.Size == listed.Size && os.FileMode(status.Mode)&os.ModePerm == modeOf(listed) && status.Mtim.Sec == longAgo
}

// MakeCover returns where a cover is, from the state directory. It returns no status if it fails.
func MakeCover(state string, listed git.Listed) (name string, status *unix.Stat_t) {
	name, status = filepath.Join(coversDir, fmt.Sprintf("%d.%o", listed.Size, modeOf(listed))), new(unix.Stat_t)
	dir, path := filepath.Join(state, coversDir), filepath.Join(state, name)
	if unix.Lstat(path, status) != nil {
		_ = os.MkdirAll(dir, 0o700)
		draft, err := os.CreateTemp(dir, ".new")
		if err != nil {
			return "", nil
		}
		// Of runs that start together, the first keeps the name.
		long := []unix.Timeval{{Sec: longAgo}, {Sec: longAgo}}
		if cmp.Or(draft.Truncate(listed.Size), draft.Chmod(modeOf(listed)), draft.Close(), unix.Utimes(draft.Name(), long)) == nil {
			_ = os.Link(draft.Name(), path)
		}
		_ = os.Remove(draft.Name())
	}
	if unix.Lstat(path, status) != nil || status.Size != listed.Size {
		return "", nil
	}
	return name, status
}
