package gate

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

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
	// callers are by thread, and locks by the path of the lock file.
	callers map[int]*caller
	locks   map[string]*configLock
	bound   boundSockets
	// waiting counts the blocked calls, by the file that they wait on.
	waiting map[fileID]int
	told    map[Refusal]bool
	// touched are the paths ending in one of gitParts that the command has changed.
	touched map[string]bool
	// toSweep are the git directories that those changes may have made or armed.
	toSweep map[string]bool
	// unvendored are the ".git" directories that the command has moved from among packages.
	unvendored map[fileID]bool
	// probed is the last configuration whose mode a thread was not allowed to change.
	probed struct {
		tid  uint32
		path string
	}
}

// Start serves the notifications on the descriptor until the process ends.
func Start(notifications int, config Config) (*Gate, error) {
	g := &Gate{
		Config: config, listener: listener(notifications),
		callers: map[int]*caller{}, locks: map[string]*configLock{}, bound: boundSockets{}, waiting: map[fileID]int{},
		told: map[Refusal]bool{}, touched: map[string]bool{}, toSweep: map[string]bool{}, unvendored: map[fileID]bool{},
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

func (g *Gate) isOpen(path string) bool {
	return slices.ContainsFunc(g.Open, func(dir string) bool { return profile.Within(path, dir) })
}
