package proc

import (
	"maps"
	"sync"
	"syscall"
	"time"
)

// A Family is all that comes from one session, on a system where an orphan goes to init and no record
// says whose it was. It remembers each member and its session from one look to the next. So it misses
// only a process that leaves both its session and its parent before it has been seen.
type Family struct {
	mu      sync.Mutex
	members Table
	// sessions has the start of each one's leader, or 0 if that had ended when the session was first seen.
	sessions map[int]uint64
}

// NewFamily returns the family of a child that leads a session, and has not been waited for.
func NewFamily(leader int) *Family {
	id, _, _ := Identify(leader) // if it has ended, so has its session
	return &Family{sessions: map[int]uint64{leader: id.Started}}
}

// Look returns the members as they are now.
func (f *Family) Look() Table {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := All()
	// A session's number is given to no process until the session is empty. After that it may be a stranger's.
	maps.DeleteFunc(f.sessions, func(session int, started uint64) bool {
		leader, lives := all[session]
		return lives && leader.started != started
	})
	f.members = all.Beneath(func(p Process) bool {
		_, inSession := f.sessions[p.Session]
		was, seen := f.members[p.PID]
		return inSession || seen && was.started == p.started
	})
	clear(f.sessions)
	for _, p := range f.members {
		f.sessions[p.Session] = all[p.Session].started
	}
	return maps.Clone(f.members)
}

// Kill goes on until no member is left, since any may fork until it is killed.
func (f *Family) Kill() {
	const rounds = 200 // a process that is stuck in the kernel must not hold sbx for ever
	for round := range rounds {
		members := f.Look()
		if len(members) == 0 {
			return
		}
		for pid := range members {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		}
		time.Sleep(time.Duration(round) * 100 * time.Microsecond)
	}
}
