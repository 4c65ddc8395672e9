package repos

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/linux/gate"
)

// MovesWhole lets a clone or worktree move, with its protected names, to where it is as well protected.
func (j *Judge) MovesWhole(from, to gate.Entry) bool {
	dotGit := from.In(".git")
	st, err := dotGit.Stat()
	if err != nil || gate.KindOf(st) == fspath.Link || fspath.Parent(from.Path()) != fspath.Parent(to.Path()) && looksAround(dotGit, gate.KindOf(st)) {
		return false
	}
	isPlain := func(path string) bool { return fspath.Resolver{}.Kind(path) != fspath.Link }
	return j.Rules.MovesWhole(from.Path(), to.Path(), isPlain, git.IsGitDir)
}

// looksAround reports whether git might find something by a path that leaves the checkout, and so would lead elsewhere after a move.
func looksAround(dotGit gate.Entry, kind fspath.Kind) bool {
	if kind == fspath.File {
		data, _ := git.ReadFile(dotGit.Handle()) // what cannot be read is not absolute
		return !strings.HasPrefix(string(data), "gitdir: /")
	}
	config, err := git.ReadConfig(dotGit.In("config").Handle())
	return err != nil || slices.ContainsFunc(config, func(e git.Entry) bool { return !config.Inert(e, filepath.IsAbs) })
}

// movedWorktree lets "git worktree move" record where the checkout is now. A command could do as much by removing the worktree and making it again.
func (j *Judge) movedWorktree(checkout string) {
	if dotGit := checkout + "/.git"; (fspath.Resolver{}).Kind(dotGit) == fspath.File {
		if dir := git.Target(dotGit); dir != "" && startsRepo(dir) {
			j.relinkable.Store(dir+"/gitdir", true)
		}
	}
}
