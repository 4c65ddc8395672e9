package gate

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A worker is a thread with a umask and a working directory of its own, or else it takes turns: see [sharedFS].
type worker struct {
	*Gate
	umask   int
	callers callers
	claims  claims
	// approved says whether the launcher's approval had been given when the present call was taken up.
	approved bool
	buf      [unix.PathMax]byte
}

// newWorker takes over the calling goroutine's thread.
func (g *Gate) newWorker() *worker {
	runtime.LockOSThread()
	if g.Bare == nil {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			panic(fmt.Sprintf("gate: unshare: %v", err)) // the end of init is the end of the sandbox
		}
	}
	// A call made for the command must not be cut short by a signal to init.
	var all unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil) // fails only on bad arguments
	// A short time slice makes Linux 6.12 and later run this thread first when it wakes.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
	return &worker{Gate: g, umask: -1}
}

// A request is one try at a call that is waiting for its answer.
type request struct {
	*worker
	*notification
	// opened are closed before the answer is given.
	opened []int
	// status is the caller's, once it has been read.
	status *status
	// refusal, if set, is reported before the answer is given.
	refusal *Refusal
	// again, if set, says that another call was in the way and nothing was
	// changed. It is the error to give if that does not end.
	again unix.Errno
	// awaitsApproval is set beside it if that is what must come first.
	awaitsApproval bool
	// changesInstructions says that the call names a file which an agent loads. That counts as a link, since it can import others.
	changesInstructions bool
}

// patience bounds how long a call is tried again. Only a gate that has been stopped keeps another waiting that long.
const patience = 5 * time.Second

// handle makes a call, and returns what answers it.
func (w *worker) handle(n *notification) (reply func()) {
	for waited, pause := time.Duration(0), 50*time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		r := request{worker: w, notification: n}
		w.changing.RLock()
		approval := w.approval.Load()
		w.approved = approval.given.Load()
		a, judgedBy := r.serve(), w.Rules
		w.changing.RUnlock()
		if r.release(); r.changesInstructions {
			w.relinks.Add(1)
		}
		switch {
		case r.awaitsApproval && approval.await():
			continue
		case r.awaitsApproval:
			return func() { w.listener.answer(n.id, result(unix.EACCES)) }
		case r.again == 0 && r.refusal != nil:
			refusal := *r.refusal
			if w.CommandOf != nil {
				refusal.By = w.CommandOf(int(n.tid))
			}
			return func() { w.answerAfterReport(*n, a, refusal, judgedBy) }
		case r.again == 0:
			return func() { w.listener.answer(n.id, a) }
		case waited > patience:
			a = result(r.again)
			return func() { w.listener.answer(n.id, a) }
		}
		time.Sleep(pause + rand.N(pause)) // at random, or two moves could keep getting in each other's way
		waited += pause
	}
}

func (r *request) release() {
	r.claims.release()
	for _, fd := range r.opened {
		unix.Close(fd)
	}
}

// keep passes on the result of an open, and has the descriptor closed with the request.
func (r *request) keep(fd int, err error) (int, error) {
	if err == nil {
		r.opened = append(r.opened, fd)
	}
	return fd, err
}
