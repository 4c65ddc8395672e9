package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/spawn"
	"sbx/profile"
)

// A Sandbox is a running command, seen from outside.
type Sandbox struct {
	// These listen inside the sandbox, for the caller to serve and close.
	Proxies, Forwards, Redirects, DNSStreams []net.Listener
	DNS                                      []net.PacketConn
	// Terminal is the master side of the command's terminal, and TerminalProbe
	// a non-blocking descriptor of the other side.
	Terminal, TerminalProbe *os.File
	// NoRedirect says why only clients that use the proxy variables will get out, if so.
	NoRedirect string
	// NoSockets is set if the command cannot use any Unix socket that has a path.
	NoSockets bool
	// Capable is set if init can mount while the command runs.
	Capable bool
	// Refused, if set before Wait, is told of file accesses that failed. If why
	// is "", the policy tells whether the sandbox was the cause.
	Refused func(path string, read bool, why string)
	// Notify, if set before Wait, is told what init moved aside.
	Notify func(profile.Notice)

	process *spawn.Process
	// watched is the channel again, in Go's poller.
	watched *os.File
	// early holds the refusals that overtook msgRunning.
	early []message

	mu      sync.RWMutex
	channel channel // -1 once closed
}

// complaint returns what bubblewrap or init printed before ending.
func (s *Sandbox) complaint() string {
	s.process.Wait()
	return s.said()
}

func (s *Sandbox) said() string {
	text, _ := io.ReadAll(io.NewSectionReader(s.process.Output, 0, maxText)) // it is in memory
	return strings.TrimSpace(string(text))
}

// watch readies [Sandbox.await].
func (s *Sandbox) watch() error {
	fd, err := unix.FcntlInt(uintptr(s.channel), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	// The poller takes only a file that does not block, and sending needs one that does.
	err = unix.SetNonblock(fd, true)
	s.watched = os.NewFile(uintptr(fd), "channel")
	return errors.Join(err, unix.SetNonblock(fd, false))
}

// await receives init's next message. A blocking call would hold one of Go's
// processors for a while, and the proxy may have no other.
func (s *Sandbox) await() (message, error) {
	raw, err := s.watched.SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) bool {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0 || err != nil
		})
	}
	if err != nil {
		return message{}, err
	}
	return s.channel.receive()
}

func (s *Sandbox) send(m message) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.channel < 0 {
		return os.ErrProcessDone
	}
	return s.channel.send(m)
}

// Signal sends sig to the command, or to its foreground process group.
func (s *Sandbox) Signal(sig syscall.Signal, group bool) error {
	if group {
		return s.send(message{kind: msgSignalGroup, value: int(sig)})
	}
	return s.send(message{kind: msgSignal, value: int(sig)})
}

// Dial connects to a port on the sandbox's loopback.
func (s *Sandbox) Dial(port uint16) (net.Conn, error) {
	answer, theirs, err := newChannelPair()
	if err != nil {
		return nil, err
	}
	defer answer.close()
	err = s.send(message{kind: msgDial, value: int(port), fds: []int{rawFD(theirs)}})
	theirs.Close()
	if err != nil {
		return nil, err
	}
	m, err := answer.receive()
	if err != nil || len(m.fds) == 0 {
		return nil, unix.ECONNREFUSED
	}
	f := os.NewFile(uintptr(m.fds[0]), "socket")
	defer f.Close()
	return net.FileConn(f)
}

// Wait returns the command's status once it, and all that it started, has
// ended. It calls stopped each time that a signal stops the command.
func (s *Sandbox) Wait(stopped func(syscall.Signal)) (syscall.WaitStatus, error) {
	for _, m := range s.early {
		s.refused(m)
	}
	s.early = nil
	var lost error
	for {
		m, err := s.await()
		switch {
		case err != nil:
			return 0, fmt.Errorf("the sandbox ended before the command did: %s", cmp.Or(s.complaint(), "it was killed"))
		case m.kind == msgStopped:
			stopped(syscall.Signal(m.value))
		case m.kind == msgRefused:
			s.refused(m)
		case m.kind == msgNotice && s.Notify != nil:
			text, hint, _ := strings.Cut(m.text, "\x00")
			s.Notify(profile.Notice{Text: text, Hint: hint})
		case m.kind == msgLost:
			lost = &profile.Error{Err: errors.New("stopped the command: " + m.text), Hint: "run it again"}
		case m.kind == msgExited:
			if said := s.said(); strings.Contains(said, "DATA RACE") { // only in a build with the race detector
				lost = errors.New(said)
			}
			return syscall.WaitStatus(m.value), lost
		}
	}
}

func (s *Sandbox) refused(m message) {
	defer m.closeFDs()
	if path, why, _ := strings.Cut(m.text, "\x00"); s.Refused != nil {
		s.Refused(path, m.value == 1, why)
	}
}

// Close ends the sandbox, waits until it has gone, and closes its sockets.
// It must not be called during Wait.
func (s *Sandbox) Close() {
	s.mu.Lock()
	closed := s.channel < 0
	s.channel = -1
	s.mu.Unlock()
	if closed {
		return
	}
	for _, m := range s.early {
		m.closeFDs()
	}
	for _, list := range [][]net.Listener{s.Proxies, s.Forwards, s.Redirects, s.DNSStreams} {
		for _, l := range list {
			l.Close()
		}
	}
	for _, conn := range s.DNS {
		conn.Close()
	}
	s.watched.Close()
	s.process.Close()
	s.Terminal.Close()
	s.TerminalProbe.Close()
}
