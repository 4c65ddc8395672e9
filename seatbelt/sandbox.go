package seatbelt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// The system's programs. Only tests replace them, when they link sbx.
var (
	sandboxExec = "/usr/bin/sandbox-exec"
	logTool     = "/usr/bin/log"
)

// An ExecError means that the sandbox was built but the command could not be run in it.
type ExecError struct {
	Text     string
	NotFound bool
}

func (e *ExecError) Error() string { return e.Text }

// ErrUnavailable is the cause of an error if this host cannot build a sandbox at all.
var ErrUnavailable = errors.New("the sandbox could not start")

// A Sandbox is a running command, seen from outside.
type Sandbox struct {
	supervisor *exec.Cmd
	control    *os.File
	terminal   *Terminal
	log        *denialLog

	// sending keeps two orders apart.
	sending sync.Mutex
}

// Start runs command with the given standard streams. terminal may be nil, and
// is closed with the Sandbox.
func Start(job Job, command Command, streams [3]*os.File, terminal *Terminal) (_ *Sandbox, err error) {
	s := &Sandbox{terminal: terminal}
	var theirs []*os.File
	closeTheirs := func() {
		for _, f := range theirs {
			f.Close()
		}
	}
	defer func() {
		closeTheirs()
		if err != nil {
			s.Close()
		}
	}()
	// In the order of statusFD, commandFD, controlFD and logFD.
	var ours [4]*os.File
	for i := range ours {
		var other *os.File
		if ours[i], other, err = socketPair(); err != nil {
			return nil, err
		}
		theirs = append(theirs, other)
	}
	status, commands := ours[0], ours[1]
	defer status.Close()
	defer commands.Close()
	s.control, s.log = ours[2], &denialLog{stream: ours[3], tag: job.Tag, trace: job.Trace}

	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	streams, device := terminal.replace(streams)
	s.supervisor = &exec.Cmd{
		Path: self, Args: []string{self, superviseArg}, Dir: "/", Env: []string{},
		Stdin: streams[0], Stdout: streams[1], Stderr: theirs[0],
		ExtraFiles:  []*os.File{theirs[1], streams[2], theirs[2], device, theirs[3]},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: device != nil, Ctty: terminalFD},
	}
	if err := s.supervisor.Start(); err != nil {
		return nil, err
	}
	closeTheirs()
	// If either has already failed, the status says why.
	_ = send(s.control, job)
	if err := s.log.awaitStart(); err != nil {
		return nil, err
	}
	_ = send(commands, command)
	said, _ := io.ReadAll(status)
	if err := outcome(string(said)); err != nil {
		return nil, err
	}
	return s, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	_ = unix.SetNonblock(fds[0], true) // cannot fail on an open descriptor; it lets Close end a Read
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// outcome reads what was written to statusFD.
func outcome(said string) error {
	complaint, report, confined := strings.Cut(said, markConfined)
	complaint = cmp.Or(strings.TrimSpace(complaint), "sandbox-exec ended with no message")
	switch {
	case confined && report == "":
		return nil
	case confined:
		text, notFound := strings.CutPrefix(report, markNotFound)
		return &ExecError{Text: text, NotFound: notFound}
	case strings.HasPrefix(complaint, "sandbox-exec: sandbox_apply: Operation not permitted"):
		return &profile.Error{
			Err:  fmt.Errorf("%w: %s", ErrUnavailable, complaint),
			Hint: "this is already a Seatbelt sandbox, and one cannot start inside another: turn the outer one off, or run the command directly",
		}
	case unix.Access(sandboxExec, unix.X_OK) != nil:
		return fmt.Errorf("%w: this system has no %s", ErrUnavailable, sandboxExec)
	}
	// Not ErrUnavailable: a command could cause this, and must not win an unconfined run by it.
	return &profile.Error{Err: errors.New("the sandbox could not start: " + complaint), Hint: "`sbx profile` prints what sandbox-exec was given"}
}

// Signal sends sig to the command, or to its foreground process group.
func (s *Sandbox) Signal(sig syscall.Signal, group bool) error {
	return s.order(order{Signal: sig, Group: group})
}

func (s *Sandbox) order(o order) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return send(s.control, o)
}

// Wait returns the command's status once it, and the rest of its session, has
// ended. It calls stopped each time that a signal stops the command.
func (s *Sandbox) Wait(stopped func(syscall.Signal)) (syscall.WaitStatus, error) {
	for {
		n, err := receive[news](s.control)
		if err != nil {
			return 0, errors.New("the sandbox's supervisor ended before the command did")
		}
		if n.Status.Exited() || n.Status.Signaled() {
			s.log.finish(n.Status != 0)
			return n.Status, nil
		}
		stopped(syscall.Signal(n.Status >> 8)) // macOS's StopSignal takes SIGSTOP for "continued"
	}
}

// Close ends the sandbox and waits until it has gone. It must not be called during Wait.
func (s *Sandbox) Close() {
	if s.control != nil {
		_ = s.order(order{Leave: true}) // the supervisor may have failed
		s.control.Close()
		s.log.finish(false)
	}
	// First: macOS holds a session's leader back until its terminal has drained.
	s.terminal.Close()
	if s.supervisor != nil && s.supervisor.Process != nil {
		_ = s.supervisor.Wait() // its news has told how it went
	}
}
