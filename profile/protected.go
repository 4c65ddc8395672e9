package profile

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/rules"
)

func (b *builder) protectAll(repo git.Repo) {
	places, working := b.Places, b.workingDirs()
	seen := map[string]bool{places.Home: true}
	for _, dir := range append(working, places.Home) {
		b.protectNames(dir, rules.InProject)
		for ; dir != "/" && !seen[fspath.Parent(dir)]; dir = fspath.Parent(dir) {
			seen[fspath.Parent(dir)] = true
			b.protectNames(fspath.Parent(dir), rules.AboveProject)
		}
	}
	for _, name := range rules.Names(rules.InHome) {
		// Even if home is read-only, since a dotfile manager's link may lead into the workspace.
		for _, path := range b.inHome(name) {
			b.protect(path)
		}
	}
	for _, dir := range slices.Compact([]string{places.ClaudeConfig, b.home(".claude")}) {
		if fspath.Within(places.Workspace, fspath.RealPath(dir)) {
			b.protectClaude(dir, rules.InClaudeConfig)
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
	if b.searchLater {
		b.setGuards(working, nil)
	} else {
		b.setGuards(working, b.searchNested(working))
	}
}

func (b *builder) workingDirs() (real []string) {
	for _, r := range append([]rules.PathRule{rules.Literal(Rule{}, b.Places.Workspace)}, b.Files.WorkingDirs...) {
		dir, _ := b.fs.Resolve(r.Base)
		real = append(real, dir)
	}
	return real
}

// protectNames protects the names with that reach in dir, unless it is the home directory, which has its own.
func (b *builder) protectNames(dir string, reach rules.Reach) {
	if dir == b.Places.Home {
		return
	}
	b.protectClaude(fspath.Child(dir, claudeDir), reach)
	if !b.rules.Granted(dir) {
		return
	}
	for _, name := range rules.Names(reach) {
		if !fspath.Within(name, claudeDir) {
			b.protect(fspath.Child(dir, name))
		}
	}
}

const claudeDir = ".claude"

// protectClaude protects the names in a directory of Claude Code's, which a variable may have given another name.
func (b *builder) protectClaude(dir string, reach rules.Reach) {
	if !b.rules.Granted(dir) && b.fs.Kind(dir) != fspath.Link {
		return
	}
	// One reservation serves for all the names, unless the user lifted one of them.
	lifted := slices.ContainsFunc(b.Files.Unprotect, func(r rules.PathRule) bool { return fspath.Within(r.Base, dir) })
	if !lifted && (b.fs.Kind(dir) == fspath.Absent || fspath.IsEmptyDir(dir)) {
		b.protect(dir)
		return
	}
	for _, name := range rules.NamesFrom(claudeDir, reach) {
		b.protect(dir + strings.TrimPrefix(name, claudeDir))
	}
}

// protect closes path to writes, unless the user lifted it. It returns the real path, or "".
func (b *builder) protect(path string, except ...string) string {
	target, links := b.fs.Resolve(path)
	for _, r := range b.Files.Unprotect {
		r.Pattern = liftedPattern(r)
		if r.Covers(path) || r.Covers(target) {
			return ""
		}
		if len(r.Glob) == 0 && fspath.Within(r.Base, target) {
			except = append(except, r.Base)
		}
	}
	// Agents keep their worktrees beside their settings, as in ~/.codex/worktrees.
	if fspath.Within(fspath.Parent(b.Places.Workspace), fspath.Child(target, "worktrees")) && rules.NamesFrom(filepath.Base(path), rules.AboveProject) != nil {
		except = append(except, b.Places.Workspace)
	}
	if len(links) > 0 && fspath.Within(b.Places.Workspace, target) && fspath.Within(links[0], b.Places.Workspace) {
		// One planted link must not make the whole workspace read-only.
		b.rules.Add(&rules.FileRule{PathRule: rules.Literal(rules.Builtin(rules.ProtectedPath, links[0]), links[0]), Effect: rules.Protect})
		b.points.Add(links[0], fsplan.SetupNone)
		return ""
	}
	if len(links) == 0 && slices.ContainsFunc(b.rules.At(target), func(r *rules.FileRule) bool { return r.Effect == rules.Protect }) {
		return target
	}
	name := b.Places.Tilde(path)
	if clean := filepath.Clean(path); fspath.Within(clean, b.Places.Workspace) {
		name = cmp.Or(strings.TrimPrefix(clean[len(b.Places.Workspace):], "/"), ".")
	}
	b.add(rules.Protect, rules.Literal(rules.Builtin(rules.ProtectedPath, name), path), except...)
	if b.fs.Kind(target) == fspath.Dir && !b.listed[target] {
		b.listed[target] = true
		b.protectLinksIn(target, fspath.Within(target, b.Places.Workspace) || slices.Contains(rules.NamesFrom(claudeDir, rules.InProject), claudeDir+"/"+filepath.Base(path)))
	}
	return target
}

// protectLinksIn protects what the links in a protected directory lead to, as
// when a hook is a link to a script in the checkout. Unless deep is set, it enters only what Claude Code obeys,
// since an agent's directory in the home may hold a great deal else.
func (b *builder) protectLinksIn(dir string, deep bool) {
	entries, _ := fspath.ReadDir(dir) // what cannot be listed cannot be told apart
	for _, e := range entries {
		switch path := fspath.Child(dir, e.Name()); {
		case e.Type() == fs.ModeSymlink && slices.ContainsFunc(fspath.Route(path), func(step string) bool { return b.rules.Access(step) == rules.Writable }):
			b.protect(path)
		case !e.IsDir() || rules.IsDependencyFolder(e.Name()) || e.Name() == ".git" || e.Name() == "worktrees":
		case deep || slices.Contains(rules.NamesFrom(claudeDir, rules.InProject), claudeDir+"/"+e.Name()):
			b.protectLinksIn(path, true)
		}
	}
}

// setGuards comes last, as it depends on what has been denied.
func (b *builder) setGuards(working []string, unfinished map[string]bool) {
	var lifted []rules.Pattern
	for _, r := range b.Files.Unprotect {
		lifted = append(lifted, liftedPattern(r))
	}
	guards := map[*rules.FileRule]rules.Guard{}
	for _, r := range b.rules.All() {
		switch {
		case r.Effect != rules.GrantWrite || r.Layer:
		case b.points[r.Base] == fsplan.SetupPrivate:
			guards[r] = rules.GuardNever
		case len(r.Glob) == 0 && slices.Contains(working, r.Base):
			guards[r] = rules.GuardProjects
		case b.rules.DeniesBeneath(r.Base):
			// With nothing to deny, as in a tool's cache, the kernel alone serves the command, which is quicker.
			guards[r] = rules.GuardRepos
		}
	}
	for r, guard := range guards {
		if r.Guard, r.Lifted = guard, lifted; unfinished[r.Base] && guard != rules.GuardNever {
			r.Coverage = rules.CoversTop
		}
	}
}

// liftedPattern follows only the parent's links: one at the name itself may have been planted.
func liftedPattern(r rules.PathRule) rules.Pattern {
	return rules.Pattern{Base: filepath.Join(fspath.RealPath(fspath.Parent(r.Base)), filepath.Base(r.Base)), Glob: r.Glob}
}
