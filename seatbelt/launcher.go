package seatbelt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/profile"
)

// The system's programs. Only tests replace them, when they link sbx.
var (
	sandboxExec = "/usr/bin/sandbox-exec"
	logTool     = "/usr/bin/log"
	lsofTool    = "/usr/sbin/lsof"
)

// launch starts the supervisor, and returns once the profile is in force.
func (s *sandbox) launch(self string, job job) error {
	control, controlEnd, err1 := backend.NewChannel()
	complaints, complaintEnd, err2 := backend.SocketPair()
	log, logEnd, err3 := backend.SocketPair()
	theirs := cleanup.Stack{controlEnd.Close, complaintEnd.Close, logEnd.Close}
	defer theirs.Run() //nolint:errcheck // closing only
	defer complaints.Close()
	s.cleanup.Close(log)
	if err1 == nil {
		s.cleanup.Close(control)
	}
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	supervisor := &exec.Cmd{
		Path: self, Args: []string{self, string(backend.RoleSupervise)}, Dir: "/", Env: []string{},
		Stderr: complaintEnd, ExtraFiles: []*os.File{controlEnd, logEnd}, // from channelFD on
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // which keeps the user's terminal, and its signals, from it
	}
	if err := supervisor.Start(); err != nil {
		return err
	}
	_ = theirs.Run() // now, or their ends would never seem closed
	s.control, s.log = control, &denialLog{stream: log, tag: job.Tag, trace: s.Trace, done: make(chan struct{})}
	s.cleanup.Do(func() {
		_ = backend.Send(control, backend.Order{Leave: true}) // it may have failed
		_ = supervisor.Wait()                                 // its reports have told how it went
	})
	_ = backend.Send(control, job) // if it has failed, its complaint says why
	if _, _, err := backend.Receive[backend.Report](control); err != nil {
		complaint, _ := io.ReadAll(complaints)
		return explain(string(complaint))
	} else if err := s.log.awaitStart(); err != nil {
		return err
	}
	go s.log.follow(func(d Denial) { s.observe(s.soleCommand(), d) })
	s.cleanup.Do(func() { log.Close(); <-s.log.done })
	go s.awaitLoss()
	return nil
}

// awaitLoss notes when the sandbox can start no more commands.
func (s *sandbox) awaitLoss() {
	report, _, _ := backend.Receive[backend.Report](s.control) // the error is that the supervisor has ended
	s.lost.Store(new(cmp.Or(report.Lost, "the sandbox's supervisor was killed")))
}

// explain returns the error for what sandbox-exec, or a process of sbx's, printed before it ended.
func explain(complaint string) error {
	complaint = cmp.Or(strings.TrimPrefix(strings.TrimSpace(complaint), "sbx: "), "sandbox-exec ended with no message")
	err := errors.New("the sandbox could not start: " + complaint)
	switch {
	case strings.HasPrefix(complaint, "sandbox-exec: sandbox_apply: Operation not permitted"):
		return &backend.UnavailableError{Err: &profile.Error{
			Err:  err,
			Hint: "this is already a Seatbelt sandbox, and one cannot start inside another: turn the outer one off, or run the command directly",
		}}
	case strings.Contains(complaint, "exceeds maximum"): // as in "data object length 70173 exceeds maximum (65535)"
		return &profile.Error{
			Err:  err,
			Hint: "the rules name too many paths for Seatbelt: name directories in place of many files, or start in a directory with fewer repositories",
		}
	case unix.Access(sandboxExec, unix.X_OK) != nil:
		return &backend.UnavailableError{Err: fmt.Errorf("the sandbox could not start: this system has no %s", sandboxExec)}
	}
	// Not unavailable: a command could cause this, and must not win an unconfined run by it.
	return &profile.Error{Err: err, Hint: "`sbx profile` prints what sandbox-exec was given"}
}
