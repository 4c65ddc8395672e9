package repos

import (
	"slices"
	"sync"

	"sbx/internal/fspath"
	"sbx/internal/linux/gate"
	"sbx/internal/rules"
	"sbx/profile"
)

// What the rules would say of a large tree, had the search at the start seen all of it.

// maxPlaces bounds the memory that a command can use up.
const maxPlaces = 50000

// A place is a directory, or a ".git", at one path. Any sandbox may move another there.
type place struct {
	path string
	id   gate.FileID
}

// findings are what [profile.FollowCheckout] has found under one set of rules. Like those, they are from the start of a command or later.
type findings struct {
	mu  sync.Mutex
	set *rules.RuleSet
	// checkouts has them by each ".git", and dirs has those that hold in each directory.
	checkouts map[place]*rules.RuleSet
	dirs      map[place][]*rules.RuleSet
}

func (f *findings) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.set = nil
}

// remembered returns what find has given for key, if that is still known.
func remembered[T any](f *findings, set *rules.RuleSet, in *map[place]T, key place, find func() T) T {
	f.mu.Lock()
	if f.set != set || len(f.dirs) > maxPlaces {
		f.set, f.checkouts, f.dirs = set, map[place]*rules.RuleSet{}, map[place][]*rules.RuleSet{}
	}
	known := *in
	value, ok := known[key]
	f.mu.Unlock()
	if !ok {
		value = find()
		f.mu.Lock()
		known[key] = value
		f.mu.Unlock()
	}
	return value
}

// closesUnsearched reports whether a checkout above e protects it. With orBeneath it is enough that e leads to what one does.
// It may go by paths, since a move of any directory above e waits for the call: see [rules.RuleSet.DiffersBeneath].
func (j *Judge) closesUnsearched(e gate.Entry, orBeneath bool) bool {
	dir, set, f := fspath.Parent(e.Path()), j.Rules, &j.findings
	if set.UnsearchedIn(dir) == nil {
		return false
	}
	return slices.ContainsFunc(remembered(f, set, &f.dirs, place{dir, e.DirID()}, func() (all []*rules.RuleSet) {
		for _, checkout := range profile.UnsearchedCheckouts(set, e.Path(), func(dir string) bool { return e.Above(dir).In(".git").Exists() }) {
			// One that the command is making has nothing of the user's, and a hook installer has yet to fill in what its configuration names.
			if id := e.Above(checkout).In(".git").ID(); !j.notes.made(id) {
				all = append(all, remembered(f, set, &f.checkouts, place{checkout, id}, func() *rules.RuleSet { return profile.FollowCheckout(set, checkout) }))
			}
		}
		return all
	}), func(found *rules.RuleSet) bool {
		return profile.ClosedBy(found, e.Path()) != nil || orBeneath && len(found.DeniedIn(e.Path())) > 0
	})
}
