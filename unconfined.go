package sbx

import (
	"errors"
	"io/fs"
	"os/exec"
	"syscall"

	"sbx/internal/environ"
)

// unconfined is a command with no sandbox, for failIfUnavailable: false.
type unconfined struct{ cmd *exec.Cmd }

func (r *run) launchUnconfined() error {
	cmd := exec.Command(r.Args[0], r.Args[1:]...)
	cmd.Dir, cmd.Env = r.policy.Places.Dir, environ.WithoutSecrets(r.environ(), r.policy)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = r.streams.Files[0], r.streams.Files[1], r.streams.Files[2]
	if err := cmd.Start(); err != nil {
		return cannotRun(err, errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist))
	}
	r.sandbox = unconfined{cmd}
	return nil
}

func (u unconfined) Signal(sig syscall.Signal, _ bool) error { return u.cmd.Process.Signal(sig) }

func (u unconfined) Wait(func(syscall.Signal)) (syscall.WaitStatus, error) {
	err := u.cmd.Wait()
	if u.cmd.ProcessState == nil {
		return 0, err
	}
	return u.cmd.ProcessState.Sys().(syscall.WaitStatus), nil
}

func (unconfined) Close() {}
