package bwrap

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/bwrap/internal/filter"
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

	stderr *os.File // bubblewrap's and init's
	// early holds the refusals that overtook msgRunning.
	early []message
	pid   int

	mu      sync.RWMutex
	channel channel // -1 once closed
}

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

// launchAttempts covers a file being replaced just as bubblewrap mounts on it.
const launchAttempts = 10

// Start runs spec's command under the bubblewrap at path. files are its
// three standard streams, and then the "cgroup.procs" of each group that it is to join.
func Start(path string, spec Spec, files []*os.File) (*Sandbox, error) {
	spec.Capable = !restrictedByAppArmor()
	for attempt := 1; ; attempt++ {
		s := &Sandbox{Capable: spec.Capable}
		err := s.launch(path, spec, files)
		var early *earlyExit
		var cause initError
		switch isEarly := errors.As(err, &early); {
		case err == nil:
			return s, nil
		case spec.Capable && (isEarly || errors.As(err, &cause) && cause.failure == failNoCapabilities):
			spec.Capable = false // the same boundary, built by bubblewrap alone
		case errors.As(err, &cause) && cause.failure == failRaced && attempt < launchAttempts:
		case !isEarly:
			return nil, err
		case !early.raced() || attempt == launchAttempts:
			return nil, early.explain()
		}
	}
}

func (s *Sandbox) launch(path string, spec Spec, files []*os.File) (err error) {
	options, contents := spec.Plan.baseOptions(), []string(nil)
	if !spec.Capable {
		if spec.Gate {
			spec.Plan = spec.Plan.leftToGate(spec.GitConfigs)
		}
		options, contents = spec.Plan.Options(firstFileFD)
		if err := spec.Plan.check(options); err != nil {
			return err
		}
	}
	if err := s.spawn(path, options, contents); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(spec); err != nil {
		return err
	}
	file, err := memoryFile(encoded.Bytes())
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

func rawFD(f *os.File) int { return int(f.Fd()) }

func memoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("sbx", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	if _, err := f.WriteAt(data, 0); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// spawn starts bubblewrap, which starts this same program as init.
func (s *Sandbox) spawn(path string, options Options, contents []string) error {
	var encoded []byte
	for _, option := range options {
		encoded = append(append(encoded, strings.Join(option, "\x00")...), 0)
	}
	optionsFile, err := memoryFile(encoded)
	if err != nil {
		return err
	}
	defer optionsFile.Close()
	// By descriptor, since the sandbox may not see where sbx is installed.
	self, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer self.Close()
	empty, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer empty.Close()
	if s.stderr, err = memoryFile(nil); err != nil {
		return err
	}
	var theirs *os.File
	if s.channel, theirs, err = newChannelPair(); err != nil {
		return errors.Join(err, s.stderr.Close())
	}
	defer theirs.Close()

	files := []uintptr{empty.Fd(), s.stderr.Fd(), s.stderr.Fd(), channelFD: theirs.Fd(), executableFD: self.Fd(), optionsFD: optionsFile.Fd()}
	for _, content := range contents {
		f := empty
		if content != "" {
			if f, err = memoryFile([]byte(content)); err != nil {
				s.Close()
				return err
			}
			defer f.Close()
		}
		files = append(files, f.Fd())
	}
	args := []string{path, "--args", strconv.Itoa(optionsFD), "/proc/self/fd/" + strconv.Itoa(executableFD), initArg}
	// A session of its own keeps the terminal's signals, and the terminal, from it.
	s.pid, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		s.Close()
		return &UnavailableError{&fs.PathError{Op: "run", Path: path, Err: err}}
	}
	return nil
}

// reap waits for bubblewrap, which ends when init has. The channel tells how it went.
func (s *Sandbox) reap() {
	if s.pid > 0 {
		_ = restarting(func() error { _, err := unix.Wait4(s.pid, nil, 0, nil); return err })
		s.pid = 0
	}
}

func (s *Sandbox) awaitStart() error {
	for spoke := false; ; spoke = true {
		m, err := s.channel.receive()
		if err != nil && spoke { // the command may have run, so there is no second try
			return fmt.Errorf("the sandbox ended as it started: %s", cmp.Or(s.complaint(), "it was killed"))
		} else if err != nil {
			return &earlyExit{s.complaint()}
		}
		switch m.kind {
		case msgSocket:
			if err := s.adopt(socketRole(m.value), m.fds[0]); err != nil {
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

// complaint returns what bubblewrap or init printed before ending.
func (s *Sandbox) complaint() string {
	s.reap()
	text, _ := io.ReadAll(io.NewSectionReader(s.stderr, 0, maxText)) // it is in memory
	return strings.TrimSpace(string(text))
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
		m, err := s.channel.receive()
		switch {
		case err != nil:
			return 0, fmt.Errorf("the sandbox ended before the command did: %s", cmp.Or(s.complaint(), "it was killed"))
		case m.kind == msgStopped:
			stopped(syscall.Signal(m.value))
		case m.kind == msgRefused:
			s.refused(m)
		case m.kind == msgLost:
			lost = &profile.Error{Err: errors.New("stopped the command: " + m.text), Hint: "run it again"}
		case m.kind == msgExited:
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
	s.channel.close()
	s.channel = -1
	s.mu.Unlock()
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
	s.reap()
	for _, f := range []*os.File{s.stderr, s.Terminal, s.TerminalProbe} {
		f.Close()
	}
}
