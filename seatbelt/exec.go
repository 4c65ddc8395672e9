package seatbelt

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/environ"
)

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
