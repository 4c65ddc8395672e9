package profile

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/gitdir"
)

// protectedPath is the Key of the rules that sbx adds against what would run later, outside the sandbox.
const protectedPath = "protected path"

func (b *builder) protectAll(repo gitdir.Repo) {
	places := b.Places
	var working []string
	for _, r := range append([]PathRule{literal(Rule{}, places.Workspace)}, b.Files.WorkingDirs...) {
		working = append(working, RealPath(r.Base))
	}
	seen := map[string]bool{places.Home: true}
	for _, dir := range append(working, places.Home) {
		b.protectNames(dir, InProject)
		for ; dir != "/" && !seen[Parent(dir)]; dir = Parent(dir) {
			seen[Parent(dir)] = true
			b.protectNames(Parent(dir), AboveProject)
		}
	}
	for _, name := range ProtectedNames {
		if name.Reach&InHome == 0 {
			continue
		}
		// Even if home is read-only, since a dotfile manager's link may lead into the workspace.
		for _, path := range b.inHome(name.Path) {
			b.protect(path)
		}
	}
	for _, dir := range slices.Compact([]string{places.ClaudeConfig, b.home(".claude")}) {
		if Within(places.Workspace, RealPath(dir)) {
			b.protectClaude(dir, InClaudeConfig)
		} else {
			b.protect(dir)
		}
	}
	b.protect(places.Config)
	for _, file := range b.Files.SettingsFiles {
		b.protect(file)
	}
	if exe, err := os.Executable(); err == nil {
		b.protect(exe)
	}

	if repo.Root != "" {
		b.protectCheckout(repo.Root, repo.GitDir)
		if repo.MainRoot != repo.Root { // whose index is in the shared directory
			b.Files.Checkouts = append(b.Files.Checkouts, repo.MainRoot)
		}
	}
	for _, dir := range working {
		b.protectTop(dir)
	}
	b.searchNested(working)
	b.setGuards(working)
}

// protectNames protects the names with that reach in dir, unless it is the home directory, which has its own.
func (b *builder) protectNames(dir string, reach Reach) {
	if dir == b.Places.Home {
		return
	}
	b.protectClaude(child(dir, claudeDir), reach)
	if !b.rules.Granted(dir) {
		return
	}
	for _, name := range ProtectedNames {
		if name.Reach&reach != 0 && !Within(name.Path, claudeDir) {
			b.protect(child(dir, name.Path))
		}
	}
}

const claudeDir = ".claude"

// protectClaude protects the names in a directory of Claude Code's, which a variable may have given another name.
func (b *builder) protectClaude(dir string, reach Reach) {
	if !b.rules.Granted(dir) && b.fs.kind(dir) != Link {
		return
	}
	// One reservation serves for all the names, unless the user lifted one of them.
	lifted := slices.ContainsFunc(b.Files.Unprotect, func(r PathRule) bool { return Within(r.Base, dir) })
	if !lifted && (b.fs.kind(dir) == Absent || isEmptyDir(dir)) {
		b.protect(dir)
		return
	}
	for _, name := range namesFrom(claudeDir, reach) {
		b.protect(dir + strings.TrimPrefix(name, claudeDir))
	}
}

// protect closes path to writes, unless the user lifted it. It returns the real path, or "".
func (b *builder) protect(path string, except ...string) string {
	target, links := b.fs.resolve(path)
	for _, r := range b.Files.Unprotect {
		r.Pattern = liftedPattern(r)
		if r.Covers(path) || r.Covers(target) {
			return ""
		}
		if len(r.Glob) == 0 && Within(r.Base, target) {
			except = append(except, r.Base)
		}
	}
	// Agents keep their worktrees beside their settings, as in ~/.codex/worktrees.
	if Within(Parent(b.Places.Workspace), child(target, "worktrees")) && namesFrom(filepath.Base(path), AboveProject) != nil {
		except = append(except, b.Places.Workspace)
	}
	if len(links) > 0 && Within(b.Places.Workspace, target) && Within(links[0], b.Places.Workspace) {
		// One planted link must not make the whole workspace read-only.
		b.rules.add(&FileRule{PathRule: literal(Builtin(protectedPath, links[0]), links[0]), Effect: Protect})
		b.mark(links[0], SetupNone)
		return ""
	}
	if len(links) == 0 && slices.ContainsFunc(b.rules.byBase[target], func(r *FileRule) bool { return r.Effect == Protect }) {
		return target
	}
	name := b.Places.Tilde(path)
	if rel, err := filepath.Rel(b.Places.Workspace, path); err == nil && filepath.IsLocal(rel) {
		name = rel
	}
	b.add(Protect, literal(Builtin(protectedPath, name), path), except...)
	if b.fs.kind(target) == Dir && !b.listed[target] {
		b.listed[target] = true
		b.protectLinksIn(target)
	}
	return target
}

// protectLinksIn protects what the links in a protected directory lead to, as
// when a hook is a link to a script in the checkout.
func (b *builder) protectLinksIn(dir string) {
	entries, _ := readDir(dir) // what cannot be listed cannot be told apart
	for _, e := range entries {
		switch path := child(dir, e.Name()); {
		case e.Type() == fs.ModeSymlink && slices.ContainsFunc(Route(path), func(step string) bool { return b.rules.Access(step) == Writable }):
			b.protect(path)
		case e.IsDir() && slices.Contains(namesFrom(claudeDir, InProject), claudeDir+"/"+e.Name()):
			b.protectLinksIn(path)
		}
	}
}
