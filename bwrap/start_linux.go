package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"sbx/bwrap/internal/filter"
	"sbx/internal/pack"
	"sbx/internal/spawn"
)

// An ExecError means that the sandbox was built but the command could not be run in it.
type ExecError struct {
	Text     string
	NotFound bool
}

func (e *ExecError) Error() string { return e.Text }

// An UnavailableError means that this host cannot build a sandbox at all.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// A NoGateError means that the run needs placeholders, since the gate cannot be had.
type NoGateError struct{ Why string }

func (e *NoGateError) Error() string { return e.Why }

// A start is tried again if a file changed just as it was to be mounted on, within these bounds.
const (
	launchAttempts = 100
	launchPatience = 5 * time.Second
)

// A Planner returns the plan for the files as they are now. again is set if it has been asked before.
type Planner func(again bool) (Plan, error)

// Start runs spec's command under the bubblewrap at path, with the Plan that planner
// gives. files are its three standard streams, the run's journal, the directory of journals, and then the
// "cgroup.procs" of each group that it is to join. head may be nil.
func Start(path string, spec Spec, planner Planner, files []*os.File, head *HeadStart) (*Sandbox, error) {
	// Capabilities are always tried: under Ubuntu's restriction, it is bubblewrap's own profile that decides.
	spec.Capable = true
	if spec.Network.Redirect {
		spec.Redirects = newRedirects(spec.Network.RedirectLoopback)
	}
	unsteady := map[string]bool{} // the paths that bubblewrap has failed to mount on
	for attempt, began := 1, time.Now(); ; attempt++ {
		var err error
		if spec.Plan, err = planner(attempt > 1); err != nil {
			return nil, err
		}
		if spec.Gate {
			spec.Plan, spec.Pinned = spec.Plan.behindGate()
		}
		if spec.Gate && !spec.Capable {
			spec.Plan = spec.Plan.leftToGate(spec.GitConfigs).skipping(func(m Mount) bool { return unsteady[m.Path] && m.holdsByName() })
		}
		s, err := launch(path, spec, files, head)
		mayRetry := attempt < launchAttempts && time.Since(began) < launchPatience
		early, isEarly := errors.AsType[*earlyExit](err)
		cause, _ := errors.AsType[initError](err)
		switch {
		case err == nil:
			return s, nil
		case spec.Capable && (isEarly || cause.failure == failNoCapabilities):
			spec.Capable = false // the same boundary, built by bubblewrap alone
		case cause.failure == failRaced && mayRetry:
		case !isEarly:
			return nil, err
		default:
			blamed := early.blames(spec.Plan)
			if blamed == "" && !early.raced() || !mayRetry {
				return nil, early.explain()
			}
			unsteady[blamed] = true
		}
	}
}

func launch(path string, spec Spec, files []*os.File, head *HeadStart) (_ *Sandbox, err error) {
	process := head.take(path, spec)
	if process == nil {
		if process, err = startBubblewrap(path, spec); err != nil {
			return nil, err
		}
	}
	spec.TimerSlack = process.TimerSlack
	s := &Sandbox{Capable: spec.Capable, process: process, channel: channel(process.Channel)}
	if err := s.begin(spec, files); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func startBubblewrap(path string, spec Spec) (*spawn.Process, error) {
	options, contents := spawn.Base(spec.Plan.HostProc), []string(nil)
	if !spec.Capable {
		options, contents = spec.Plan.Options(spawn.FirstFileFD)
		if err := spec.Plan.check(options); err != nil {
			return nil, err
		}
	}
	process, err := spawn.Start(path, options, contents)
	if cannot, ok := errors.AsType[*spawn.RunError](err); ok {
		return nil, &UnavailableError{&cannot.PathError}
	}
	return process, err
}

// begin tells init what to run, and waits until it is running.
func (s *Sandbox) begin(spec Spec, files []*os.File) error {
	if err := s.watch(); err != nil {
		return err
	}
	file, err := spawn.MemoryFile(pack.Marshal(spec))
	if err != nil {
		return err
	}
	defer file.Close()
	start := message{kind: msgStart, fds: []int{rawFD(file)}}
	for _, f := range files {
		start.fds = append(start.fds, rawFD(f))
	}
	// If bubblewrap has already failed, awaitStart finds out why.
	_ = s.send(start)
	return s.awaitStart()
}

func (s *Sandbox) awaitStart() error {
	for spoke := false; ; spoke = true {
		m, err := s.await()
		if err != nil && spoke { // the command may have run, so there is no second try
			return fmt.Errorf("the sandbox ended as it started: %s", cmp.Or(s.complaint(), "it was killed"))
		} else if err != nil {
			return &earlyExit{s.complaint()}
		}
		switch m.kind {
		case msgSockets:
			var errs []error
			for i, fd := range m.fds {
				errs = append(errs, s.adopt(socketRole(m.text[i]), fd))
			}
			if err := errors.Join(errs...); err != nil {
				return err
			}
		case msgTerminal:
			s.Terminal, s.TerminalProbe = os.NewFile(uintptr(m.fds[0]), "terminal"), os.NewFile(uintptr(m.fds[1]), "terminal")
		case msgRefused:
			s.early = append(s.early, m)
		case msgRunning:
			redirect, sockets, _ := strings.Cut(m.text, "\x00")
			s.NoRedirect, s.NoSockets = redirect, sockets == string(filter.SocketsRefused)
			return nil
		case msgFailed:
			if cause := failure(m.value); cause == failNotFound || cause == failNotExecutable {
				return &ExecError{Text: m.text, NotFound: cause == failNotFound}
			}
			if failure(m.value) == failNoGate {
				return &NoGateError{m.text}
			}
			return initError{failure(m.value), errors.New(m.text)}
		}
	}
}

func (s *Sandbox) adopt(role socketRole, fd int) error {
	f := os.NewFile(uintptr(fd), "socket")
	defer f.Close()
	if role == roleDNS {
		conn, err := net.FilePacketConn(f)
		if err == nil {
			s.DNS = append(s.DNS, conn)
		}
		return err
	}
	list := map[socketRole]*[]net.Listener{roleProxy: &s.Proxies, roleForward: &s.Forwards, roleRedirect: &s.Redirects, roleDNSStream: &s.DNSStreams}[role]
	l, err := net.FileListener(f)
	if err == nil {
		*list = append(*list, l)
	}
	return err
}
