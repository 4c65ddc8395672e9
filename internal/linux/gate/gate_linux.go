package gate

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// Config is what a Gate works from.
type Config struct {
	Rules *rules.RuleSet
	// Open are the writable places that hold no rule. Landlock leaves them to the command.
	Open []string
	// Temp is the command's $TMPDIR, or "".
	Temp string
	// Streams are the files that its output goes to.
	Streams []unix.Stat_t
	// Pinned are the parents of protected paths, which keep their names.
	Pinned map[string]bool
	// Shared is a descriptor of a directory that every sandbox's gate has, and no command.
	Shared int
	Judge  Judge
	// Broker makes the gate judge connections to Unix sockets, of which Sockets may be the host's.
	Broker  bool
	Sockets []rules.Pattern
	// Repeats says that a signal can make a caller repeat a call that init has already made, as before Linux 5.19.
	Repeats bool
	// Mounts is nil if init has no capabilities.
	Mounts Mounts
	// Report may block. The refused call waits for it, and no other does.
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

	// turn lets one receiver at a time serve.
	turn     atomic.Pointer[notification]
	overflow func() chan<- notification

	reports reporter
	drafts  drafts
	bound   boundSockets
	blocked atomic.Int32
}

// Start serves the notifications on the descriptor until the process ends.
func Start(notifications int, config Config) (*Gate, error) {
	g := &Gate{Config: config, listener: listener(notifications), bound: boundSockets{files: map[FileID]int{}}}
	g.overflow = sync.OnceValue(g.startHelpers)
	var errs [2]error
	g.root, errs[0] = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	g.ownFDs, errs[1] = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	g.listener.wakeOnSameCPU()
	for range receivers {
		go g.receive()
	}
	return g, nil
}

// Close removes the lock files of programs that were killed. Call it once the command has ended.
func (g *Gate) Close() { g.drafts.discardAll() }

func (g *Gate) isOpen(path string) bool {
	return slices.ContainsFunc(g.Open, func(dir string) bool { return fspath.Within(path, dir) })
}
