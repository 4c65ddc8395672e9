package bwrap

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/bwrap/internal/filter"
	"sbx/profile"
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

// launchAttempts covers a file being replaced just as bubblewrap mounts on it.
const launchAttempts = 10

// A HeadStart is a bubblewrap that was started before the policy was known.
// It waits, with no command, until [Start] takes it or it is closed.
type HeadStart struct {
	path    string
	ready   chan struct{}
	sandbox *Sandbox
}

// Prepare starts the system's bubblewrap in the background, if that is the one on the PATH.
func Prepare(env profile.Environ) *HeadStart {
	h := &HeadStart{ready: make(chan struct{})}
	go func() {
		defer close(h.ready)
		if found := onPath(env); len(found) > 0 && isSystem(found[0]) && !restrictedByAppArmor() {
			if s := (&Sandbox{Capable: true}); s.spawn(found[0], baseOptions(false), nil) == nil {
				h.path, h.sandbox = found[0], s
			}
		}
	}()
	return h
}

// take returns the sandbox if it is the one that spec needs, or nil.
func (h *HeadStart) take(path string, spec Spec) (s *Sandbox) {
	if h == nil {
		return nil
	}
	if <-h.ready; h.path == path && spec.Capable && !spec.Plan.HostProc {
		s, h.sandbox = h.sandbox, nil
	}
	return s
}

// Close ends the bubblewrap, unless Start has taken it.
func (h *HeadStart) Close() {
	if h == nil {
		return
	}
	if <-h.ready; h.sandbox != nil {
		h.sandbox.Close()
		h.sandbox = nil
	}
}

// Start runs spec's command under the bubblewrap at path. files are its three
// standard streams, the run's journal, and then the "cgroup.procs" of each group that it is to
// join. head may be nil.
func Start(path string, spec Spec, files []*os.File, head *HeadStart) (*Sandbox, error) {
	spec.Capable = !restrictedByAppArmor()
	if spec.Gate { // which can say why, as a mount cannot
		spec.Pinned, spec.Plan.Pins = spec.Plan.Pins, nil
	}
	for attempt := 1; ; attempt++ {
		s := cmp.Or(head.take(path, spec), &Sandbox{Capable: spec.Capable})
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
	options, contents := baseOptions(spec.Plan.HostProc), []string(nil)
	if !spec.Capable {
		if spec.Gate {
			spec.Plan = spec.Plan.leftToGate(spec.GitConfigs)
		}
		options, contents = spec.Plan.Options(firstFileFD)
		if err := spec.Plan.check(options); err != nil {
			return err
		}
	}
	if s.pid == 0 {
		if err := s.spawn(path, options, contents); err != nil {
			return err
		}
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
