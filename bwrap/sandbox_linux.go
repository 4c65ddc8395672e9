package bwrap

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
	"sbx/internal/linux/netns"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A sandbox is a bubblewrap and its init, seen from outside.
type sandbox struct {
	spec       backend.Spec
	mode       confine.Mode
	layout     backend.Layout
	bubblewrap *bubblewrap
	// received closes what init has passed out, and cleanup tidies the host.
	received, cleanup cleanup.Stack
	planner           *planner
	// hasMirroredCheckout is set if a mount that sbx has made lies between a directory and its ".git".
	hasMirroredCheckout bool
	// policy is the latest that is in force. built, places and listing are what Update compares the next with.
	policy  atomic.Pointer[profile.Policy]
	built   initd.Spec
	places  places
	listing listing
	// ended is closed when init has, and lost is why it has killed all that ran.
	ended chan struct{}
	lost  atomic.Pointer[string]
	// empty is set once init has said that nothing runs in it, or ever will.
	empty atomic.Bool
	// sweeping is held to use the planner's lease.
	sweeping sync.Mutex
}

func (s *sandbox) Layout() backend.Layout {
	layout := s.layout
	if layout.ShowsSSHConfig = s.mode.Capable; s.spec.ServeAgent != nil && !layout.NoSockets {
		layout.Agent = agentPath
	}
	return layout
}

// adopt takes over one of init's listening sockets.
func (s *sandbox) adopt(role netns.Role, f *os.File) error {
	defer f.Close()
	if role == netns.DNS {
		conn, err := net.FilePacketConn(f)
		if err == nil {
			s.received.Close(conn)
			s.layout.DNS = append(s.layout.DNS, conn)
		}
		return err
	}
	l, err := net.FileListener(f)
	if err != nil {
		return err
	}
	s.received.Close(l)
	lists := map[netns.Role]*[]net.Listener{
		netns.Bridge: &s.layout.Bridges, netns.Forward: &s.layout.Forwards, netns.Redirect: &s.layout.Redirects, netns.DNSStream: &s.layout.DNSStreams,
	}
	if list := lists[role]; list != nil {
		*list = append(*list, l)
	} else {
		s.layout.Proxy = l
	}
	return nil
}

// listen serves what init says of the sandbox as a whole.
func (s *sandbox) listen() {
	defer close(s.ended)
	unlinkAgent(s.built.Plan.Devices...)
	for channel := s.bubblewrap.channel; ; {
		switch report, _, err := backend.Receive[backend.Report](channel); {
		case err != nil:
			return
		case report.Refused != nil:
			s.explain(*report.Refused)
			_ = backend.Send(channel, backend.Order{Told: true}) // the next Receive notices if init has gone
		case report.Notice != nil:
			s.spec.Notify(*report.Notice)
		case report.Lost != "":
			s.lost.Store(&report.Lost)
		}
	}
}

// whyEnded says why init has ended too soon.
func (s *sandbox) whyEnded() string {
	select {
	case <-s.ended:
	case <-time.After(time.Second): // it has only run out of descriptors
	}
	return cmp.Or(s.bubblewrap.printed(), "it was killed")
}

func (s *sandbox) Start(command backend.Command, streams [3]*os.File) (_ backend.Process, err error) {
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
		// Init enforces only what the cgroups do not.
		files, command.MaxProcs = append(files, p.limits.Entrances...), p.limits.ProcsByRlimit
	}
	if s.hasMirroredCheckout {
		command.Env = command.Env.With("1", "GIT_DISCOVERY_ACROSS_FILESYSTEM")
	}
	if p.Channel, err = s.bubblewrap.channel.Branch(backend.Order{Start: &command}, files...); err != nil {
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

func (s *sandbox) Dial(port uint16) (net.Conn, error) {
	_, f, _ := s.bubblewrap.channel.Ask(backend.Query{Dial: port}, nil)
	if f == nil {
		return nil, syscall.ECONNREFUSED
	}
	defer f.Close()
	return net.FileConn(f)
}

func (s *sandbox) Listen(addr netip.AddrPort) (net.Listener, error) {
	_, f, err := s.bubblewrap.channel.Ask(backend.Query{Listen: addr}, nil)
	if f == nil {
		return nil, cmp.Or(err, error(syscall.EMFILE))
	}
	defer f.Close()
	return net.FileListener(f)
}

func (s *sandbox) Survey(processes bool) backend.Survey {
	answer, _, _ := s.bubblewrap.channel.Ask(backend.Query{Processes: processes}, nil) // if init has gone, nothing runs
	return answer.Survey
}

func (s *sandbox) Owner(client net.Addr) backend.ID {
	addr, _ := netip.ParseAddrPort(client.String()) // with no port, it is nobody's
	answer, _, _ := s.bubblewrap.channel.Ask(backend.Query{Owner: addr.Port(), Datagram: client.Network() == "udp"}, nil)
	return answer.Owner
}

func (s *sandbox) Terminate() {
	_ = backend.Send(s.bubblewrap.channel, backend.Order{Terminate: true}) // if init has gone, so has the rest
}

func (s *sandbox) Sweep() {
	_ = backend.Send(s.bubblewrap.channel, backend.Order{Sweep: true}) // if init has gone, Close sweeps
	s.sweepFor(backend.Nobody)
}

// sweepFor does the part of the sweep that needs no notes of the gate's.
func (s *sandbox) sweepFor(id backend.ID) {
	s.sweeping.Lock()
	job := s.built.Sweep
	if s.mode.Gated() {
		job = job.Unrecorded()
	}
	notices := job.Run()
	s.sweeping.Unlock()
	s.spec.TellAll(id, notices)
}

// discard ends the bubblewrap, if there is one, and waits until it has gone.
func (s *sandbox) discard() {
	_ = s.received.Run() // closing only
	if s.bubblewrap != nil {
		s.bubblewrap.close()
	}
}

func (s *sandbox) Close() {
	if s.spec.Kept && s.ended != nil {
		_ = backend.Send(s.bubblewrap.channel, backend.Order{Leave: true}) // it may have gone
		<-s.ended                                                          // with its last notices
	}
	// The host is tidied only once nothing runs. If that is so already, the kernel can take the sandbox down meanwhile.
	if s.empty.Load() {
		defer s.discard()
	} else {
		s.discard()
	}
	_ = s.cleanup.Run() // its steps give notices, not errors
}

// A process is a command that init has started.
type process struct {
	*backend.Channel
	sandbox  *sandbox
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
			s.spec.Tell(p.id, *report.Notice)
		case report.Lost != "":
			lost = &profile.Error{Err: errors.New("stopped the command: " + report.Lost), Hint: "run it again"}
		case report.Exited != nil && s.spec.Kept:
			s.sweepFor(p.id)
			return *report.Exited, lost
		case report.Exited != nil:
			if printed := s.bubblewrap.printed(); strings.Contains(printed, "DATA RACE") { // only in a build with the race detector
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
		p.sandbox.spec.TellAll(p.id, p.limits.Close())
	}
}
