package profile

import (
	"runtime"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// Most credential stores are absent from any one home. A rule for each would slow every start, in
// each part of sbx that walks the rules. So they are only listed, by the directory that they would appear in.

// Awaited are the credential stores that are absent from a read-only directory.
type Awaited struct {
	Dir string
	// Stores are relative to Dir. The first component of each is absent.
	Stores []string
}

// awaitedStore returns the store that a real path is in, or "".
func (p *Policy) awaitedStore(path string) string {
	for _, a := range p.Credentials.Defaults.Awaited {
		if rest, ok := strings.CutPrefix(path, a.Dir+"/"); ok {
			// In a layer, what has that name is the command's own.
			if i := slices.IndexFunc(a.Stores, func(store string) bool { return fspath.Within(rest, store) }); i >= 0 && !p.Files.Rules.Layered(path) {
				return fspath.Child(a.Dir, a.Stores[i])
			}
		}
	}
	return ""
}

// withAwaited gives the answer that a store's rule will give, once the store is there.
func (p *Policy) withAwaited(path string, d Decision) Decision {
	store := p.awaitedStore(path)
	if store == "" || d.Rule.Scope != ScopeBuiltin && !d.Allowed() {
		return d
	}
	return rules.NewRuleSet(p.storeRule(store)).Read(path)
}

// AwaitedRules returns a rule for each of the [Awaited] stores, for a back end that needs one.
func (p *Policy) AwaitedRules() (all []*rules.FileRule) {
	for _, a := range p.Credentials.Defaults.Awaited {
		for _, store := range a.Stores {
			all = append(all, p.storeRule(fspath.Child(a.Dir, store)))
		}
	}
	return all
}

// WasAbsent reports whether loading looked for path, and found nothing there. That saves another look.
func (p *Policy) WasAbsent(path string) bool {
	kind, looked := p.seen[path]
	return looked && kind == fspath.Absent
}

// A homeListing has the names in the few directories that nearly all stores are in.
type homeListing struct {
	*builder
	// dirs are the deepest first.
	dirs []listedDir
}

type listedDir struct {
	// prefix leads there from the home directory.
	prefix, path string
	// moved is set if a variable names another directory, in which stores are hidden as well.
	moved bool
	// names is nil if a store there needs a rule even while it is absent. It also has the names that a grant is about.
	names map[string]bool
}

// pathOf returns the real path of a store that d lacks.
func (d *listedDir) pathOf(store string) string { return fspath.Child(d.path, store[len(d.prefix):]) }

func (b *builder) listHome() homeListing {
	h := homeListing{builder: b}
	for _, prefix := range []string{".local/share/", ".config/", ".cache/", ""} {
		dir := listedDir{prefix: prefix, moved: len(b.inHome(prefix)) > 1}
		// Elsewhere there are no mirrors to keep a new entry out, and a name has many spellings.
		if dir.path, _ = b.fs.Resolve(b.home(prefix)); runtime.GOOS == "linux" && prefix != ".cache/" && !dir.moved {
			dir.names = b.namesIn(dir.path)
		}
		h.dirs = append(h.dirs, dir)
	}
	return h
}

func (b *builder) namesIn(dir string) map[string]bool {
	const most = 2000 // well within what a mirror takes
	entries, err := fspath.List(dir)
	if err != nil && !fspath.IsAbsent(err) || len(entries) > most || b.rules.Access(dir) != rules.ReadOnly || dir == "/" {
		return nil
	}
	names := make(map[string]bool, len(entries))
	for _, e := range entries {
		names[e.Name] = true
	}
	b.fs.Learn(dir, entries)
	for _, r := range b.rules.All() {
		rest, beneath := strings.CutPrefix(r.Base, dir+"/")
		if first, _, _ := strings.Cut(rest, "/"); r.Effect.Grants() && beneath {
			names[first] = true
		} else if r.Effect.Grants() && len(r.Glob) > 0 && r.Reaches(dir) {
			return nil
		}
	}
	return names
}

func (h homeListing) dirOf(store string) *listedDir {
	return &h.dirs[slices.IndexFunc(h.dirs, func(d listedDir) bool { return strings.HasPrefix(store, d.prefix) })]
}

// lacking returns the directory that has no entry on the way to a store, or nil.
func (h homeListing) lacking(store string) *listedDir {
	dir := h.dirOf(store)
	if first, _, _ := strings.Cut(store[len(dir.prefix):], "/"); dir.names == nil || dir.names[first] {
		return nil
	}
	return dir
}

// paths is [builder.inHome], with no look at the environment where that has moved nothing.
func (h homeListing) paths(store string) []string {
	if h.dirOf(store).moved {
		return h.inHome(store)
	}
	return []string{fspath.Child(h.Places.Home, store)}
}

// awaits lists a store among the [Awaited], if it is absent.
func (h homeListing) awaits(store string) bool {
	dir := h.lacking(store)
	if dir == nil {
		return false
	}
	all := &h.Credentials.Defaults.Awaited
	i := slices.IndexFunc(*all, func(a Awaited) bool { return a.Dir == dir.path })
	if i < 0 {
		i, *all = len(*all), append(*all, Awaited{Dir: dir.path})
	}
	(*all)[i].Stores = append((*all)[i].Stores, store[len(dir.prefix):])
	return true
}
