package rules

import (
	"cmp"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sbx/internal/fspath"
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

// A Match is a path that a glob matches, or a link or closed directory at which its walk ended.
type Match struct {
	Rule *FileRule
	Path string
	Kind fspath.Kind
	// Derive is set if Path needs a rule of its own, with Rest as its glob.
	Derive bool
	Rest   []string
}

// Expand returns the paths that the pattern matches now, following no link.
// Without a Glob that is its Base, whether it exists or not.
func (p Pattern) Expand() []string {
	if len(p.Glob) == 0 {
		return []string{p.Base}
	}
	var paths []string
	// As a grant, since a deny also takes the directories that cannot be listed.
	for _, m := range Walk(&FileRule{PathRule: PathRule{Pattern: p}, Effect: GrantRead}) {
		if m.Kind != fspath.Link {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// Walk returns the matches of the globs, sorted by path.
func Walk(globs ...*FileRule) []Match {
	var steps []*step
	for _, r := range globs {
		steps = append(steps, compile(r))
	}
	w := walker{slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
	w.visit("/", steps)
	w.wg.Wait()
	slices.SortStableFunc(w.matches, func(a, b Match) int { return cmp.Compare(a.Path, b.Path) })
	return w.matches
}

func compile(r *FileRule) *step {
	var first *step
	for i, component := range slices.Backward(r.Glob) {
		first = &step{rule: r, name: component, fits: matcher(component), deep: component == "**", next: first, rest: r.Glob[i+1:]}
	}
	for dir := r.Base; dir != "/"; dir = fspath.Parent(dir) {
		first = &step{rule: r, name: dir[strings.LastIndexByte(dir, '/')+1:], next: first}
	}
	return first
}

// matcher is MatchName, quicker for the common shapes: it sees every name in the tree.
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
	return func(name string) bool { return MatchName(component, name) }
}

type walker struct {
	slots chan struct{}
	wg    sync.WaitGroup

	mu      sync.Mutex
	matches []Match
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
	var found []Match
	if !ok {
		// What cannot be searched may hold a match, and a command could open it up again.
		for _, s := range named {
			if !s.rule.Effect.Grants() {
				found = append(found, Match{Rule: s.rule, Path: dir, Kind: fspath.Dir, Derive: true})
			}
		}
	}
	for _, e := range entries {
		var onward []*step
		for _, s := range named {
			if s.name != e.Name && (s.fits == nil || !s.fits(e.Name)) {
				continue
			}
			if s.next == nil || e.Kind == fspath.Link {
				found = append(found, Match{Rule: s.rule, Path: fspath.Child(dir, e.Name), Kind: e.Kind, Derive: e.Kind == fspath.Link, Rest: s.rest})
			} else {
				onward = append(onward, s.next)
			}
		}
		if e.Kind == fspath.Dir && (dir != "/" || e.Name != "proc" && e.Name != "sys" && e.Name != "dev") {
			onward = append(onward, anyDepth...)
		}
		if e.Kind == fspath.Dir && len(onward) > 0 {
			w.descend(fspath.Child(dir, e.Name), onward)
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
func candidates(dir string, steps []*step, all bool) (entries []fspath.Entry, ok bool) {
	if all || slices.ContainsFunc(steps, func(s *step) bool { return s.fits != nil }) {
		entries, err := fspath.List(dir)
		return entries, err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	}
	for _, s := range steps {
		switch e := (fspath.Entry{Name: s.name, Kind: fspath.Resolver{}.Kind(fspath.Child(dir, s.name))}); {
		case e.Kind == fspath.Unreachable:
			return nil, false
		case e.Kind != fspath.Absent && !slices.Contains(entries, e):
			entries = append(entries, e)
		}
	}
	return entries, true
}

// collapse replaces the matches with dir itself if one deny took every one of its many entries.
func collapse(dir string, found []Match, entries int) []Match {
	rule := found[0].Rule
	if entries < collapseAt || len(found) != entries || rule.Effect.Grants() ||
		slices.ContainsFunc(found, func(m Match) bool { return m.Rule != rule || m.Kind != fspath.File }) {
		return found
	}
	return []Match{{Rule: rule, Path: dir, Kind: fspath.Dir, Derive: true}}
}
