package initd

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/loopback"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/repos"
	"sbx/internal/linux/views"
	"sbx/internal/rules"
	"sbx/internal/runner"
)

// A sandbox is built and ready for commands.
type sandbox struct {
	Spec
	launcher *launcher
	rules    *rules.RuleSet
	began    time.Time
	// journal is the run's, and journals the directory in which the gates of all runs meet.
	journal, journals int
	// overlays are the mounts of the plan's layers, until they are attached.
	overlays []int
	// beneath is [gate.Config.Beneath].
	beneath map[string]int

	// forker's thread is confined, but for its ruleset, and listener has its filter's notifications.
	forker   forker
	listener int
	runner   runner.Runner
	watcher  *mount.Watcher
	// network is sockets, or in a bare sandbox loopback. That has no watcher.
	network  network
	sockets  ownSockets
	loopback *loopback.Network
	// mounts is nil without capabilities, and gate and repos without a listener.
	mounts  *mount.Mounter
	gate    *gate.Gate
	repos   *repos.Judge
	sweeper sweeper
	// holder is nil unless there are both. state is for it, and is opened before the mounts hide that.
	holder *views.Holder
	state  int
	// commands counts those that have yet to be reported on.
	commands sync.WaitGroup
	// ending is set once the launcher has left.
	ending atomic.Bool
	// lost is why no command may go on.
	lost atomic.Pointer[error]
}

// build also tells the launcher how it went.
func build(spec Spec, journal, journals int, overlays []int, to *launcher) (*sandbox, error) {
	s := &sandbox{Spec: spec, began: time.Now(), launcher: to, rules: rules.NewRuleSet(spec.allRules()...), journal: journal, journals: journals, overlays: overlays}
	s.runner = runner.Runner{Kept: spec.Kept, Self: selfPath, Fork: s.forker.fork}
	s.network, s.forker.sharesFS = &s.sockets, spec.Mode.Bare()
	err := s.build()
	progress := Progress{Ready: err == nil}
	if err != nil {
		_, incapable := errors.AsType[mount.IncapableError](err)
		_, progress.Changed = errors.AsType[mount.ChangedError](err)
		progress.Error, progress.Host = err.Error(), confine.Probe(spec.Mode.Capable && !incapable)
	}
	return s, errors.Join(err, backend.Send(to.channel, progress))
}

func (s *sandbox) build() (err error) {
	if confine.LandlockABI() < s.Mode.LandlockABI { // a wrapper around bubblewrap may have taken it away
		return errors.New("init has an older Landlock than sbx")
	}
	// These two do not depend on the mounts, and go on beside them.
	network := make(chan error, 1)
	go func() { network <- s.openNetwork() }()
	s.forker.thread = confine.Begin(s.Mode, s.extraFilters()...)

	err = s.protectFiles()
	listener, confineErr := s.forker.thread.Listener()
	s.listener = listener
	if s.Mode.Bare() { // whose gate makes the sockets
		err = errors.Join(err, <-network)
		close(network)
	}
	if err = errors.Join(err, confineErr); err == nil && s.Mode.Filter.Notifies() {
		s.spareProcessors()
		err = s.startGate()
	}
	return errors.Join(err, <-network)
}

// spareProcessors keeps a long set-up from being followed by a stall. The gate's two workers and the reaper block in calls, and each
// keeps one of Go's processors until the runtime notices. After some busy milliseconds that looks less and less often, down to every 10 ms.
func (s *sandbox) spareProcessors() {
	const enough, busy = 4, 4 * time.Millisecond
	if time.Since(s.began) > busy && runtime.GOMAXPROCS(0) < enough {
		runtime.GOMAXPROCS(enough)
	}
}

// protectFiles makes the mounts first, since Landlock's rules and the watcher are about what those show.
func (s *sandbox) protectFiles() (err error) {
	if s.Mode.Bare() {
		return s.protectBare()
	}
	if s.Mode.Capable {
		if s.state, err = unix.Open(s.Gate.State, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			s.state = -1 // changes are refused, and not held
		}
		s.holdBeneath()
		if s.mounts, err = mount.Attach(s.Plan, s.overlays); err != nil {
			return err
		}
	}
	grants := confine.Grants{Writable: s.openPlaces(), Sockets: s.Sockets, LimitReads: !s.Mode.Capable && len(s.Plan.Hiding.Dirs) > 0}
	ruleset, err := confine.NewRuleset(s.Mode, grants)
	if err != nil {
		return err
	}
	s.forker.ruleset = ruleset
	protections := mount.Protections{Plan: s.Plan, Rules: s.rules, Gated: s.Mode.Gated(), Mounts: s.mounts}
	if !s.Mode.Gated() {
		protections.Beneath = s.beneath
	}
	if ruleset != nil && grants.LimitReads {
		protections.Reads = mount.GrantReads(ruleset, s.Plan)
		s.allowSelf()
	}
	s.watcher, err = mount.Watch(protections, s.lose)
	return err
}

// allowSelf lets leaders be run.
func (s *sandbox) allowSelf() {
	if self, err := unix.Open(selfPath, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		s.forker.ruleset.AllowRead(self, selfPath)
		unix.Close(self)
	}
}

// selfPath leads to sbx's program, although the sandbox may not see where that is installed.
const selfPath = "/proc/self/exe"

// lose kills all that runs, as a protection could not be kept.
func (s *sandbox) lose(err error) {
	if s.lost.CompareAndSwap(nil, &err) {
		s.launcher.tell(backend.Report{Lost: err.Error()})
	}
	s.killAll()
}

// killAll ends every process in the sandbox but init.
func (s *sandbox) killAll() { s.signalAll(unix.SIGKILL) }

func (s *sandbox) signalAll(signals ...unix.Signal) {
	if os.Getpid() != 1 || s.Mode.Bare() { // only in a PID namespace of its own are all processes the sandbox's
		s.signalOffspring(signals...)
		return
	}
	for _, sig := range signals {
		_ = unix.Kill(-1, sig) // there may be none
	}
}

// openPlaces are the writable mounts that the command writes to by itself: with the gate, the sandbox's own that have nothing to protect.
func (s *sandbox) openPlaces() []string {
	if s.Mode.Bare() {
		return nil
	} else if !s.Mode.Gated() {
		return s.Plan.Writable()
	}
	return append(slices.DeleteFunc(s.Plan.Writable(), func(dir string) bool {
		// Any place of the user's may hold a hard link to a file outside, and root could leave a set-user-ID file there.
		return s.rules.DeniesBeneath(dir) || s.isUsers(dir)
	}), "/dev/shm")
}

// isUsers tells a writable place from those that sbx has made for the sandbox, which no other user can enter.
func (s *sandbox) isUsers(dir string) bool {
	return dir != "/dev/shm" && !slices.Contains(s.Sweep.Transient, dir) && !s.rules.Layered(dir)
}

func (s *sandbox) extraFilters() (extras []confine.Extra) {
	if s.Mode.Filter.Notifies() && !s.Mode.Capable {
		extras = append(extras, confine.StayDumpable)
	}
	if os.Getuid() != 0 {
		return extras
	}
	if !s.Mode.Gated() {
		extras = append(extras, confine.NoOpenat2)
	}
	return append(extras, confine.NoSetID)
}

// openNetwork passes the listeners to the launcher, and keeps none.
func (s *sandbox) openNetwork() error {
	sockets, err := s.listen()
	if err != nil {
		return err
	}
	roles := sockets.Roles
	for fds := range slices.Chunk(sockets.FDs, backend.MaxFiles) {
		err = errors.Join(err, backend.Send(s.launcher.channel, Progress{Listening: roles[:len(fds)], NoRedirect: sockets.NoRedirect}, fds...))
		roles = roles[len(fds):]
		for _, fd := range fds {
			s.sockets.add(fd)
			unix.Close(fd)
		}
	}
	return err
}
