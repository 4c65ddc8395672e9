package gate

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// In a large tree the rules lack what a protected link deep in it leads to. So the first change there
// waits until the launcher has looked, and has replaced the rules if it has found anything.

// A search is made at most once.
type search struct {
	// run reports its success. await calls it, unless that has been done.
	run, await func() bool
	done       atomic.Bool
}

// awaitSearch has the next change wait for a new search.
func (g *Gate) awaitSearch(run func() bool) {
	s := &search{run: run}
	s.await = sync.OnceValue(func() bool {
		s.done.Store(run())
		return s.done.Load()
	})
	g.search.Store(s)
}

// lacksSearch reports whether a change at path cannot be judged yet. If so, the call is tried again when it can.
func (r *request) lacksSearch(path string) bool {
	if !r.searched && r.Rules.AwaitsSearch(path) {
		r.awaitsSearch, r.again = true, unix.EACCES
	}
	return r.awaitsSearch
}
