package repos

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/linux/gate"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// MovesWhole lets a directory move, with its protected names, to where it is as well protected.
// Only a clone or worktree may take an agent's settings away with it.
func (j *Judge) MovesWhole(from, to gate.Entry) bool {
	isPlain := func(path string) bool { return fspath.Resolver{}.Kind(path) != fspath.Link }
	if !j.Rules.MovesWhole(from.Path(), to.Path(), isPlain, git.IsGitDir) || j.Closes(from, fspath.Dir) || j.Closes(to, fspath.Dir) {
		return false
	}
	staysBeside := fspath.Parent(from.Path()) == fspath.Parent(to.Path())
	takesAlong := func(dotGit gate.Entry) bool {
		st, err := dotGit.Stat()
		return err == nil && gate.KindOf(st) != fspath.Link && (staysBeside || !looksAround(dotGit, gate.KindOf(st)))
	}
	if dotGit := from.In(".git"); dotGit.Exists() {
		return takesAlong(dotGit) && (j.IsClone(from.Path()) || !j.restrains(from))
	}
	// Another git directory than a ".git" is known by its path, at which a command could then make its own.
	return rules.GitDirAbove(from.Path()) == "" && !j.restrains(from) && fs.WalkDir(os.DirFS(from.Handle()), ".", func(rel string, found fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case found.Name() == ".git" && !takesAlong(from.In(rel)), found.Name() != ".git" && found.IsDir() && isGitDir(from.In(rel)):
			return fs.ErrExist
		case found.IsDir() && (found.Name() == ".git" || rules.IsDependencyFolder(found.Name())):
			return fs.SkipDir
		}
		return nil
	}) == nil
}

// looksAround reports whether git might find something by a path that leaves the checkout, and so would lead elsewhere after a move.
func looksAround(dotGit gate.Entry, kind fspath.Kind) bool {
	if kind == fspath.File {
		data, _ := git.ReadFile(dotGit.Handle())                                                                      // what cannot be read is not absolute
		return !strings.HasPrefix(string(data), "gitdir: /") && worktreeDir(data, fspath.Parent(dotGit.Path())) == "" // which the sweep will judge
	}
	config, err := git.ReadConfig(dotGit.In("config").Handle())
	return err != nil || slices.ContainsFunc(config, func(e git.Entry) bool { return !config.Inert(e, filepath.IsAbs) })
}

// worktreeDir returns the directory of a linked worktree that the ".git" file of a checkout names, or "".
func worktreeDir(dotGit []byte, checkout string) string {
	path, ok := strings.CutPrefix(strings.TrimRight(string(dotGit), "\r\n"), "gitdir: ")
	if dir := fspath.RealPath(fspath.Absolute(checkout, path)); ok && strings.HasSuffix(fspath.Parent(dir), "/.git/worktrees") {
		return dir
	}
	return ""
}

// movedWorktree lets "git worktree move" write both ends of the link again, as it does since 2.48. A command could
// do as much by removing the worktree and making it again.
func (j *Judge) movedWorktree(from, to string) {
	if (fspath.Resolver{}).Kind(to+"/.git") != fspath.File {
		return
	}
	fd, err := nofollow.OpenPath(unix.AT_FDCWD, to, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return // it has moved on
	}
	defer unix.Close(fd)
	dotGit, err := gate.NewEntry(fd, to+"/.git")
	data, _ := git.ReadFile(dotGit.Handle()) // what cannot be read names nothing
	if dir := worktreeDir(data, from); dir != "" && err == nil && j.Watch {
		j.relinkable.Store(dir+"/gitdir", true)
		j.note(dotGit.Above(to), note{name: ".git"})
	}
}
