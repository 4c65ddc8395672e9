package seatbelt

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/environ"
	"sbx/internal/sweep"
)

// Three processes start a command, of which the first stays:
//
//	launcher --control-- supervisor -> sandbox-exec, which becomes sbx again, which becomes the command
//
// The supervisor is outside the sandbox, where the command cannot signal it. It
// leads the command's session, and ends it when the control channel closes. The
// sbx inside takes the arguments and the environment from a channel of its own,
// so that neither acts on a process that is not confined yet, and it tells a
// failure to start from the command's own status.
const (
	// The supervisor hands these to sandbox-exec, with standard input and output.
	complaintFD = 2 + iota
	commandFD
	stderrFD
	// These it keeps.
	controlFD
	terminalFD
	logFD
)

func init() {
	backend.RoleSupervise.Serve(0, supervise)
	backend.RoleExec.Serve(0, becomeCommand)
}

// A job is the first message to the supervisor.
type job struct {
	Profile string
	// Terminal is the device of the command's terminal, or "".
	Terminal string
	// Tag, if set, has the refusals that carry it read from the system log.
	Tag string
	// Trace waits for the log at the start and at the end, so that no refusal is missed.
	Trace bool
	// Scratch is a directory to remove at the end.
	Scratch string
	// Sweep is run if sbx has been killed.
	Sweep sweep.Job
}

// becomeCommand runs inside the sandbox.
func becomeCommand([]string) error {
	launcher, err := backend.InheritChannel(commandFD)
	if err != nil {
		return err
	}
	order, _, err := backend.Receive[backend.Order](launcher)
	if err != nil {
		return err
	}
	command := order.Start
	if err := os.Chdir(command.Dir); err != nil {
		return err
	}
	if err := errors.Join(unix.Dup2(stderrFD, 2), unix.Close(stderrFD), backend.Send(launcher, backend.Report{Running: true})); err != nil {
		return err
	}
	path, err := environ.LookPath(command.Args[0], command.Env)
	if err == nil {
		err = syscall.Exec(path, command.Args, command.Env)
	}
	return backend.Send(launcher, backend.Failed(backend.NewExecError(command.Args[0], path, err)))
}
