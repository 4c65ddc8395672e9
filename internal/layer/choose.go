package layer

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/profile"
)

// maxName is the longest name that a directory can have.
const maxName = 255

// anyName fits only a glob that takes every name.
const anyName = "\x01\x01\x01"

// A chooser works out the layers that a policy leaves room for.
type chooser struct {
	*profile.Policy
	gated  bool
	fs     fspath.Resolver
	dir    Dir
	layers []Layer
	// unfrozen are the paths at which a file with a token may appear.
	unfrozen []string
}

// Choose returns the layers that a Linux sandbox should have, parents first. env is the environment outside.
// A directory gets none if a rule about it could not be kept then, and so stays as the policy has it.
func Choose(policy *profile.Policy, env profile.Environ, gated bool) []Layer {
	if policy.Files.Disabled {
		return nil
	}
	c := &chooser{Policy: policy, gated: gated, fs: fspath.Resolver{}, dir: DirOf(policy.Places), unfrozen: policy.Files.Unfrozen()}
	locator := NewLocator(policy.Places, env)
	var wanted []Layer
	want := func(path string, kind Kind) {
		path, _ = c.fs.Resolve(path)
		wanted = append(wanted, Layer{Path: path, Kind: kind})
	}
	want("/tmp", Temp)
	want("/var/tmp", Temp)
	for _, s := range Stores {
		if !s.SpareOnly {
			want(locator.Find(s), Cache)
		}
		if s.Browser && policy.Isolation.NestedUserNamespaces {
			name, _, _ := strings.Cut(strings.TrimPrefix(s.Dir, ".config/"), "/")
			want(locator.inHome(".config/"+name), Own)
		}
	}
	made := c.dir.Paths()
	for _, dir := range parents {
		dir, _ = c.fs.Resolve(locator.inHome(dir))
		want(dir, Parent)
		// What a command has saved in a new directory must stay of use once the user has one of that name.
		for _, path := range made {
			if fspath.Parent(path) == dir && c.fs.Kind(path) == fspath.Dir && !isEmpty(c.dir.Of(path)) {
				want(path, Cache)
			}
		}
	}
	slices.SortStableFunc(wanted, func(a, b Layer) int { return fspath.Compare(a.Path, b.Path) })
	for _, l := range wanted {
		c.consider(l)
	}
	return c.layers
}

func (c *chooser) consider(l Layer) {
	covered := slices.ContainsFunc(c.layers, func(other Layer) bool { return other.Path == l.Path || other.Covers(l.Path) })
	if covered || fspath.Within(l.Path, "/dev") || l.Path == c.Places.Home || l.Path == c.Places.Workspace {
		return
	}
	kind := c.fs.Kind(l.Path)
	if l.Kind == Cache && kind == fspath.Absent && c.gated && fspath.Parent(l.Path) == c.Places.Home {
		l.Kind = Own
	}
	switch {
	case l.Overlaid() && kind != fspath.Dir, l.Kind == Own && kind != fspath.Absent, l.Kind == Parent && kind != fspath.Dir && kind != fspath.Absent:
	case l.Kind == Cache && (!isUsers(l.Path) || fspath.Within(c.Places.Home, l.Path)): // nobody else's file can be copied up
	case len(c.dir.Name(l.Path)) > maxName || !c.Files.Rules.Unruled(l.Path):
	case l.Kind == Parent && !c.gated:
		// Nothing can make a new one, but those that the workspace has stay of use.
		for _, path := range c.dir.Paths() {
			if fspath.Parent(path) == l.Path {
				c.consider(Layer{Path: path, Kind: Own})
			}
		}
	case c.fit(&l):
		c.layers = append(c.layers, l)
	}
}

func isEmpty(dir string) bool {
	entries, err := fspath.ReadDir(dir)
	return err == nil && len(entries) == 0
}

func isUsers(dir string) bool {
	info, err := inputs.Stat(dir)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// fit fills in what l must leave alone, and reports whether every rule holds then.
func (c *chooser) fit(l *Layer) bool {
	places := c.Places
	if l.Kind == Parent {
		entries, err := fspath.ReadDir(l.Path)
		if err != nil && !fspath.IsAbsent(err) {
			return false
		}
		for _, e := range entries {
			l.Real = append(l.Real, fspath.Child(l.Path, e.Name()))
		}
	}
	for _, path := range []string{places.Home, places.Workspace, fspath.Parent(places.Temp), fspath.Parent(places.Cache), places.State} {
		l.keepReal(path)
	}
	// What is opened again in a hidden directory is the host's, so that directory is too.
	var hidden string
	for _, p := range c.Files.Points {
		if p.Access == rules.Hidden && p.Outer != rules.Hidden && l.Covers(p.Path) {
			hidden, l.Masked = p.Path, append(l.Masked, p.Path)
		} else if hidden != "" && p.Outer == rules.Hidden && fspath.Within(p.Path, hidden) {
			l.keepReal(hidden)
		}
	}
	for _, socket := range c.Files.Sockets {
		if !c.leave(l, socket) {
			return false
		}
	}
	for _, r := range c.Files.Rules.All() {
		// Only a mirror hides what a glob comes to match later, and an overlay has none.
		aimsGlob := r.Effect.Hides() && len(r.Glob) > 0 && fspath.Within(r.Base, l.Path) && l.Overlaid()
		if (r.Effect == rules.GrantWrite || aimsGlob) && !c.leave(l, r.Pattern) {
			return false
		}
	}
	for _, r := range c.Files.Rules.All() {
		switch {
		case r.Effect.Grants() || !r.Reaches(l.Path) || withinAny(r.Base, l.Real):
		case len(r.Glob) > 0 && r.Covers(fspath.Child(l.Path, anyName)): // a tool could write nothing there, and is better sent to the workspace's cache
			return false
		case !c.gated && r.Scope != profile.ScopeBuiltin && (l.Kind != Temp || len(r.Glob) > 0): // only the gate could keep the command from making that name
			return false
		case !c.gated && r.Scope != profile.ScopeBuiltin && !r.Effect.Hides():
			if c.fs.Kind(l.keepReal(r.Base)) == fspath.Absent { // so there is nothing to mount on
				return false
			}
		case !r.Effect.Hides() || len(r.Glob) > 0 || !l.Overlaid():
		case c.fs.Kind(r.Base) == fspath.Absent:
			l.Veiled = including(l.Veiled, r.Base)
		case !withinAny(r.Base, l.Masked) && c.Files.Rules.Access(r.Base) == rules.Hidden: // it has come since the points were found
			l.Masked = append(l.Masked, r.Base)
		}
	}
	if l.Kind == Cache {
		for _, path := range c.unfrozen {
			if l.Covers(path) && !withinAny(path, l.Masked) {
				l.Veiled = including(l.Veiled, path)
			}
		}
	}
	return c.gated || !l.NeedsGate(c.Policy)
}

// NeedsGate reports whether a read-only directory or special file of the host's is mounted in l. Without the gate
// Landlock opens all that is mounted in a layer, and a read-only mount does not close a FIFO.
func (l Layer) NeedsGate(policy *profile.Policy) bool {
	return slices.ContainsFunc(l.Real, func(path string) bool {
		if policy.Files.Rules.Access(path) != rules.ReadOnly {
			return false
		}
		info, err := inputs.Lstat(path)
		return !fspath.IsAbsent(err) && (err != nil || !info.Mode().IsRegular())
	})
}

// leave keeps what a pattern covers out of l, and reports whether it can.
func (c *chooser) leave(l *Layer, p rules.Pattern) bool {
	switch {
	case p.Covers(l.Path):
		return false
	case !p.Reaches(l.Path) || withinAny(p.Base, l.Real):
		return true
	case p.Base == l.Path || !fspath.Within(p.Base, l.Path):
		return false
	}
	kept := l.keepReal(p.Base)
	// It needs a mount, and so must exist by the start.
	return l.Kind == Parent || l.Overlaid() && (c.fs.Kind(kept) != fspath.Absent || c.isMadeAtStart(kept))
}

func (c *chooser) isMadeAtStart(dir string) bool {
	return slices.ContainsFunc(c.Files.Points, func(p fsplan.Point) bool { return p.Setup == fsplan.SetupCreate && fspath.Within(p.Path, dir) })
}

// keepReal takes path out of l, if it is in there, and returns what it has taken. In a temporary directory that
// is the whole entry which holds path: a write beside a workspace should fail, and not seem to succeed.
func (l *Layer) keepReal(path string) string {
	if path == l.Path || !l.Covers(path) {
		return path
	}
	if l.Kind != Cache {
		name, _, _ := strings.Cut(path[len(l.Path)+1:], "/")
		path = fspath.Child(l.Path, name)
	}
	l.Real = including(l.Real, path)
	return path
}

// including adds path to a list in which none lies within another.
func including(paths []string, path string) []string {
	if withinAny(path, paths) {
		return paths
	}
	return append(slices.DeleteFunc(paths, func(other string) bool { return fspath.Within(other, path) }), path)
}
