package profile

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/wellknown"
)

// wslBridges start Windows programs and reach the Windows desktop, outside any sandbox.
var wslBridges = []string{"/run/WSL", "/mnt/wsl/docker-desktop/shared-sockets", "/mnt/wslg/runtime-dir"}

// privateAreas are hidden when only the workspace may be read.
var privateAreas = []string{"/Users", "/home", "/root", "/Volumes", "/mnt", "/media", "/run/media", "/srv"}

func (b *builder) home(rel string) string { return filepath.Join(b.Places.Home, rel) }

// inHome returns where a name in the home directory is, and where the XDG variables have moved it.
func (b *builder) inHome(rel string) []string {
	paths := []string{b.home(rel)}
	for _, xdg := range []struct{ prefix, variable string }{{".config/", "XDG_CONFIG_HOME"}, {".local/share/", "XDG_DATA_HOME"}, {".cache/", "XDG_CACHE_HOME"}} {
		if rest, ok := strings.CutPrefix(rel, xdg.prefix); ok && b.env.dir(xdg.variable, "") != "" {
			paths = append(paths, filepath.Join(b.env.dir(xdg.variable, ""), rest))
		}
	}
	return slices.Compact(paths)
}

// addOwnPlaces opens this workspace's temporary and cache directories, and closes the rest of what sbx keeps.
func (b *builder) addOwnPlaces() {
	places := b.Places
	state := rules.Builtin(OwnState, "")
	for _, dir := range []string{places.State, b.home(".local/state/sbx")} {
		b.add(rules.DenyWrite, rules.Literal(state, dir))
		// Checkpoints hold copies of hidden files.
		b.add(rules.Seal, rules.Literal(state, fspath.Child(dir, "checkpoints")))
		if !b.Files.Disabled {
			b.add(rules.HideStore, rules.Literal(state, dir))
		}
	}
	b.points.Add(fspath.RealPath(places.State), fsplan.SetupPrivate)
	if places.Common != places.State {
		b.points.Add(fspath.RealPath(places.Common), fsplan.SetupPrivate)
	}
	if store := fspath.RealPath(fspath.Child(places.State, "checkpoints")); b.Files.Disabled || len(b.Files.AllowRead) > 0 {
		b.points.Add(store, fsplan.SetupPrivate) // it could otherwise come into sight during the run
	}
	if runtime.GOOS == "linux" {
		b.rules.Add(&rules.FileRule{PathRule: rules.Literal(rules.Builtin("the sandbox's own /dev/shm", ""), "/dev/shm"), Effect: rules.GrantWrite})
		for _, path := range wslBridges {
			if !b.Isolation.AllUnixSockets && b.fs.Kind(path) != fspath.Absent {
				b.add(rules.HideStore, rules.Literal(rules.Builtin("a bridge to Windows", ""), path))
			}
		}
	}
	if !b.Files.Disabled {
		b.addPrivate("$TMPDIR", places.Temp)
		b.addPrivate("the workspace's cache", places.Cache)
	}
	// A nested run's own places lie in those of the sandbox around it, which has hidden the rest.
	if !b.Files.Disabled && !b.nested {
		for _, root := range places.otherRoots() {
			b.hideWorkspaces(fspath.RealPath(root))
			b.points.Add(fspath.RealPath(root), fsplan.SetupNone)
		}
	}
}

// hideWorkspaces hides a directory that has the private files of every workspace.
func (b *builder) hideWorkspaces(root string) {
	others := &rules.FileRule{PathRule: rules.Literal(rules.Builtin(rules.OtherWorkspaces, ""), root), Effect: rules.HideStore}
	if fspath.Within(b.Places.Workspace, root) {
		others.Except = []string{b.Places.Workspace}
	}
	b.rules.Add(others)
}

// addPrivate opens a directory of this workspace's, and hides those beside it. They
// are added as they stand: the launcher refuses a link in their place.
func (b *builder) addPrivate(name, dir string) {
	own := rules.Literal(rules.Builtin(name, ""), dir)
	b.hideWorkspaces(fspath.Parent(dir))
	b.rules.Add(&rules.FileRule{PathRule: own, Effect: rules.GrantWrite})
	b.rules.Add(&rules.FileRule{PathRule: own, Effect: rules.GrantRead})
	b.points.Add(fspath.Parent(dir), fsplan.SetupPrivate)
	b.points.Add(dir, fsplan.SetupPrivate)
}

func (b *builder) defaultGrants(repo git.Repo) []rules.PathRule {
	workspace := b.Places.Workspace
	if b.Files.ReadOnlyWorkspace {
		return nil
	}
	if b.Places.tooBroad(workspace) {
		b.notice("run from a project directory, or name one with --workspace",
			"the workspace %s stays read-only, because it holds your whole home directory", workspace)
		return nil
	}
	grants := []rules.PathRule{rules.Literal(rules.Builtin("the workspace", ""), workspace)}
	if repo.GitDir != "" && !b.Places.tooBroad(repo.Root) && !b.Places.tooBroad(repo.CommonDir) {
		grants = append(grants, rules.Literal(rules.Builtin("the workspace's git directory", ""), repo.CommonDir))
	}
	return grants
}

// hideAllButWork applies Files.WorkspaceOnlyReads.
func (b *builder) hideAllButWork(grants []rules.PathRule) {
	if b.Files.WorkspaceOnlyReads == nil {
		return
	}
	paths := []string{
		b.Places.Workspace, b.home(".gitconfig"), b.home(".config/git/config"), b.home(".config/git/ignore"), b.home(".config/git/attributes"),
		filepath.Join(b.Places.ClaudeConfig, wellknown.Snapshots), filepath.Join(b.Places.ClaudeConfig, wellknown.SnapshotCopies),
		filepath.Join(b.Places.ClaudeConfig, "skills"),
	}
	for _, r := range grants {
		if len(r.Glob) == 0 {
			paths = append(paths, r.Base)
		}
	}
	var except []string
	for _, path := range paths {
		if target, links := b.fs.Resolve(path); b.plantable(links) == "" && !b.Places.tooBroad(target) {
			except = append(append(except, target), links...)
		}
	}
	for _, dir := range append([]string{b.Places.Home}, privateAreas...) {
		if b.fs.Kind(dir) != fspath.Absent {
			b.add(rules.DenyRead, rules.Literal(*b.Files.WorkspaceOnlyReads, dir), except...)
		}
	}
}
