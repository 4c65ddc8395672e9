package backend

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// An UnavailableError means that this host cannot build a sandbox at all. Settings may then
// ask for a run with none, so nothing that a command could cause may be given as one.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// An ExecError means that the sandbox is sound, but the command could not be run in it.
type ExecError struct {
	Text     string
	NotFound bool
}

func (e *ExecError) Error() string { return e.Text }

// NewExecError explains why the program that name led to, at path, could not be looked up or run.
func NewExecError(name, path string, err error) *ExecError {
	notFound, why := errors.Is(err, fs.ErrNotExist), err.Error()
	_, missing := os.Stat(path)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		notFound, why = true, "command not found"
	case notFound && missing == nil:
		why = "its interpreter was not found"
	case errors.Is(err, syscall.ENOEXEC):
		why = "not a program, and it has no #! line"
	}
	return &ExecError{Text: name + ": " + why, NotFound: notFound}
}
