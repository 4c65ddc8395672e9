package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/listing"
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
func Walk(globs ...*FileRule) []Match { return Search{}.Walk(globs...) }

// A Search says how a walk may save work.
type Search struct {
	// From, if set, is the one directory to look beneath.
	From string
	// Records, if set, is the directory in which a large walk keeps its [listing.Dir]. No command may be able to write to it.
	Records string
	// Reopens, if set, reports whether a grant may open something in a hidden directory. If not, its matches add nothing.
	Reopens func(dir string) bool
	// Skips, if set, picks directories that are not entered. Many goroutines call it.
	Skips func(dir string) bool
}

// Walk returns the matches of the globs, sorted by path.
func (s Search) Walk(globs ...*FileRule) []Match {
	matches, _ := s.walk(globs, inputs.IsWatching())
	return matches
}

func isDeep(globs []*FileRule) bool {
	return slices.ContainsFunc(globs, func(r *FileRule) bool { return slices.Contains(r.Glob, "**") })
}

// record returns the file that keeps what a walk for the globs has listed, or "".
func (s Search) record(globs []*FileRule) string {
	if s.Records == "" {
		return ""
	}
	key := sha256.New()
	for _, r := range globs {
		key.Write([]byte(r.Base + "\x00" + strings.Join(r.Glob, "/") + "\x00"))
	}
	key.Write([]byte(cmp.Or(s.From, "/")))
	return filepath.Join(s.Records, hex.EncodeToString(key.Sum(nil)))
}

// walk also returns [listing.Tree.Stamped]. With watch, it has the directories watched if it can.
func (s Search) walk(globs []*FileRule, watch bool) (_ []Match, stamped int) {
	if len(globs) == 0 {
		return nil, 0
	}
	var all tree
	for _, r := range globs {
		all.add(r, r.Pattern)
	}
	from, record, open := cmp.Or(s.From, "/"), s.record(globs), listing.Open
	// A watched Tree passes over what the last walk found nothing in, which Skips might since have come to let in.
	if watch && record != "" && isDeep(globs) && s.Skips == nil {
		open = listing.OpenWatched
	}
	walk := func() (_ []Match, stamped int, isWatched bool) {
		w := walker{Search: s, listed: open(record), slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
		defer w.listed.Close()
		w.visit(from, all.follow(from), w.listed.Top, listing.Whole)
		w.wg.Wait()
		slices.SortStableFunc(w.matches, func(a, b Match) int { return cmp.Compare(a.Path, b.Path) })
		return w.matches, w.listed.Stamped(), w.listed.IsWatched()
	}
	matches, stamped, isWatched := walk()
	if isWatched {
		inputs.Recheck(func() bool {
			now, _, _ := walk()
			return slices.EqualFunc(now, matches, Match.equal)
		})
	}
	return slices.Clone(matches), stamped
}

func (m Match) equal(o Match) bool {
	return m.Rule == o.Rule && m.Path == o.Path && m.Kind == o.Kind && m.Derive == o.Derive && slices.Equal(m.Rest, o.Rest)
}

type walker struct {
	Search
	listed *listing.Tree
	slots  chan struct{}
	wg     sync.WaitGroup

	mu      sync.Mutex
	matches []Match
}

// visit matches the entries of dir against the nodes that are live there. d has what the last walk saw of it.
func (w *walker) visit(dir string, live []*tree, d *listing.Dir, parent listing.State) {
	var found []Match
	state := w.list(dir, live, d, parent)
	switch state {
	case listing.Barren:
		return
	case listing.Partial:
		// What cannot be searched may hold a match, and a command could open it up again.
		for _, r := range pendingDenies(live) {
			found = append(found, Match{Rule: r, Path: dir, Kind: fspath.Dir, Derive: true})
		}
	}
	var room [usualLive]*tree
	for i := range d.Entries {
		e := &d.Entries[i]
		path, next, before := fspath.Child(dir, e.Name), advance(live, e.Name, room[:0]), len(found)
		for _, t := range next {
			reached := t.ending
			if e.Kind == fspath.Link && !t.repeats {
				reached = t.passing
			}
			for _, p := range reached {
				d.Revisit() // also for an exception, which the next walk may lack
				if !p.rule.excepts(path) && (len(p.rest) > 0 || !p.rule.spares(path)) {
					found = append(found, Match{Rule: p.rule, Path: path, Kind: e.Kind, Derive: e.Kind == fspath.Link, Rest: p.rest})
				}
			}
		}
		if e.Kind != fspath.Dir || w.Skips != nil && w.Skips(path) {
			w.listed.Leave(e)
			continue
		}
		isKernels := dir == "/" && (e.Name == "proc" || e.Name == "sys" || e.Name == "dev")
		onward := slices.DeleteFunc(next, func(t *tree) bool {
			return isKernels && slices.Contains(live, t) || !slices.ContainsFunc(t.passing, func(p passage) bool { return w.goesOn(p, path, found[before:]) })
		})
		if len(onward) < len(next) {
			d.Revisit() // the next walk's rules may go on
		}
		switch {
		case len(onward) == 0:
			w.listed.Leave(e)
		case slices.Equal(onward, live):
			w.descend(path, live, d.Enter(e), state)
		default:
			w.descend(path, slices.Clone(onward), d.Enter(e), state)
		}
	}
	if len(found) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.matches = append(w.matches, collapse(dir, found, d.Total)...)
	}
}

// goesOn reports whether a rule has anything to find in dir, of which matches are those just found.
func (w *walker) goesOn(p passage, dir string, matches []Match) bool {
	r := p.rule
	if len(p.rest) == 0 || r.excepts(dir) {
		return false
	}
	hidden := r.Effect.Hides() && slices.ContainsFunc(matches, func(m Match) bool { return m.Rule == r })
	return !hidden || w.Reopens == nil || w.Reopens(dir) || slices.ContainsFunc(r.Except, func(e string) bool { return fspath.Within(e, dir) })
}

// list gives d the entries that could match.
func (w *walker) list(dir string, live []*tree, d *listing.Dir, parent listing.State) listing.State {
	filter := listing.Filter{Picks: func(e fspath.Entry) bool {
		var room [usualLive]*tree
		return slices.ContainsFunc(advance(live, e.Name, room[:0]), func(t *tree) bool { return e.Kind == fspath.Dir || !t.repeats })
	}}
	// The same globs may have other live nodes here next time, since exceptions and grants decide which go on.
	for _, t := range live {
		first := t.passing[0] // which tells it from the others at this depth
		filter.ID = (filter.ID ^ uint64(first.order+1)<<16 ^ uint64(len(first.rest))) * fnvPrime
	}
	if takesAnyName(live) {
		return w.listed.Update(d, dir, parent, filter)
	}
	entries, ok := named(dir, live)
	if w.listed.Fill(d, entries, filter); !ok {
		return listing.Partial
	}
	return listing.Whole
}

const fnvPrime = 1099511628211

func takesAnyName(live []*tree) bool {
	return slices.ContainsFunc(live, func(t *tree) bool { return t.repeats || t.next.globs != nil })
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

func (w *walker) descend(dir string, live []*tree, d *listing.Dir, parent listing.State) {
	select {
	case w.slots <- struct{}{}:
		w.wg.Go(func() {
			w.visit(dir, live, d, parent)
			<-w.slots
		})
	default:
		w.visit(dir, live, d, parent)
	}
}

// named returns the entries of dir that the live nodes name, and whether that is certain.
func named(dir string, live []*tree) (entries []fspath.Entry, ok bool) {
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
