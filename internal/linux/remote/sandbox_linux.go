// Package remote is the launcher's side of a Linux sandbox: all that the two back ends do alike to start init and direct it.
package remote

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/cgroup"
	"sbx/internal/cleanup"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/loopback"
	"sbx/internal/linux/netns"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A Sandbox is an init, seen from outside. With an Update method it is a [backend.Sandbox].
type Sandbox struct {
	Spec backend.Spec
	Mode confine.Mode
	Init *Init
	// Built is the spec that init was started with, and Given how that turned out.
	Built initd.Spec
	Given backend.Layout
	// Meanwhile, if set, is what Await does while init builds the sandbox.
	Meanwhile func()
	// Policy is the latest that is in force.
	Policy atomic.Pointer[profile.Policy]
	// Cleanup tidies the host, and received closes what init has passed out.
	Cleanup, received cleanup.Stack
	// ended is closed when init has, and lost is why it has killed all that ran.
	ended chan struct{}
	lost  atomic.Pointer[string]
	// empty is set once init has said that nothing runs in it, or ever will.
	empty atomic.Bool
	// relinks is the [backend.Survey]'s when the last command ended.
	relinks atomic.Uint64
	// sweeping is held to use Built's Sweep.
	sweeping sync.Mutex
}

// Layout implements [backend.Sandbox].
func (s *Sandbox) Layout() backend.Layout { return s.Given }

// Await sends init its spec, and returns its last answer: the zero Progress if it has died.
func (s *Sandbox) Await(spec initd.Spec, files []int) (initd.Progress, error) {
	s.Built, s.Given = spec, backend.Layout{Announces: s.Mode.Gated(), Placeholders: !s.Mode.Gated()}
	s.Given.NoGate, s.Given.NoSockets = s.Mode.NoGate, s.Mode.Filter.Sockets == confine.SocketsRefused
	_ = backend.Send(s.Init.Channel, spec, files...) // if it has failed, the channel is closed
	if s.Meanwhile != nil {
		s.Meanwhile()
	}
	for {
		progress, fds, err := backend.Receive[initd.Progress](s.Init.Channel)
		if err != nil || progress.Ready || progress.Error != "" {
			return progress, nil
		}
		s.Given.NoRedirect = cmp.Or(s.Given.NoRedirect, progress.NoRedirect)
		if len(fds) < len(progress.Listening) {
			err = errors.New("cannot take the sandbox's sockets: too many open files")
		}
		for i, fd := range fds {
			err = errors.Join(err, s.adopt(progress.Listening[i], os.NewFile(uintptr(fd), "socket")))
		}
		if err != nil {
			return progress, err
		}
	}
}

// Serve is the last step of a start.
func (s *Sandbox) Serve() {
	s.Policy.Store(s.Spec.Policy)
	s.ended = make(chan struct{})
	go s.listen()
}

// listener takes a copy of a socket that init has opened.
func (s *Sandbox) listener(f *os.File) (net.Listener, error) {
	if s.Mode.Bare() {
		return loopback.NewListener(f)
	}
	return net.FileListener(f)
}

// adopt takes over one of init's listening sockets.
func (s *Sandbox) adopt(role netns.Role, f *os.File) error {
	defer f.Close()
	if role == netns.DNS {
		conn, err := net.FilePacketConn(f)
		if err == nil {
			s.received.Close(conn)
			s.Given.DNS = append(s.Given.DNS, conn)
		}
		return err
	}
	l, err := s.listener(f)
	if err != nil {
		return err
	}
	s.received.Close(l)
	lists := map[netns.Role]*[]net.Listener{
		netns.Bridge: &s.Given.Bridges, netns.Forward: &s.Given.Forwards, netns.Redirect: &s.Given.Redirects, netns.DNSStream: &s.Given.DNSStreams,
	}
	if list := lists[role]; list != nil {
		*list = append(*list, l)
	} else {
		s.Given.Proxy = l
	}
	return nil
}

// listen serves what init says of the sandbox as a whole.
func (s *Sandbox) listen() {
	defer close(s.ended)
	for channel := s.Init.Channel; ; {
		switch report, _, err := backend.Receive[backend.Report](channel); {
		case err != nil:
			return
		case report.Refused != nil:
			s.explain(*report.Refused)
			_ = backend.Send(channel, backend.Order{Told: true}) // the next Receive notices if init has gone
		case report.Changing:
			go s.prepareForChanges()
		case report.Notice != nil:
			s.Spec.Notify(*report.Notice)
		case report.Lost != "":
			s.lost.Store(&report.Lost)
		}
	}
}

// prepareForChanges answers init, while a refusal of another command's may be waiting for a person.
func (s *Sandbox) prepareForChanges() {
	err := s.Spec.Changing()
	if err != nil {
		s.Spec.Notify(profile.Notice{Text: "writes are refused: " + err.Error(), Hint: "run the command again"})
	}
	_ = backend.Send(s.Init.Channel, backend.Order{MayChange: new(err == nil)}) // init may have gone
}

// whyEnded says why init has ended too soon.
func (s *Sandbox) whyEnded() string {
	select {
	case <-s.ended:
	case <-time.After(time.Second): // it has only run out of descriptors
	}
	return cmp.Or(s.Init.printed(), "it was killed")
}

// Start implements [backend.Sandbox].
func (s *Sandbox) Start(command backend.Command, streams [3]*os.File) (_ backend.Process, err error) {
	p, files := &process{sandbox: s, id: command.ID}, streams[:]
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	if command.Bounded() {
		if p.limits, err = cgroup.Limit(command.MaxMemory, command.MaxProcs); err != nil {
			return nil, err
		}
		if s.Mode.Bare() && p.limits.ProcsByRlimit > 0 { // with no user namespace, a resource limit counts all of the user's
			return nil, &profile.Error{Err: errors.New("cannot limit processes here: the Landlock back end needs a cgroup for that"), Hint: "limit the container, or use bubblewrap"}
		}
		// Init enforces only what the cgroups do not.
		files, command.MaxProcs = append(files, p.limits.Entrances...), p.limits.ProcsByRlimit
	}
	if p.Channel, err = s.Init.Channel.Branch(backend.Order{Start: &command}, files...); err != nil {
		return nil, err
	}
	report, fds, err := backend.Receive[backend.Report](p.Channel)
	if err != nil {
		return nil, errors.New("the sandbox ended as the command started: " + s.whyEnded())
	} else if report.Failed != nil {
		return nil, report.Failed.Err()
	}
	p.terminal = terminal.ReceivePTY(fds)
	return p, nil
}

// Dial implements [backend.Sandbox].
func (s *Sandbox) Dial(port uint16) (net.Conn, error) {
	_, f, _ := s.Init.Channel.Ask(backend.Query{Dial: port}, nil)
	if f == nil {
		return nil, syscall.ECONNREFUSED
	}
	defer f.Close()
	return net.FileConn(f)
}

// Listen implements [backend.Sandbox].
func (s *Sandbox) Listen(addr netip.AddrPort) (net.Listener, error) {
	_, f, err := s.Init.Channel.Ask(backend.Query{Listen: addr}, nil)
	if f == nil {
		return nil, cmp.Or(err, error(syscall.EMFILE))
	}
	defer f.Close()
	return s.listener(f)
}

// Survey implements [backend.Sandbox].
func (s *Sandbox) Survey(processes bool) backend.Survey {
	answer, _, _ := s.Init.Channel.Ask(backend.Query{Processes: processes}, nil) // if init has gone, nothing runs
	return answer.Survey
}

// Owner implements [backend.Sandbox].
func (s *Sandbox) Owner(client net.Addr) backend.ID {
	addr, _ := netip.ParseAddrPort(client.String()) // with no port, it is nobody's
	answer, _, _ := s.Init.Channel.Ask(backend.Query{Owner: addr.Port(), Datagram: client.Network() == "udp"}, nil)
	return answer.Owner
}

// Expect implements [backend.Sandbox].
func (*Sandbox) Expect() {}

// Terminate implements [backend.Sandbox].
func (s *Sandbox) Terminate() {
	_ = backend.Send(s.Init.Channel, backend.Order{Terminate: true}) // if init has gone, so has the rest
}

// Sweep implements [backend.Sandbox].
func (s *Sandbox) Sweep() {
	_ = backend.Send(s.Init.Channel, backend.Order{Sweep: true}) // if init has gone, Close sweeps
	s.sweepFor(backend.Nobody)
}

// sweepFor does the part of the sweep that needs no notes of the gate's.
func (s *Sandbox) sweepFor(id backend.ID) {
	s.sweeping.Lock()
	job := s.Built.Sweep
	if s.Mode.Gated() {
		job = job.Unrecorded()
	}
	notices := job.Run()
	s.sweeping.Unlock()
	s.Spec.TellAll(id, notices)
}

// Discard ends init, if there is one, and waits until it has gone.
func (s *Sandbox) Discard() {
	_ = s.received.Run() // closing only
	if s.Init != nil {
		s.Init.Close()
	}
}

// Close implements [backend.Sandbox].
func (s *Sandbox) Close() {
	if s.Spec.Kept && s.ended != nil {
		_ = backend.Send(s.Init.Channel, backend.Order{Leave: true}) // it may have gone
		<-s.ended                                                    // with its last notices
	}
	// The host is tidied only once nothing runs. If that is so already, the kernel can take the sandbox down meanwhile.
	if s.empty.Load() {
		defer s.Discard()
	} else {
		s.Discard()
	}
	_ = s.Cleanup.Run() // its steps give notices, not errors
}

// A process is a command that init has started.
type process struct {
	*backend.Channel
	sandbox  *Sandbox
	id       backend.ID
	terminal *terminal.PTY
	limits   *cgroup.Limits
}

func (p *process) Terminal() *terminal.PTY { return p.terminal }

func (p *process) Wait(stopped func(syscall.Signal)) (_ backend.Exit, lost error) {
	defer p.close()
	for s := p.sandbox; ; {
		switch report, _, err := backend.Receive[backend.Report](p.Channel); {
		case err != nil:
			return backend.Exit{}, errors.New("the sandbox ended before the command did: " + s.whyEnded())
		case report.Stopped != 0:
			stopped(report.Stopped)
		case report.Notice != nil:
			s.Spec.Tell(p.id, *report.Notice)
		case report.Lost != "":
			lost = &profile.Error{Err: errors.New("stopped the command: " + report.Lost), Hint: "run it again"}
		case report.Exited != nil && s.Spec.Kept:
			// A link in $TMPDIR can change where a ".git" leads.
			if relinks := report.Exited.Left.Relinks; s.relinks.Swap(relinks) != relinks || !s.Spec.Unchanged() {
				s.sweepFor(p.id)
			}
			return *report.Exited, lost
		case report.Exited != nil:
			if printed := s.Init.printed(); strings.Contains(printed, "DATA RACE") { // only in a build with the race detector
				lost = errors.New(printed)
			}
			s.empty.Store(true)
			return *report.Exited, lost
		}
	}
}

// close leaves the limits on whatever the command has left running. A later run removes their groups.
func (p *process) close() {
	if p.Channel != nil {
		p.Close()
	}
	if p.limits != nil {
		p.sandbox.Spec.TellAll(p.id, p.limits.Close())
	}
}
