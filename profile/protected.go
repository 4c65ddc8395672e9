package profile

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/gitdir"
)

// Whatever is written to these names runs later, outside the sandbox, or
// changes what the sandbox allows.
var (
	// agentNames are protected in each working directory and all its ancestors.
	agentNames = []string{".sbx.json", ".mcp.json", ".codex", ".gemini", ".cursor", ".opencode", "opencode.json", "opencode.jsonc"}
	// claudeNames are protected inside ".claude", in the same places.
	claudeNames = []string{"settings.json", "settings.local.json", "skills", "agents", "commands", "hooks", "workflows", "scheduled_tasks.json"}
	// projectNames are protected in each working directory and the home directory.
	projectNames = []string{".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".zshenv", ".envrc", ".gitconfig", ".ripgreprc", ".vscode", ".idea", ".zed"}
	// homeNames matter in the home directory alone.
	homeNames = []string{
		".bash_login", ".bash_logout", ".bash_aliases", ".zlogin", ".zlogout", ".config/fish",
		".config/git", ".config/sbx", ".config/opencode", ".claude.json", ".ssh",
	}
	// vendored directories hold other people's packages, which ship such names
	// and which nobody opens as a project.
	vendored = []string{"node_modules", "bower_components", "vendor", "site-packages", ".venv", "venv", ".tox", "__pycache__", "target", "_deps", ".terraform"}
)

// IsVendored reports whether path lies in a directory of other people's packages.
func IsVendored(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return slices.Contains(vendored, name) })
}

func (b *builder) protectAll(repo gitdir.Repo) {
	places := b.Places
	var working []string
	for _, r := range append([]PathRule{literal(Rule{}, places.Workspace)}, b.Files.WorkingDirs...) {
		working = append(working, RealPath(r.Base))
	}
	seen := map[string]bool{}
	for _, dir := range append(working, places.Home) {
		b.protectNames(dir, projectNames)
		for ; !seen[dir]; dir = Parent(dir) {
			seen[dir] = true
			b.protectNames(dir, agentNames)
			if dir != places.Home {
				b.protectClaude(child(dir, ".claude"))
			}
		}
	}
	for _, name := range homeNames {
		for _, path := range b.inHome(name) {
			b.protect(path)
		}
	}
	for _, dir := range slices.Compact([]string{places.ClaudeConfig, b.home(".claude")}) {
		if Within(places.Workspace, RealPath(dir)) {
			b.protectClaude(dir)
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
}

func (b *builder) protectNames(dir string, names []string) {
	// A dotfile manager's link in the home directory may lead into the workspace.
	if dir != b.Places.Home && !b.rules.Granted(dir) {
		return
	}
	for _, name := range names {
		b.protect(child(dir, name))
	}
}

func (b *builder) protectClaude(dir string) {
	if !b.rules.Granted(dir) && b.fs.kind(dir) != Link {
		return
	}
	// One reservation serves for all the names, unless the user lifted one of them.
	lifted := slices.ContainsFunc(b.Files.Unprotect, func(r PathRule) bool { return Within(r.Base, dir) })
	if !lifted && (b.fs.kind(dir) == Absent || isEmptyDir(dir)) {
		b.protect(dir)
		return
	}
	for _, name := range claudeNames {
		b.protect(child(dir, name))
	}
}

// protect closes path to writes, unless the user lifted it. It returns the real path, or "".
func (b *builder) protect(path string, except ...string) string {
	target, links := b.fs.resolve(path)
	for _, r := range b.Files.Unprotect {
		// Only the parent is followed: a link at the name itself may have been planted.
		r.Base = filepath.Join(RealPath(Parent(r.Base)), filepath.Base(r.Base))
		if r.Covers(path) || r.Covers(target) {
			return ""
		}
		if len(r.Glob) == 0 && Within(r.Base, target) {
			except = append(except, r.Base)
		}
	}
	if len(links) > 0 && Within(b.Places.Workspace, target) && Within(links[0], b.Places.Workspace) {
		// One planted link must not make the whole workspace read-only.
		b.rules.add(&FileRule{PathRule: literal(Builtin("protected path", links[0]), links[0]), Effect: Protect})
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
	b.add(Protect, literal(Builtin("protected path", name), path), except...)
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
		case e.IsDir() && slices.Contains(claudeNames, e.Name()):
			b.protectLinksIn(path)
		}
	}
}
