// Package gate lets the command change files in a place where some names are
// protected, with no placeholder standing on those names.
//
// Landlock withholds every right to write there, and seccomp hands each call
// that would need one to init. Init resolves the path, asks the rules, and
// makes the call itself, on the descriptors that it checked. Whatever it does
// not carry out goes back to the kernel, which refuses. So a command that
// rewrites a path after the check gains nothing. Landlock does not govern
// modes or, in older kernels, connections, so those calls never go back.
//
// Programs must not be able to tell that the gate is there. A signal that comes
// before init has received a call can fail it with EINTR, so the gate takes as
// few calls as it can, and always has a thread waiting for the next. It asks
// the kernel afresh for whatever a call depends on, and no call waits for
// another, except for one that is moving its name or a directory above it: see claims_linux.go.
package gate

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/internal/vetted"
)

// Config is what a Gate works from.
type Config struct {
	Rules *rules.RuleSet
	// Open are the writable places that hold no rule. Landlock leaves them to the command, but for an [arrival].
	Open []string
	// Temp is the command's $TMPDIR, or "".
	Temp string
	// Pinned are the parents of protected paths, which keep their names.
	Pinned map[string]bool
	// Shared is a descriptor of a directory that every sandbox's gate has, and no command. SharedPath is its real path.
	Shared     int
	SharedPath string
	// OnHost returns where the host has what a command puts at a path. For one in a layer, that is in LayersDir.
	OnHost    func(path string) string
	LayersDir string
	Judge     Judge
	// Broker makes the gate judge connections to Unix sockets, of which Sockets may be the host's.
	Broker  bool
	Sockets []rules.Pattern
	// Repeats says that a signal can make a caller repeat a call that init has already made, as before Linux 5.19.
	Repeats bool
	// Announces has the first change to any writable place wait for the launcher, but for the Open ones and the layers.
	Announces bool
	// Mounts is nil if init has no capabilities.
	Mounts Mounts
	// Linked are the layers that have links to the host's entries.
	Linked []*Linked
	// Beneath holds the host's directory under each overlay, by path, if every socket of the host's may be used.
	Beneath map[string]int
	// Bare is nil unless the sandbox has no namespaces.
	Bare *Bare
	// Holder is nil if no change can be held.
	Holder Holder
	// Report may block. The refused call waits for it, and no other does.
	Report func(Refusal)
	// CommandOf, if set, returns the number of the command that a thread belongs to, where several share the gate.
	CommandOf func(thread int) uint64
}

// Mounts changes the sandbox's mounts while the command runs.
type Mounts interface {
	Layers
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

	// changing is held to replace the rules, and shared by the calls that are judged by them.
	changing sync.RWMutex
	pool     pool
	approval atomic.Pointer[approval]
	links    atomic.Pointer[hardLinks]

	vetted  vetted.Store
	reports reporter
	drafts  drafts
	bound   boundSockets
	blocked atomic.Int32
	// relinks grows before and after each call that may make or move a link.
	relinks atomic.Uint64
	// movedDir is set before any call that may move a directory.
	movedDir atomic.Bool
	// forks counts the children that are binding sockets. Each is born with init's
	// descriptors, so no link in another process's /proc is followed meanwhile.
	forks atomic.Int32
}

// Start serves the notifications on the descriptor until the process ends.
func Start(notifications int, config Config) (*Gate, error) {
	g := &Gate{Config: config, listener: listener(notifications), bound: boundSockets{files: map[nofollow.FileID]int{}}}
	g.vetted.Runs = g.Shared
	if g.Bare != nil {
		g.Judge = keepingTops{g.Judge, g}
	}
	var errs [2]error
	g.root, errs[0] = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	g.ownFDs, errs[1] = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	g.Begin(func() bool { return false })
	g.listener.wakeOnSameCPU()
	g.startWorkers()
	return g, nil
}

// Begin comes before each command, since files may have changed outside. announce tells the launcher of
// the first change, if it must know, and reports whether it is ready for that. It may call [Gate.Change].
func (g *Gate) Begin(announce func() bool) {
	g.requireApproval(announce)
	g.links.Store(new(hardLinks))
}

// Relinks is greater than 1 if a symbolic link may have been made or moved, and grows with each.
func (g *Gate) Relinks() uint64 { return g.relinks.Load() + 1 }

// MovedDir reports whether a command may have moved a directory.
func (g *Gate) MovedDir() bool { return g.movedDir.Load() }

// relinking returns what to call when such a call has ended.
func (g *Gate) relinking() func() {
	g.relinks.Add(1)
	return func() { g.relinks.Add(1) }
}

// RemoveLocks removes the lock files of programs that were killed. Call it when nothing is running.
func (g *Gate) RemoveLocks() { g.drafts.discardAll() }

// Change lets change alter the Rules, the Pinned directories and the Judge, while no call is being judged.
func (g *Gate) Change(change func()) {
	g.changing.Lock()
	defer g.changing.Unlock()
	change()
	g.requireApproval(g.approval.Load().ask)
}

// ForgetRefusals has each refusal reported again when it next happens.
func (g *Gate) ForgetRefusals() {
	g.reports.mu.Lock()
	defer g.reports.mu.Unlock()
	g.reports.told = nil
}

func (g *Gate) isOpen(path string) bool {
	return slices.ContainsFunc(g.Open, func(dir string) bool { return fspath.Within(path, dir) })
}

// isInOpen is false for an Open place's own name, which the command cannot change.
func (g *Gate) isInOpen(e Entry) bool { return g.isOpen(fspath.Parent(e.path)) }
