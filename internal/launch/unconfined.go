package launch

import (
	"os"
	"os/exec"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/environ"
	"sbx/internal/terminal"
	"sbx/profile"
)

// unconfined is a command with no sandbox, for failIfUnavailable: false.
type unconfined struct{ cmd *exec.Cmd }

func startUnconfined(command backend.Command, policy *profile.Policy, streams [3]*os.File) (backend.Process, error) {
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Dir, cmd.Env = command.Dir, environ.WithoutSecrets(command.Env, policy)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = streams[0], streams[1], streams[2]
	if err := cmd.Start(); err != nil {
		return nil, backend.NewExecError(command.Args[0], cmd.Path, err)
	}
	return unconfined{cmd}, nil
}

// Terminal is nil, since the command has the user's own.
func (unconfined) Terminal() *terminal.PTY { return nil }

func (u unconfined) Signal(s backend.Signal) error { return u.cmd.Process.Signal(s.Number) }

func (u unconfined) Wait(func(syscall.Signal)) (backend.Exit, error) {
	err := u.cmd.Wait()
	if u.cmd.ProcessState == nil {
		return backend.Exit{}, err
	}
	return backend.Exit{Status: u.cmd.ProcessState.Sys().(syscall.WaitStatus)}, nil
}
