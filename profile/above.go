package profile

import (
	"io/fs"
	"path/filepath"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// sourcesAbove returns the settings files between the top of the repository and a workspace that is a
// folder in it, from the top down. They can only tighten the sandbox, so they need no trust. The top is that of
// the outermost repository short of the home directory: a command can make the workspace a repository of its own.
func (p Places) sourcesAbove() (sources []source) {
	var pending []string
	for dir := fspath.Parent(p.Workspace); !p.tooBroad(dir); dir = fspath.Parent(dir) {
		if pending = append(pending, dir); !isCheckout(dir) {
			continue
		}
		for _, dir := range pending {
			sources = append([]source{
				{scope: ScopeProject, name: filepath.Join(dir, claudeDir, "settings.json"), anchor: dir, above: true},
				{scope: ScopeProject, name: filepath.Join(dir, ProjectFile), anchor: dir, above: true},
				{scope: ScopeLocal, name: filepath.Join(dir, claudeDir, "settings.local.json"), anchor: dir, above: true},
			}, sources...)
		}
		pending = nil
	}
	return sources
}

// isCheckout is false for a directory such as /tmp, where anyone could leave a ".git" and settings that stop every run.
func isCheckout(dir string) bool {
	if !fspath.Exists(fspath.Child(dir, ".git")) {
		return false
	}
	info, err := inputs.Stat(dir)
	return err != nil || info.Mode()&fs.ModeSticky == 0
}

// closesOwnWorktree reports whether a deny from above would close a linked worktree for lying in
// the main checkout, as Edit(.claude/**) would one in .claude/worktrees. That has its own copy of the settings.
func (c *collector) closesOwnWorktree(deny rules.Pattern) bool {
	if !c.above || !fspath.Within(deny.Base, c.anchor) || !deny.Covers(c.Places.Workspace) {
		return false
	}
	repo, _ := git.Find(c.Places.Workspace)
	return repo.MainRoot != repo.Root && !fspath.Within(c.anchor, repo.Root)
}
