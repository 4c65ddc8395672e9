package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/cgroup"
	"sbx/internal/cleanup"
	"sbx/internal/linux/confine"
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
	// hasMirroredCheckout is set if a mount that sbx has made lies between a directory and its ".git".
	hasMirroredCheckout bool
	// empty is set once init has said that nothing runs in it.
	empty bool
}

func (s *sandbox) Layout() backend.Layout { return s.layout }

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

func (s *sandbox) Start(command backend.Command, streams [3]*os.File) (backend.Process, error) {
	files := streams[:]
	if command.Bounded() {
		limits, err := cgroup.Limit(command.MaxMemory, command.MaxProcs)
		if err != nil {
			return nil, err
		}
		s.cleanup.Do(func() { s.spec.NotifyAll(limits.Close()) })
		// Init enforces only what the cgroups do not.
		files, command.MaxProcs = append(files, limits.Entrances...), limits.ProcsByRlimit
	}
	if s.hasMirroredCheckout {
		command.Env = command.Env.With("1", "GIT_DISCOVERY_ACROSS_FILESYSTEM")
	}
	var fds []int
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	channel := s.bubblewrap.channel
	_ = backend.Send(channel, backend.Order{Start: &command}, fds...) // if init has died, the channel is closed
	report, fds, err := backend.Receive[backend.Report](channel)
	if err != nil {
		return nil, fmt.Errorf("the sandbox ended as it started: %s", cmp.Or(s.bubblewrap.complaint(), "it was killed"))
	} else if report.Failed != nil {
		return nil, report.Failed.Err()
	}
	p := &process{Channel: channel, sandbox: s}
	if len(fds) == 2 {
		p.terminal = &terminal.PTY{Master: os.NewFile(uintptr(fds[0]), "terminal"), Probe: os.NewFile(uintptr(fds[1]), "terminal")}
		s.received.Close(p.terminal)
	}
	return p, nil
}

func (s *sandbox) Dial(port uint16) (net.Conn, error) {
	answer, theirs, err := backend.NewChannel()
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	err = backend.Send(s.bubblewrap.channel, backend.Order{Dial: port}, int(theirs.Fd()))
	theirs.Close()
	if err != nil {
		return nil, err
	}
	_, fds, _ := backend.Receive[bool](answer) // init only closes it if there is no server
	if len(fds) == 0 {
		return nil, syscall.ECONNREFUSED
	}
	f := os.NewFile(uintptr(fds[0]), "socket")
	defer f.Close()
	return net.FileConn(f)
}

// discard ends the bubblewrap, if there is one, and waits until it has gone.
func (s *sandbox) discard() {
	_ = s.received.Run() // closing only
	if s.bubblewrap != nil {
		s.bubblewrap.close()
	}
}

func (s *sandbox) Close() {
	// The host is tidied only once nothing runs. If that is so already, the kernel can take the sandbox down meanwhile.
	if s.empty {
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
	terminal *terminal.PTY
}

func (p *process) Terminal() *terminal.PTY { return p.terminal }

func (p *process) Wait(stopped func(syscall.Signal)) (status syscall.WaitStatus, lost error) {
	s := p.sandbox
	for {
		switch report, _, err := backend.Receive[backend.Report](p.Channel); {
		case err != nil:
			return 0, fmt.Errorf("the sandbox ended before the command did: %s", cmp.Or(s.bubblewrap.complaint(), "it was killed"))
		case report.Stopped != 0:
			stopped(report.Stopped)
		case report.Refused != nil:
			s.explain(*report.Refused)
			_ = backend.Send(p.Channel, backend.Order{Told: true}) // the next Receive notices if init has gone
		case report.Notice != nil:
			s.spec.Notify(*report.Notice)
		case report.Lost != "":
			lost = &profile.Error{Err: errors.New("stopped the command: " + report.Lost), Hint: "run it again"}
		case report.Exited != nil:
			if printed := s.bubblewrap.printed(); strings.Contains(printed, "DATA RACE") { // only in a build with the race detector
				lost = errors.New(printed)
			}
			s.empty = true
			return *report.Exited, lost
		}
	}
}
