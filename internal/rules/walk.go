package rules

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"sbx/internal/fspath"
)

// collapseAt is how many entries a wholly matched directory must have for the
// rule to take the directory itself, which costs one mount in place of many.
const collapseAt = 64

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
	var all tree
	for _, r := range globs {
		all.add(r, r.Pattern)
	}
	w := walker{slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
	w.visit("/", all.enter(nil))
	w.wg.Wait()
	slices.SortStableFunc(w.matches, func(a, b Match) int { return cmp.Compare(a.Path, b.Path) })
	return w.matches
}

type walker struct {
	slots chan struct{}
	wg    sync.WaitGroup

	mu      sync.Mutex
	matches []Match
}

// visit matches the entries of dir against the nodes that are live there.
func (w *walker) visit(dir string, live []*tree) {
	entries, ok := candidates(dir, live)
	var found []Match
	if !ok {
		// What cannot be searched may hold a match, and a command could open it up again.
		for _, r := range pendingDenies(live) {
			found = append(found, Match{Rule: r, Path: dir, Kind: fspath.Dir, Derive: true})
		}
	}
	var next []*tree
	for _, e := range entries {
		next = advance(live, e.Name, next[:0])
		for _, t := range next {
			reached := t.ending
			if e.Kind == fspath.Link && !t.repeats {
				reached = t.passing
			}
			for _, p := range reached {
				if path := fspath.Child(dir, e.Name); len(p.rest) > 0 || !p.rule.spares(path) {
					found = append(found, Match{Rule: p.rule, Path: path, Kind: e.Kind, Derive: e.Kind == fspath.Link, Rest: p.rest})
				}
			}
		}
		if e.Kind != fspath.Dir {
			continue
		}
		isKernels := dir == "/" && (e.Name == "proc" || e.Name == "sys" || e.Name == "dev")
		onward := slices.DeleteFunc(slices.Clone(next), func(t *tree) bool {
			return len(t.passing) == len(t.ending) || isKernels && slices.Contains(live, t)
		})
		if len(onward) > 0 {
			w.descend(fspath.Child(dir, e.Name), onward)
		}
	}
	if len(found) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.matches = append(w.matches, collapse(dir, found, len(entries))...)
	}
}

// pendingDenies returns those that may still match beneath the live nodes. Of rules that would act alike, one stands for all.
func pendingDenies(live []*tree) (denies []*FileRule) {
	for _, t := range live {
		for _, p := range t.passing {
			alike := func(r *FileRule) bool {
				return r.Effect == p.rule.Effect && r.Key == p.rule.Key && r.Scope == p.rule.Scope
			}
			if len(p.rest) > 0 && !p.rule.Effect.Grants() && !slices.ContainsFunc(denies, alike) {
				denies = append(denies, p.rule)
			}
		}
	}
	return denies
}

func (w *walker) descend(dir string, live []*tree) {
	select {
	case w.slots <- struct{}{}:
		w.wg.Go(func() {
			w.visit(dir, live)
			<-w.slots
		})
	default:
		w.visit(dir, live)
	}
}

// candidates returns the entries of dir that could match, and whether that is certain.
func candidates(dir string, live []*tree) (entries []fspath.Entry, ok bool) {
	if slices.ContainsFunc(live, func(t *tree) bool { return t.repeats || t.next.globs != nil }) {
		entries, err := fspath.List(dir)
		return entries, err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	}
	var names []string
	for _, t := range live {
		names = slices.AppendSeq(names, maps.Keys(t.next.literals))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch kind := (fspath.Resolver{}).Kind(fspath.Child(dir, name)); kind {
		case fspath.Unreachable:
			return nil, false
		case fspath.Absent:
		default:
			entries = append(entries, fspath.Entry{Name: name, Kind: kind})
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
