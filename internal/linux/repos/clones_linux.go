package repos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/held"
	"sbx/internal/linux/gate"
	"sbx/internal/rules"
)

// A clone or worktree may go, or move, with its agent settings. A command can give any directory a ".git", and
// take it out of any index. But git clones only into an empty directory, so one that had files when a command
// gave it its ".git" is recorded as adopted, for every later run of every workspace.

// adoptedDir, from [Judge.Runs], ends in the version of its format. It has an empty file for each such directory.
const adoptedDir = "../adopted/1"

const cannotRecord = "sbx cannot record in its state that this directory has become a repository"

// adoptedName follows the directory wherever it moves. Where births are not recorded, a later one may inherit it.
func adoptedName(dir string) string {
	var st unix.Stat_t
	_ = unix.Lstat(dir, &st) // what has gone is no clone either way
	return adoptedDir + "/" + strings.ReplaceAll(cmp.Or(fspath.Identity(dir), fmt.Sprint(st.Ino)), " ", "-")
}

func (j *Judge) adopt(dir string) error {
	name := gate.HandleOf(j.Runs) + "/" + adoptedName(dir)
	err := os.WriteFile(name, nil, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		for _, parent := range []string{filepath.Dir(adoptedDir), adoptedDir} {
			_ = unix.Mkdirat(j.Runs, parent, 0o700) // the write says what is wrong
		}
		return os.WriteFile(name, nil, 0o600)
	}
	return err
}

// adopting runs a call that may make a ".git", and first records its directory if that thereby becomes a checkout.
func (j *Judge) adopting(e gate.Entry, call func() string) string {
	dir := e.Above(fspath.Parent(e.Path())).Handle()
	if e.Exists() || fspath.IsEmptyDir(dir) || !j.Rules.GuardsRepo(e.Path()) {
		return call()
	} else if j.adopt(dir) != nil {
		return cannotRecord
	}
	defer j.adopt(dir) //nolint:errcheck // only on an overlay does the call give the directory another identity
	return call()
}

// IsClone reports whether dir, which has or had a ".git", is a checkout of its own and not just a part of another.
func (j *Judge) IsClone(dir string) bool {
	return errors.Is(unix.Faccessat(j.Runs, adoptedName(dir), unix.F_OK, 0), unix.ENOENT) && !isTrackedFromAbove(dir)
}

// isTrackedFromAbove reports whether a repository around dir tracks files in it, or may.
func isTrackedFromAbove(dir string) (tracked bool) {
	for top := dir; top != "/" && !tracked; {
		top = fspath.Parent(top)
		if gitDir := git.Target(fspath.Child(top, ".git")); gitDir != "" {
			prefix := []byte(strings.TrimPrefix(dir[len(top):], "/") + "/")
			isInside := func(path []byte) bool { return bytes.HasPrefix(path, prefix) }
			if git.Staged(gitDir, git.HashSize(gitDir), isInside, func(string, git.Item, bool) { tracked = true }) != nil {
				return true
			}
		}
	}
	return tracked
}

// restrains reports whether the directory at e holds an agent's settings or hooks, or may.
func (j *Judge) restrains(e gate.Entry) bool {
	return fs.WalkDir(os.DirFS(e.Handle()), ".", func(rel string, found fs.DirEntry, err error) error {
		switch path := filepath.Join(e.Path(), rel); {
		case fspath.IsAbsent(err):
		case found != nil && found.IsDir() && (found.Name() == ".git" || j.Rules.ProjectTop(path) == ""):
			return fs.SkipDir
		case err != nil:
			return err
		case !found.IsDir() && j.Rules.Access(path) != rules.Writable && j.Rules.HeldRoot(path) != "" && !held.IsOnlyContent(path):
			return fs.ErrExist
		}
		return nil
	}) != nil
}
