package gate

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// workers is two so that one is waiting to receive while the other works. A
// signal that comes before a call has been received makes it fail with EINTR.
const workers = 2

// A worker is a thread with a umask and a working directory of its own.
type worker struct {
	*Gate
	umask int
	buf   [2 * unix.PathMax]byte
}

func (g *Gate) work() {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		panic(fmt.Sprintf("gate: unshare: %v", err)) // the end of init is the end of the sandbox
	}
	// A signal in the middle of handing over a descriptor can make the kernel answer the call with 0.
	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil) // fails only on bad arguments
	// A short time slice makes Linux 6.12 and later run this thread first when it wakes.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
	w := &worker{Gate: g, umask: -1}
	for {
		n, err := g.listener.receive()
		if errors.Is(err, errNoCallers) {
			return
		} else if err != nil {
			continue // the caller was interrupted or killed
		}
		if g.enqueue(n) {
			for next, ok := g.dequeue(); ok; next, ok = g.dequeue() {
				g.mu.Lock()
				a := w.handle(&next)
				g.mu.Unlock()
				g.listener.answer(next.id, a)
			}
		}
	}
}

// enqueue reports whether the worker is to serve the queue. If another is, it goes back to receiving.
func (g *Gate) enqueue(n notification) (serve bool) {
	g.queueMu.Lock()
	defer g.queueMu.Unlock()
	g.queue = append(g.queue, n)
	serve = !g.serving
	g.serving = true
	return serve
}

func (g *Gate) dequeue() (n notification, ok bool) {
	g.queueMu.Lock()
	defer g.queueMu.Unlock()
	if len(g.queue) == 0 {
		g.serving = false
		return n, false
	}
	n = g.queue[0]
	g.queue = slices.Delete(g.queue, 0, 1)
	return n, true
}

// A request is one call that is waiting for its answer.
type request struct {
	*worker
	*notification
	// opened are closed when the request has been handled.
	opened []int
	// walked is set once a link has been followed.
	walked bool
}

func (w *worker) handle(n *notification) answer {
	r := request{worker: w, notification: n}
	defer func() {
		for _, fd := range r.opened {
			unix.Close(fd)
		}
	}()
	r.recall()
	return r.dispatch()
}

// keep passes on the result of an open, and has the descriptor closed with the request.
func (r *request) keep(fd int, err error) (int, error) {
	if err == nil {
		r.opened = append(r.opened, fd)
	}
	return fd, err
}
