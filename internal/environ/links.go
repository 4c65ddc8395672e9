package environ

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/layer"
	"sbx/internal/rules"
	"sbx/profile"
)

const (
	// xdgDir is in the workspace's cache, and runtimeDir in its $TMPDIR.
	xdgDir     = "xdg"
	runtimeDir = "run"
)

// Prepare makes the command's $XDG_RUNTIME_DIR. For the stores that have no layer, it keeps in sight what would be
// lost as they move: the user's configuration of Cargo and Gradle, and what other tools have in ~/.cache.
//
// It works through Roots, which follow no link that a command left behind. A
// failure means that something of the command's is in the way, or that a
// concurrent run was first.
func Prepare(policy *profile.Policy, outside profile.Environ) {
	if policy.Files.Disabled {
		return
	}
	cache, err1 := os.OpenRoot(policy.Places.Cache)
	temp, err2 := os.OpenRoot(policy.Places.Temp)
	for _, root := range []*os.Root{cache, temp} {
		if root != nil {
			defer root.Close()
		}
	}
	if err1 != nil || err2 != nil {
		return
	}
	c := cachesOf(policy, outside)
	makeRuntimeDir(temp, policy, outside)
	c.linkCargoConfig(cache, temp)
	if gradle := layer.StoreMovedBy("GRADLE_USER_HOME"); !c.stays(gradle) {
		for _, name := range []string{"gradle.properties", "init.gradle", "init.gradle.kts", "init.d"} {
			config := filepath.Join(c.locator.Find(gradle), name)
			setLink(cache, filepath.Join(gradle.Spare, name), config, fspath.Exists(config))
		}
	}
	if c.movesUserCaches() {
		linkUserCaches(cache, policy)
	}
}

// makeRuntimeDir gives it a link to each entry of the user's own in which the command may use a socket.
func makeRuntimeDir(temp *os.Root, policy *profile.Policy, outside profile.Environ) {
	_ = temp.Mkdir(runtimeDir, 0o700)
	users := outside.Get("XDG_RUNTIME_DIR")
	if !filepath.IsAbs(users) || len(policy.Files.Sockets) == 0 && !policy.Isolation.AllUnixSockets {
		return
	}
	for _, e := range entriesOf(fspath.OpenDir(users)) {
		target := fspath.RealPath(filepath.Join(users, e.Name()))
		listed := slices.ContainsFunc(policy.Files.Sockets, func(p rules.Pattern) bool { return p.Covers(target) || p.Reaches(target) })
		setLink(temp, filepath.Join(runtimeDir, e.Name()), target, listed || policy.Isolation.AllUnixSockets)
	}
}

// linkCargoConfig lets Cargo find the configuration once. It reads .cargo in
// every parent directory as well as $CARGO_HOME, and joins their lists.
func (c caches) linkCargoConfig(cache, temp *os.Root) {
	cargo := layer.StoreMovedBy("CARGO_HOME")
	config := filepath.Join(c.locator.Find(cargo), "config.toml")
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
	found, moved := foundFrom(c.Places.Dir), !c.stays(cargo)
	setLink(cache, cargo.Spare+"/config.toml", config, moved && !found)
	// Without that link, a build in $TMPDIR, such as pip's, needs one of its own.
	setLink(temp, ".cargo/config.toml", config, moved && found && !foundFrom(filepath.Dir(c.Places.Temp)))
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
func (c caches) movesUserCaches() bool {
	from := userCaches(c.Policy)
	// No link can stand for a cache that the command is allowed to make.
	awaited := slices.ContainsFunc(c.Files.AbsentGrants, func(r rules.PathRule) bool { return fspath.Within(r.Base, from) })
	return !awaited && c.Files.Rules.Access(from) != rules.Writable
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
	wanted := map[string]bool{}
	for _, e := range entriesOf(fspath.OpenDir(from)) {
		if name := e.Name(); name != "sbx" && name != "yarn" && isOfUse(policy, filepath.Join(from, name)) {
			wanted[name] = true
		}
	}
	for _, e := range entriesOf(own.Open(".")) {
		switch name := e.Name(); {
		case !wanted[name]:
			setLink(own, name, filepath.Join(from, name), false)
		case e.Type() == fs.ModeSymlink:
			delete(wanted, name)
		default: // what a failed download left inside must not hide the one that the user then made outside
			_ = own.RemoveAll(name)
		}
	}
	for name := range wanted {
		_ = own.Symlink(filepath.Join(from, name), name)
	}
}

// isOfUse reports whether a command can read anything in one of the user's caches. It looks at the file system only for a hidden one.
func isOfUse(policy *profile.Policy, dir string) bool {
	return policy.Files.Rules.Access(dir) != rules.Hidden || isReopened(policy, dir)
}

// isReopened reports whether dir, which lies in a hidden place, or something in it can be read.
func isReopened(policy *profile.Policy, dir string) bool {
	dir = fspath.RealPath(dir)
	return policy.CheckRead(dir).Allowed() || slices.ContainsFunc(policy.Files.Points, func(p fsplan.Point) bool {
		return p.Access != rules.Hidden && fspath.Within(p.Path, dir)
	})
}

func entriesOf(dir *os.File, err error) []fs.DirEntry {
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(0) // the rest go without links
	return entries
}
