package profile

import (
	"cmp"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// collapseAt is how many entries a wholly matched directory must have for the
// rule to take the directory itself, which costs one mount in place of many.
const collapseAt = 64

// A step is one component of one glob, with a link to the next.
type step struct {
	rule *FileRule
	name string
	// fits is nil if only name itself matches.
	fits func(string) bool
	// deep is set for "**".
	deep bool
	next *step
	// rest is the rule's Glob after this component.
	rest []string
}

// A match is a path that a glob matches, or a link or closed directory at which its walk ended.
type match struct {
	rule *FileRule
	path string
	kind Kind
	// derive is set if path needs a rule of its own, with rest as its glob.
	derive bool
	rest   []string
}

// expandGlobs finds what the globs match, all in one walk. Only a glob that
// meets a link by name needs another, beyond that link.
func (b *builder) expandGlobs() {
	for len(b.globs) > 0 {
		var steps []*step
		for _, r := range b.globs {
			steps = append(steps, compile(r))
		}
		b.globs = nil
		for _, m := range walk(steps...) {
			b.fs[m.path] = m.kind
			if m.derive {
				b.follow(&FileRule{PathRule: PathRule{m.rule.Rule, Pattern{m.path, m.rest}}, Effect: m.rule.Effect, Derived: true})
			} else {
				b.mark(m.path, SetupNone)
			}
		}
	}
}

// Expand returns the paths that the pattern matches now, following no link.
// Without a Glob that is its Base, whether it exists or not.
func (p Pattern) Expand() []string {
	if len(p.Glob) == 0 {
		return []string{p.Base}
	}
	var paths []string
	// As a grant, since a deny also takes the directories that cannot be listed.
	for _, m := range walk(compile(&FileRule{PathRule: PathRule{Pattern: p}, Effect: GrantRead})) {
		if m.kind != Link {
			paths = append(paths, m.path)
		}
	}
	return paths
}

// walk returns the matches of the compiled globs, sorted by path.
func walk(globs ...*step) []match {
	w := walker{slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
	w.visit("/", globs)
	w.wg.Wait()
	slices.SortStableFunc(w.matches, func(a, b match) int { return cmp.Compare(a.path, b.path) })
	return w.matches
}

func compile(r *FileRule) *step {
	var first *step
	for i, component := range slices.Backward(r.Glob) {
		first = &step{rule: r, name: component, fits: matcher(component), deep: component == "**", next: first, rest: r.Glob[i+1:]}
	}
	for dir := r.Base; dir != "/"; dir = Parent(dir) {
		first = &step{rule: r, name: dir[strings.LastIndexByte(dir, '/')+1:], next: first}
	}
	return first
}

// matcher is matchName, quicker for the common shapes: it sees every name in the tree.
func matcher(component string) func(string) bool {
	if !IsGlob(component) {
		return nil
	}
	prefix, suffix, _ := strings.Cut(component, "*")
	if !strings.ContainsAny(prefix+suffix, "*?[") {
		return func(name string) bool {
			return len(name) >= len(prefix)+len(suffix) && strings.HasSuffix(name, suffix) && strings.HasPrefix(name, prefix)
		}
	}
	if inner, ok := strings.CutSuffix(suffix, "*"); ok && prefix == "" && !strings.ContainsAny(inner, "*?[") {
		return func(name string) bool { return strings.Contains(name, inner) }
	}
	return func(name string) bool { return matchName(component, name) }
}

type walker struct {
	slots chan struct{}
	wg    sync.WaitGroup

	mu      sync.Mutex
	matches []match
}

type dirEntry struct {
	name string
	kind Kind
}

// visit matches the entries of dir against the steps that have reached it.
func (w *walker) visit(dir string, arrived []*step) {
	var anyDepth, named []*step
	for _, s := range arrived {
		for ; s.deep; s = s.next {
			if !slices.Contains(anyDepth, s) {
				anyDepth = append(anyDepth, s)
			}
		}
		if !slices.Contains(named, s) {
			named = append(named, s)
		}
	}
	entries, ok := candidates(dir, named, len(anyDepth) > 0)
	var found []match
	if !ok {
		// What cannot be searched may hold a match, and a command could open it up again.
		for _, s := range named {
			if !s.rule.Effect.Grants() {
				found = append(found, match{rule: s.rule, path: dir, kind: Dir, derive: true})
			}
		}
	}
	for _, e := range entries {
		var onward []*step
		for _, s := range named {
			if s.name != e.name && (s.fits == nil || !s.fits(e.name)) {
				continue
			}
			if s.next == nil || e.kind == Link {
				found = append(found, match{rule: s.rule, path: child(dir, e.name), kind: e.kind, derive: e.kind == Link, rest: s.rest})
			} else {
				onward = append(onward, s.next)
			}
		}
		if e.kind == Dir && (dir != "/" || e.name != "proc" && e.name != "sys" && e.name != "dev") {
			onward = append(onward, anyDepth...)
		}
		if e.kind == Dir && len(onward) > 0 {
			w.descend(child(dir, e.name), onward)
		}
	}
	if len(found) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.matches = append(w.matches, collapse(dir, found, len(entries))...)
	}
}

func (w *walker) descend(dir string, steps []*step) {
	select {
	case w.slots <- struct{}{}:
		w.wg.Go(func() {
			w.visit(dir, steps)
			<-w.slots
		})
	default:
		w.visit(dir, steps)
	}
}

// candidates returns the entries of dir that could match, and whether that is certain.
func candidates(dir string, steps []*step, all bool) (entries []dirEntry, ok bool) {
	if all || slices.ContainsFunc(steps, func(s *step) bool { return s.fits != nil }) {
		entries, err := listAll(dir)
		return entries, err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	}
	for _, s := range steps {
		switch e := (dirEntry{s.name, resolver{}.kind(child(dir, s.name))}); {
		case e.kind == Unreachable:
			return nil, false
		case e.kind != Absent && !slices.Contains(entries, e):
			entries = append(entries, e)
		}
	}
	return entries, true
}

// collapse replaces the matches with dir itself if one deny took every one of its many entries.
func collapse(dir string, found []match, entries int) []match {
	rule := found[0].rule
	if entries < collapseAt || len(found) != entries || rule.Effect.Grants() ||
		slices.ContainsFunc(found, func(m match) bool { return m.rule != rule || m.kind != File }) {
		return found
	}
	return []match{{rule: rule, path: dir, kind: Dir, derive: true}}
}
