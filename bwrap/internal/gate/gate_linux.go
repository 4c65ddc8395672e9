package gate

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A Refusal is an access that failed because of the sandbox.
type Refusal struct {
	Path string
	Read bool
	// Why is set if the rules alone do not explain it.
	Why string
}

// Config is what a Gate works from.
type Config struct {
	Rules *profile.RuleSet
	// Open are the writable places that hold no rule. Landlock leaves them to the command.
	Open []string
	// Temp is the command's $TMPDIR, or "".
	Temp string
	// Streams are the files that its output goes to.
	Streams []unix.Stat_t
	// Pinned are the parents of protected paths, which keep their names.
	Pinned map[string]bool
	// GitConfigs take edits that only change inert keys.
	GitConfigs []string
	// WatchRepos guards repositories that no rule names, but for what Lifted covers.
	WatchRepos bool
	Lifted     []profile.Pattern
	// Touching is told at once of each path that Touched will list.
	Touching func(dir string)
	// SafeRemote judges a local path that an edit gives as a remote.
	SafeRemote func(checkout, path string) bool
	// Broker makes the gate judge connections to Unix sockets, of which Sockets may be the host's.
	Broker  bool
	Sockets []profile.Pattern
	// Mounts is nil if init has no capabilities.
	Mounts Mounts
	Report func(Refusal)
}

// Mounts changes the sandbox's mounts while the command runs.
type Mounts interface {
	// Widen runs create on a writable view of dir, and then makes name, at path, writable.
	Widen(dir int, name, path string, create func(dir int) error) error
	// Lift runs change with no mount on path, and then protects path again.
	Lift(path string, change func() error) error
}

// A Gate answers the notifications of one seccomp filter.
type Gate struct {
	Config
	listener listener
	// root and ownFDs are "/" and "/proc/self/fd".
	root, ownFDs int

	queueMu sync.Mutex
	queue   []notification
	serving bool

	// mu makes changes one at a time, so that no name moves between its check and its use.
	mu                     sync.Mutex
	recent                 recent
	dirChange, umaskChange change
	callers                map[int]*caller
	locks                  map[string]*configLock
	bound                  boundSockets
	waiting                map[fileID]int
	told                   map[Refusal]bool
	// touched are the paths ending in one of gitParts that the command has changed.
	touched map[string]bool
	// toSweep are the git directories that those changes may have made or armed.
	toSweep map[string]bool
	// probed is the last configuration whose mode a thread was not allowed to change.
	probed struct {
		tid  uint32
		path string
	}
}

// workers is two so that one is waiting to receive while the other works. A
// signal that comes before a call has been received makes it fail with EINTR.
const workers = 2

// Start serves the notifications on the descriptor until the process ends.
func Start(notifications int, config Config) (*Gate, error) {
	g := &Gate{
		Config: config, listener: listener(notifications),
		callers: map[int]*caller{}, locks: map[string]*configLock{}, bound: boundSockets{}, waiting: map[fileID]int{},
		told: map[Refusal]bool{}, touched: map[string]bool{}, toSweep: map[string]bool{},
	}
	var errs [2]error
	g.root, errs[0] = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	g.ownFDs, errs[1] = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	g.listener.wakeOnSameCPU()
	for range workers {
		go g.work()
	}
	return g, nil
}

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
	g.queue, serve, g.serving = append(g.queue, n), !g.serving, true
	return serve
}

func (g *Gate) dequeue() (n notification, ok bool) {
	g.queueMu.Lock()
	defer g.queueMu.Unlock()
	if g.serving = len(g.queue) > 0; g.serving {
		n = g.queue[0]
		g.queue = slices.Delete(g.queue, 0, 1)
	}
	return n, g.serving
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

func (r *request) keep(fd int, err error) (int, error) {
	if err == nil {
		r.opened = append(r.opened, fd)
	}
	return fd, err
}

func (g *Gate) isOpen(path string) bool {
	return slices.ContainsFunc(g.Open, func(dir string) bool { return profile.Within(path, dir) })
}

// maxTold bounds the memory that a command can use up by being refused.
const maxTold = 10000

func (g *Gate) report(refusal Refusal) {
	if !g.told[refusal] && len(g.told) < maxTold {
		g.told[refusal] = true
		g.Report(refusal)
	}
}

// refuse answers a change that the rules forbid. Where no rule grants it, the
// read-only mount gives the answer, as it would with no gate.
func (g *Gate) refuse(path string) answer {
	g.report(Refusal{Path: path})
	if g.Rules.Granted(path) || g.Rules.Access(path) == profile.Hidden {
		return result(unix.EACCES)
	}
	return pass
}
