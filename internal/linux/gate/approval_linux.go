package gate

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/rules"
)

// The launcher puts off what only a command that writes needs. In a large tree it has yet to find what a protected
// link deep in it leads to, and in a kept sandbox to record that git's refs may now move by a command's hand.
// So the first change waits until it has done both, and has replaced the rules if it has found anything.

// An approval is the launcher's, and is asked for at most once.
type approval struct {
	// ask reports whether it is given. await calls it, unless that has been done.
	ask, await func() bool
	given      atomic.Bool
}

// requireApproval has the next change wait for a new one.
func (g *Gate) requireApproval(ask func() bool) {
	a := &approval{ask: ask}
	a.await = sync.OnceValue(func() bool {
		a.given.Store(ask())
		return a.given.Load()
	})
	g.approval.Store(a)
}

// lacksApproval reports whether a change at path must wait. If so, the call is tried again when it need not.
func (r *request) lacksApproval(path string) bool {
	r.changesInstructions = r.changesInstructions || rules.IsInstruction(path)
	if !r.approved && (r.Rules.AwaitsSearch(path) || r.Announces && r.Rules.Granted(path) && !r.Rules.Layered(path) && !r.isOpen(path)) {
		r.awaitsApproval, r.again = true, unix.EACCES
	}
	return r.awaitsApproval
}
