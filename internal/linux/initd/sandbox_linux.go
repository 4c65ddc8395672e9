package initd

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/netns"
	"sbx/internal/linux/repos"
	"sbx/internal/reserve"
	"sbx/internal/rules"
)

// A sandbox is built and ready for its command.
type sandbox struct {
	Spec
	launcher *launcher
	rules    *rules.RuleSet
	// journal is the run's, and journals the directory in which the gates of all runs meet.
	journal, journals int

	// thread is confined, but for ruleset, and listener has its filter's notifications.
	thread   *confine.Thread
	listener int
	ruleset  *confine.Ruleset
	// mounts is nil without capabilities, and gate and repos without a listener.
	mounts *mount.Mounter
	gate   *gate.Gate
	repos  *repos.Judge
	// lost is why no command may go on.
	lost atomic.Pointer[error]
}

// build also tells the launcher how it went.
func build(spec Spec, journal, journals int, to *launcher) (*sandbox, error) {
	s := &sandbox{Spec: spec, launcher: to, rules: rules.NewRuleSet(spec.Rules...), journal: journal, journals: journals}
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
	s.thread = confine.Begin(s.Mode, s.extraFilters()...)

	err = s.protectFiles()
	listener, confineErr := s.thread.Listener()
	s.listener = listener
	return errors.Join(err, confineErr, <-network)
}

// protectFiles makes the mounts first, since Landlock's rules and the watcher are about what those show.
func (s *sandbox) protectFiles() (err error) {
	if s.Mode.Capable {
		if s.mounts, err = mount.Attach(s.Plan); err != nil {
			return err
		}
	}
	grants := confine.Grants{Writable: s.openPlaces(), Sockets: s.Sockets, LimitReads: !s.Mode.Capable && len(s.Plan.Hiding.Dirs) > 0}
	if s.ruleset, err = confine.NewRuleset(s.Mode, grants); err != nil {
		return err
	}
	protections := mount.Protections{Plan: s.Plan, Rules: s.rules, Gated: s.Mode.Gated(), Mounts: s.mounts}
	if s.ruleset != nil && grants.LimitReads {
		protections.Reads = mount.GrantReads(s.ruleset, s.Plan)
	}
	return mount.Watch(protections, func(err error) {
		s.lost.Store(&err)
		killAll()
	})
}

// openPlaces are the writable mounts that the command writes to by itself: with the gate, those with nothing to protect.
func (s *sandbox) openPlaces() []string {
	if !s.Mode.Gated() {
		return s.Plan.Writable()
	}
	return append(slices.DeleteFunc(s.Plan.Writable(), s.rules.DeniesBeneath), "/dev/shm")
}

func (s *sandbox) extraFilters() (extras []confine.Extra) {
	if s.Mode.Filter.Notifies() && !s.Mode.Capable {
		extras = append(extras, confine.StayDumpable)
	}
	if os.Getuid() != 0 {
		return extras
	}
	// The gate sees to openat2 where it makes the files, and no other user can enter sbx's own directories.
	isUsers := func(dir string) bool { return dir != "/dev/shm" && !slices.Contains(s.Sweep.Transient, dir) }
	if !s.Mode.Gated() || slices.ContainsFunc(s.openPlaces(), isUsers) {
		extras = append(extras, confine.NoOpenat2)
	}
	return append(extras, confine.NoSetID)
}

// openNetwork passes the listeners to the launcher, and keeps none.
func (s *sandbox) openNetwork() error {
	sockets, err := netns.Listen(s.Network, s.Mode.Capable)
	if err != nil {
		return err
	}
	roles := sockets.Roles
	for fds := range slices.Chunk(sockets.FDs, backend.MaxFiles) {
		err = errors.Join(err, backend.Send(s.launcher.channel, Progress{Listening: roles[:len(fds)], NoRedirect: sockets.NoRedirect}, fds...))
		roles = roles[len(fds):]
		for _, fd := range fds {
			unix.Close(fd)
		}
	}
	return err
}

// serve runs the command that the launcher sends, and returns when that has ended.
func (s *sandbox) serve() {
	order, fds, err := backend.Receive[backend.Order](s.launcher.channel)
	if err != nil || order.Start == nil {
		return
	}
	p, err := s.start(*order.Start, fds[:3], fds[3:])
	if err != nil {
		s.launcher.tell(backend.Failed(err))
		return
	}
	if s.lost.Load() != nil { // just before the command was there to be killed
		killAll()
	}
	go s.launcher.serve(p)
	s.finish(p.wait(s.launcher))
}

func (s *sandbox) start(command backend.Command, streams, cgroups []int) (*process, error) {
	p, err := prepare(command, streams)
	if err != nil {
		return nil, err
	}
	for _, fd := range p.streams.fds {
		s.ruleset.AllowStream(fd)
	}
	if s.Mode.Filter.Notifies() {
		if err := s.startGate(p.streams.fds[1:]); err != nil {
			return nil, err
		}
	}
	if command.MaxProcs > 0 {
		makeSpareThreads()
	}
	if err := s.thread.Finish(s.ruleset, func() error { return p.fork(cgroups) }); err != nil {
		return nil, err
	}
	s.launcher.tellRunning(p.streams.terminal)
	p.streams.started()
	return p, nil
}

// finish sweeps up what only init knows of, and tells the launcher how the command ended.
func (s *sandbox) finish(status syscall.WaitStatus) {
	if s.gate != nil {
		s.disarm()
	}
	if lost := s.lost.Load(); lost != nil && status.Signaled() {
		s.launcher.tell(backend.Report{Lost: (*lost).Error()})
	}
	if s.Mode.Gated() {
		reserve.MarkSwept(s.journal) // a repository that the user makes from now on is not the command's
	}
	if heard := s.launcher.tell(backend.Report{Exited: &status}); !heard && !s.Mode.Gated() {
		s.Sweep.Run()
		reserve.MarkSwept(s.journal)
	}
}
