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
//
// Notes are paths, because a later run finishes the sweep from the journal if
// this one is killed, and they are never withdrawn. So no rename may take a
// guarded repository to a path that has been noted: see exposedByMove.

var (
	// armingParts are the names in a git directory that make it run programs.
	armingParts = []string{"hooks", "config", "config.worktree", "commondir"}
	// gitParts are those, and the names that make a directory a git directory.
	gitParts = []string{"hooks", "config", "config.worktree", "commondir", ".git", "HEAD", "objects", "refs"}
)

// maxTouched bounds the memory that notes take. Past it, such names are refused.
const maxTouched = 100000

// note records a change that is about to be made at path. It returns false if there is no room.
func (g *Gate) note(path string) bool {
	// A directory named "hooks" can itself be a checkout or a git directory, so both count.
	if dir := profile.Parent(path); filepath.Base(dir) == "hooks" && !g.notePart(dir) {
		return false
	}
	return g.notePart(path)
}

func (g *Gate) notePart(path string) bool {
	if !g.WatchRepos || !slices.Contains(gitParts, filepath.Base(path)) || g.touched[path] {
		return true
	}
	if len(g.touched) >= maxTouched {
		return false
	}
	g.touched[path] = true
	if g.needsSweep(path) {
		g.sweepLater(gitDirOf(path))
	}
	return true
}

// gitDirOf returns the git directory that a path ending in one of gitParts may be, or be in.
func gitDirOf(part string) string {
	if filepath.Base(part) == ".git" {
		return part
	}
	return profile.Parent(part)
}

// needsSweep is false for a repository whose configuration is closed, or is open by the user's choice.
func (g *Gate) needsSweep(part string) bool {
	if g.isLifted(part) {
		return false
	}
	config := profile.Parent(part) + "/config"
	return filepath.Base(part) == ".git" || g.Rules.Access(config) == profile.Writable && !g.armsGit(config) && !g.isLifted(config)
}

func (g *Gate) sweepLater(gitDir string) {
	if !g.toSweep[gitDir] {
		g.toSweep[gitDir] = true
		g.Touching(gitDir)
	}
}

// Touched returns the git directories, and ".git" files, that the command may have made or armed.
func (g *Gate) Touched() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Keys(g.toSweep))
}

func (g *Gate) isLifted(path string) bool {
	return slices.ContainsFunc(g.Lifted, func(p profile.Pattern) bool { return p.Covers(path) })
}

// guards reports whether the ".git" at this path, if there is one, is the user's own.
func (g *Gate) guards(dotGit string) bool {
	return g.WatchRepos && !g.touched[dotGit] && !g.isOpen(dotGit) && !g.Rules.Vendored(dotGit)
}

// armsGit reports whether path is one by which a guarded repository runs programs.
func (g *Gate) armsGit(path string) bool {
	i := strings.LastIndex(path, "/.git/")
	if i < 0 {
		return false
	}
	dotGit := path[:i+len("/.git")]
	part, _, _ := strings.Cut(path[len(dotGit)+1:], "/")
	return slices.Contains(armingParts, part) && g.guards(dotGit) && !g.isOpen(path) && !g.isLifted(strings.TrimSuffix(path, ".lock"))
}

func (g *Gate) notesBeneath(dir string) []string {
	var parts []string
	for part := range g.touched {
		if part != dir && profile.Within(part, dir) {
			parts = append(parts, part)
		}
	}
	return parts
}

// noteMove makes the notes follow a directory that has been renamed.
func (g *Gate) noteMove(from, to string) {
	for _, old := range g.notesBeneath(from) {
		part := to + old[len(from):]
		g.touched[part] = true
		// What was armed among packages is still armed where it is guarded.
		if g.needsSweep(part) || g.toSweep[gitDirOf(old)] && !g.isLifted(part) {
			g.sweepLater(gitDirOf(part))
		}
	}
}
