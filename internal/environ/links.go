package environ

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/profile"
)

// Directories in the workspace's cache.
const (
	cargoDir = "cargo"
	xdgDir   = "xdg"
)

// LinkConfig keeps in sight what would be lost as the caches move: the user's
// Cargo configuration, and what other tools have in ~/.cache.
//
// It works through Roots, which follow no link that a command left behind. A
// failure means that something of the command's is in the way, or that a
// concurrent run was first.
func LinkConfig(policy *profile.Policy, outside profile.Environ) {
	if policy.Files.Disabled {
		return
	}
	cache, err := os.OpenRoot(policy.Places.Cache)
	if err != nil {
		return
	}
	defer cache.Close()
	linkCargoConfig(cache, policy, outside)
	if movesUserCaches(policy) {
		linkUserCaches(cache, policy)
	}
}

// linkCargoConfig lets Cargo find the configuration once. It reads .cargo in
// every parent directory as well as $CARGO_HOME, and joins their lists.
func linkCargoConfig(cache *os.Root, policy *profile.Policy, outside profile.Environ) {
	home := cmp.Or(outside.Get("CARGO_HOME"), filepath.Join(policy.Places.Home, ".cargo"))
	config := filepath.Join(home, "config.toml")
	info, err := os.Stat(config)
	if err != nil {
		return
	}
	foundFrom := func(dir string) bool {
		for ; ; dir = filepath.Dir(dir) {
			if other, err := os.Stat(filepath.Join(dir, ".cargo", "config.toml")); err == nil && os.SameFile(info, other) {
				return true
			} else if dir == "/" {
				return false
			}
		}
	}
	found, moved := foundFrom(policy.Places.Dir), !isWritable(policy, outside.Get("CARGO_HOME"))
	setLink(cache, cargoDir+"/config.toml", config, !found)
	// Without that link, a build in $TMPDIR, such as pip's, needs one of its own.
	if temp, err := os.OpenRoot(policy.Places.Temp); err == nil {
		defer temp.Close()
		setLink(temp, ".cargo/config.toml", config, found && moved && !foundFrom(filepath.Dir(policy.Places.Temp)))
	}
}

// setLink makes a link to target, or removes the one that an earlier run made.
func setLink(root *os.Root, name, target string, wanted bool) {
	switch old, _ := root.Readlink(name); {
	case wanted && old != target:
		_ = root.Mkdir(filepath.Dir(name), 0o700)
		_ = root.Symlink(target, name)
	case !wanted && old == target:
		_ = root.Remove(name)
	}
}

// userCaches is ~/.cache, or the user's $XDG_CACHE_HOME.
func userCaches(policy *profile.Policy) string {
	return filepath.Dir(filepath.Dir(policy.Places.Cache))
}

// movesUserCaches reports whether the command gets an $XDG_CACHE_HOME of the workspace's own.
func movesUserCaches(policy *profile.Policy) bool {
	from := userCaches(policy)
	// No link can stand for a cache that the command is allowed to make.
	awaited := slices.ContainsFunc(policy.Files.AbsentGrants, func(r rules.PathRule) bool { return fspath.Within(r.Base, from) })
	return !awaited && !isWritable(policy, from)
}

// linkUserCaches fills the command's $XDG_CACHE_HOME with links to the user's,
// where Playwright keeps its browsers and Corepack its package managers.
func linkUserCaches(cache *os.Root, policy *profile.Policy) {
	from := userCaches(policy)
	_ = cache.Mkdir(xdgDir, 0o700)
	own, err := cache.OpenRoot(xdgDir + "/.") // which does not wait at a FIFO
	if err != nil {
		return
	}
	defer own.Close()
	theirs := slices.DeleteFunc(namesIn(os.Open(from)), func(name string) bool { return name == "sbx" || name == "yarn" })
	if len(theirs) > 0 && !policy.CheckRead(from).Allowed() {
		theirs = slices.DeleteFunc(theirs, func(name string) bool { return !isReopened(policy, filepath.Join(from, name)) })
	}
	for _, name := range namesIn(own.Open(".")) {
		if !slices.Contains(theirs, name) {
			setLink(own, name, filepath.Join(from, name), false)
		}
	}
	for _, name := range theirs {
		target := filepath.Join(from, name)
		if old, _ := own.Readlink(name); old == target || own.Symlink(target, name) == nil {
			continue
		}
		// What a failed download left inside must not hide the one that the user then made outside.
		if old, _ := own.Readlink(name); old != target {
			_ = own.RemoveAll(name)
			_ = own.Symlink(target, name)
		}
	}
}

// isReopened reports whether dir, which lies in a hidden place, or something in it can be read.
func isReopened(policy *profile.Policy, dir string) bool {
	dir = fspath.RealPath(dir)
	return policy.CheckRead(dir).Allowed() || slices.ContainsFunc(policy.Files.Points, func(p fsplan.Point) bool {
		return p.Access != rules.Hidden && fspath.Within(p.Path, dir)
	})
}

func namesIn(dir *os.File, err error) []string {
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // the rest go without links
	return names
}
