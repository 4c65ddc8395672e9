package gate

import (
	"errors"
	"path/filepath"
	"sync"

	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// A Refusal is an access that failed because of the sandbox.
type Refusal struct {
	// By is from [Config.CommandOf].
	By   uint64
	Path string
	Read bool
	// Why is set if the rules alone do not explain it.
	Why string
}

// These are the Why of the refusals that are not about a file's content or name.
const (
	// HostSocket is for a connection to the Unix socket at Path.
	HostSocket = "a socket of the host's"
	// NewUserNamespace has no Path.
	NewUserNamespace = "a new user namespace"
)

// maxTold bounds the memory that a command can use up by being refused.
const maxTold = 10000

// A reporter tells of each refusal once, in order.
type reporter struct {
	mu sync.Mutex
	// told has, for each, what is closed when it has been reported.
	told map[Refusal]chan struct{}
	// last is that of the latest.
	last chan struct{}
}

// answerAfterReport tries the call again if the rules are no longer those that refused it: a person may have been asked meanwhile.
func (g *Gate) answerAfterReport(n notification, a answer, refusal Refusal, refusedBy *rules.RuleSet) {
	before, done := g.reports.queue(refusal)
	finish := func() {
		g.changing.RLock()
		changed := g.Rules != refusedBy && refusal.Why == ""
		g.changing.RUnlock()
		if changed {
			g.admit(&n, true)
		} else {
			g.listener.answer(n.id, a)
		}
	}
	if done == nil && isClosed(before) {
		g.listener.answer(n.id, a)
		return
	}
	go func() {
		if before != nil {
			<-before
		}
		if done != nil {
			g.Report(refusal)
			close(done)
		}
		finish()
	}()
}

func isClosed(turn chan struct{}) bool {
	select {
	case <-turn:
		return true
	default:
		return turn == nil
	}
}

// queue returns the turn that this refusal must wait for, if any, and its own, which is nil if it is not to be told.
func (p *reporter) queue(refusal Refusal) (before, own chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first, ok := p.told[refusal]; ok || len(p.told) >= maxTold {
		return first, nil
	}
	if p.told == nil {
		p.told = map[Refusal]chan struct{}{}
	}
	before, p.last = p.last, make(chan struct{})
	p.told[refusal] = p.last
	return before, p.last
}

// refuse answers a change that the rules forbid. Where no rule grants it, the
// read-only mount gives the answer, as it would with no gate.
func (r *request) refuse(path string) answer {
	if l, known := r.unalias(path); l != nil {
		return r.changeBorrowed(l, known)
	} else if a, ok := r.changeMounted(path); ok {
		return a
	}
	r.refusal = &Refusal{Path: path}
	if r.Rules.Granted(path) || r.Rules.Access(path) == rules.Hidden {
		return result(unix.EACCES)
	}
	return pass
}

// refuseFor gives a reason of the gate's own, unless a rule closes the path anyway.
func (r *request) refuseFor(path, why string) answer {
	if r.Rules.Access(path) != rules.Writable {
		return r.refuse(path)
	}
	r.refusal = &Refusal{Path: path, Why: why}
	return result(unix.EACCES)
}

// LeadsToProtected is the usual reason to refuse a link or a move.
const LeadsToProtected = "it holds, or would lead to, a protected path"

// lost answers a change whose path led nowhere.
func (r *request) lost(rt route, err error) answer {
	switch errno := result(err).errno; errno {
	case unix.ENOENT, unix.ENOTDIR, unix.ENAMETOOLONG, unix.EFAULT, unix.EBADF:
		// If the kernel looked again, another thread might have made the directory, and it would say EACCES.
		return result(errno)
	case unix.ELOOP:
		if rt.how == 0 { // or it may be for a link in /proc, which init does not follow then
			return result(errno)
		}
	case unix.EMFILE:
		return result(unix.ENFILE) // the limit is init's, not the caller's
	case unix.EACCES: // perhaps through a hidden directory, which the launcher can tell
		r.refusal = &Refusal{Path: r.spelled(rt)}
	}
	return pass
}

// traceRead reports a read that the kernel is about to refuse.
func (r *request) traceRead(rt route) answer {
	if errors.Is(unix.Faccessat(rt.from, rt.text, unix.R_OK, 0), unix.EACCES) {
		r.refusal = &Refusal{Path: r.spelled(rt), Read: true}
	}
	return pass
}

// spelled returns the route as an absolute path, with its links not followed.
func (r *request) spelled(rt route) string {
	if from, err := r.pathOf(rt.from); err == nil && !filepath.IsAbs(rt.text) {
		return from + "/" + rt.text
	}
	return rt.text
}
