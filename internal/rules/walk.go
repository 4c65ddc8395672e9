package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"sbx/internal/fspath"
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

// worthRecording is how many directories a walk must have listed for a new record to pay.
const worthRecording = 300

// Walk returns the matches of the globs, sorted by path.
func (s Search) Walk(globs ...*FileRule) []Match {
	var all tree
	key := sha256.New()
	for _, r := range globs {
		all.add(r, r.Pattern)
		key.Write([]byte(r.Base + "\x00" + strings.Join(r.Glob, "/") + "\x00"))
	}
	w := walker{Search: s, slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
	var old *listing.Dir
	from := cmp.Or(s.From, "/")
	key.Write([]byte(from))
	record := filepath.Join(s.Records, hex.EncodeToString(key.Sum(nil)))
	if s.Records != "" {
		w.stamper, old = listing.NewStamper(), listing.Load(record)
	}
	var now listing.Dir
	w.visit(from, all.follow(from), old, &now)
	if w.wg.Wait(); w.listed.Load() >= worthRecording {
		now.Save(record)
	}
	slices.SortStableFunc(w.matches, func(a, b Match) int { return cmp.Compare(a.Path, b.Path) })
	return w.matches
}

type walker struct {
	Search
	slots chan struct{}
	wg    sync.WaitGroup
	// stamper is nil if nothing is recorded. listed counts the listings that a new record would save.
	stamper *listing.Stamper
	listed  atomic.Int64

	mu      sync.Mutex
	matches []Match
}

// visit matches the entries of dir against the nodes that are live there. old, which may be nil, is the last walk's now.
func (w *walker) visit(dir string, live []*tree, old, now *listing.Dir) {
	var found []Match
	if !w.list(dir, live, old, now) {
		// What cannot be searched may hold a match, and a command could open it up again.
		for _, r := range pendingDenies(live) {
			found = append(found, Match{Rule: r, Path: dir, Kind: fspath.Dir, Derive: true})
		}
	}
	var room [usualLive]*tree
	for i := range now.Entries {
		e := &now.Entries[i]
		path, next, before := fspath.Child(dir, e.Name), advance(live, e.Name, room[:0]), len(found)
		for _, t := range next {
			reached := t.ending
			if e.Kind == fspath.Link && !t.repeats {
				reached = t.passing
			}
			for _, p := range reached {
				if !p.rule.excepts(path) && (len(p.rest) > 0 || !p.rule.spares(path)) {
					found = append(found, Match{Rule: p.rule, Path: path, Kind: e.Kind, Derive: e.Kind == fspath.Link, Rest: p.rest})
				}
			}
		}
		old := e.Below
		if e.Below = nil; e.Kind != fspath.Dir || w.Skips != nil && w.Skips(path) {
			continue
		}
		isKernels := dir == "/" && (e.Name == "proc" || e.Name == "sys" || e.Name == "dev")
		onward := slices.DeleteFunc(slices.Clone(next), func(t *tree) bool {
			return isKernels && slices.Contains(live, t) || !slices.ContainsFunc(t.passing, func(p passage) bool { return w.goesOn(p, path, found[before:]) })
		})
		if len(onward) > 0 {
			e.Below = new(listing.Dir)
			w.descend(path, onward, old, e.Below)
		}
	}
	if len(found) > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.matches = append(w.matches, collapse(dir, found, now.Total)...)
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

// list fills in now, with each entry's Below still the last walk's. It reports whether it has all the entries that could match.
func (w *walker) list(dir string, live []*tree, old, now *listing.Dir) bool {
	if w.stamper != nil && takesAnyName(live) {
		if now.Stamp = w.stamper.Of(dir); old != nil && old.Stamp.Holds(now.Stamp) {
			*now = *old
			return true
		}
	}
	entries, ok := candidates(dir, live)
	if !ok {
		now.Stamp = listing.Stamp{}
	} else if now.Stamp != (listing.Stamp{}) {
		w.listed.Add(1)
	}
	below := map[string]*listing.Dir{}
	for i := 0; old != nil && i < len(old.Entries); i++ {
		below[old.Entries[i].Name] = old.Entries[i].Below
	}
	var room [usualLive]*tree
	for _, e := range entries {
		if slices.ContainsFunc(advance(live, e.Name, room[:0]), func(t *tree) bool { return e.Kind == fspath.Dir || !t.repeats }) {
			now.Entries = append(now.Entries, listing.Entry{Entry: e, Below: below[e.Name]})
		}
	}
	now.Total = len(entries)
	return ok
}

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

func (w *walker) descend(dir string, live []*tree, old, now *listing.Dir) {
	select {
	case w.slots <- struct{}{}:
		w.wg.Go(func() {
			w.visit(dir, live, old, now)
			<-w.slots
		})
	default:
		w.visit(dir, live, old, now)
	}
}

// candidates returns the entries of dir that could match, and whether that is certain.
func candidates(dir string, live []*tree) (entries []fspath.Entry, ok bool) {
	if takesAnyName(live) {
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
