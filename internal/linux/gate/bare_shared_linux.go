package gate

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Containers refuse unshare, even for a thread's umask and working directory. So in a bare sandbox
// all of init's threads have the same, and take turns with them.
type sharedFS struct {
	mu sync.Mutex
	// holder is the request whose turn it is, and umask init's own, for the commands to inherit.
	holder atomic.Pointer[request]
	umask  int
}

// takeFS gives the request init's umask and working directory, until it has been served.
func (r *request) takeFS() {
	if r.Bare == nil || r.Bare.fs.holder.Load() == r {
		return
	}
	fs := &r.Bare.fs
	fs.mu.Lock()
	fs.holder.Store(r)
	fs.umask, r.umask = unix.Umask(0), 0
}

func (r *request) returnFS() {
	if fs := &r.Bare.fs; fs.holder.CompareAndSwap(r, nil) {
		unix.Umask(fs.umask)
		fs.mu.Unlock()
	}
}

// FS is the lock to hold to use init's own umask, or to change its working directory.
func (b *Bare) FS() sync.Locker { return &b.fs.mu }
