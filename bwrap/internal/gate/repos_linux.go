package gate

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/profile"
)

// The search for nested repositories is bounded, but the gate sees every
// change. It closes the hooks and configuration of any ".git" that the command
// did not make, and notes those that it did, to be swept when the run ends.

// gitParts are the names that make a directory a git directory, or make one run programs.
var gitParts = []string{".git", "HEAD", "objects", "refs", "config", "config.worktree", "commondir", "hooks"}

// maxTouched bounds the memory that notes take. Past it, such names are refused.
const maxTouched = 100000

// note records a change that is about to be made at path.
func (g *Gate) note(path string) bool {
	// A directory named "hooks" can itself be a checkout or a git directory, so both count.
	if dir := profile.Parent(path); filepath.Base(dir) == "hooks" && !g.notePart(dir) {
		return false
	}
	return g.notePart(path)
}

func (g *Gate) notePart(path string) bool {
	if !g.WatchRepos || !slices.Contains(gitParts, filepath.Base(path)) {
		return true
	}
	if len(g.touched) >= maxTouched {
		return g.touched[path]
	}
	g.touch(path)
	return true
}

func (g *Gate) touch(path string) {
	if !g.touched[path] {
		if g.touched[path] = true; g.needsSweep(path) {
			g.Touching(profile.Parent(path))
		}
	}
}

// needsSweep is false for a repository whose configuration is closed, or is open by the user's choice.
func (g *Gate) needsSweep(path string) bool {
	config := profile.Parent(path) + "/config"
	return !g.isLifted(path) && (filepath.Base(path) == ".git" ||
		g.Rules.Access(config) == profile.Writable && !g.armsGit(config) && !g.isLifted(config))
}

// noteMove keeps the notes true after a directory has been renamed.
func (g *Gate) noteMove(from, to string) {
	for _, path := range slices.Collect(maps.Keys(g.touched)) {
		if path != from && profile.Within(path, from) {
			g.touch(to + path[len(from):])
		}
	}
}

func (g *Gate) isLifted(path string) bool {
	return slices.ContainsFunc(g.Lifted, func(p profile.Pattern) bool { return p.Covers(path) })
}

// armsGit reports whether path is one by which a repository that was already there runs programs.
func (g *Gate) armsGit(path string) bool {
	i := strings.LastIndex(path, "/.git/")
	if i < 0 || !g.WatchRepos {
		return false
	}
	gitDir := path[:i+len("/.git")]
	first, _, _ := strings.Cut(path[len(gitDir)+1:], "/")
	return slices.Contains([]string{"hooks", "config", "config.worktree", "commondir"}, first) &&
		!g.touched[gitDir] && !g.isOpen(path) && !g.isLifted(strings.TrimSuffix(path, ".lock")) && !profile.IsVendored(gitDir)
}

// Touched returns the directories in which the command may have made, or armed, a repository.
func (g *Gate) Touched() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	dirs := map[string]bool{}
	for path := range g.touched {
		if g.needsSweep(path) {
			dirs[profile.Parent(path)] = true
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}
