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
	"sbx/internal/terminal"
	"sbx/profile"
)

// The system's programs. Only tests replace them, when they link sbx.
var (
	sandboxExec = "/usr/bin/sandbox-exec"
	logTool     = "/usr/bin/log"
)

// A process is a command and its supervisor, seen from the launcher.
type process struct {
	*backend.Channel
	supervisor *exec.Cmd
	terminal   *terminal.PTY
	log        *denialLog
}

// start may leave p half made, for close to take down.
func (p *process) start(self string, job job, command backend.Command, streams [3]*os.File) error {
	control, controlEnd, err1 := backend.NewChannel()
	commands, commandEnd, err2 := backend.NewChannel()
	complaints, complaintEnd, err3 := backend.SocketPair()
	log, logEnd, err4 := backend.SocketPair()
	theirs := cleanup.Stack{controlEnd.Close, commandEnd.Close, complaintEnd.Close, logEnd.Close}
	defer theirs.Run() //nolint:errcheck // closing only
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	defer commands.Close()
	defer complaints.Close()
	p.Channel, p.log = control, &denialLog{stream: log, tag: job.Tag, trace: job.Trace}

	var side *os.File
	if p.terminal != nil {
		side = p.terminal.Side
	}
	p.supervisor = &exec.Cmd{
		Path: self, Args: []string{self, string(backend.RoleSupervise)}, Dir: "/", Env: []string{},
		Stdin: streams[0], Stdout: streams[1], Stderr: complaintEnd,
		ExtraFiles:  []*os.File{commandEnd, streams[2], controlEnd, side, logEnd}, // from commandFD on
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: side != nil, Ctty: terminalFD},
	}
	if err := p.supervisor.Start(); err != nil {
		return err
	}
	_ = theirs.Run() // now, or their ends would never seem closed
	// If either process has already failed, its complaint says why.
	_ = backend.Send(control, job)
	if err := p.log.awaitStart(); err != nil {
		return err
	}
	_ = backend.Send(commands, backend.Order{Start: &command})
	if _, _, err := backend.Receive[backend.Report](commands); err != nil {
		complaint, _ := io.ReadAll(complaints)
		return explain(string(complaint))
	}
	// A successful exec closes the channel.
	if report, _, err := backend.Receive[backend.Report](commands); err == nil && report.Failed != nil {
		return report.Failed.Err()
	}
	return nil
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
	case unix.Access(sandboxExec, unix.X_OK) != nil:
		return &backend.UnavailableError{Err: fmt.Errorf("the sandbox could not start: this system has no %s", sandboxExec)}
	}
	// Not unavailable: a command could cause this, and must not win an unconfined run by it.
	return &profile.Error{Err: err, Hint: "`sbx profile` prints what sandbox-exec was given"}
}

func (p *process) Terminal() *terminal.PTY { return p.terminal }

func (p *process) Wait(stopped func(syscall.Signal)) (backend.Exit, error) {
	for {
		switch report, _, err := backend.Receive[backend.Report](p.Channel); {
		case err != nil:
			return backend.Exit{}, errors.New("the sandbox's supervisor ended before the command did")
		case report.Exited != nil:
			p.log.finish(report.Exited.Status != 0)
			return *report.Exited, nil
		default:
			stopped(report.Stopped)
		}
	}
}

// close ends the command's session, and waits until it has gone.
func (p *process) close() {
	if p.Channel != nil {
		_ = backend.Send(p.Channel, backend.Order{Leave: true}) // the supervisor may have failed
		p.Close()
		p.log.finish(false)
	}
	if p.terminal != nil {
		p.terminal.Close() // first: macOS holds a session's leader back until its terminal has drained
	}
	if p.supervisor != nil && p.supervisor.Process != nil {
		_ = p.supervisor.Wait() // its report has told how it went
	}
}
