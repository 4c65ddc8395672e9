package sbx

import (
	"errors"

	"sbx/internal/backend"
	"sbx/internal/launch"
)

// The exit statuses that sbx adds to the command's own.
const (
	ExitTimedOut = 124
	ExitFailed   = 125 // sbx failed
	ExitRefused  = 126 // the command was refused, or is not executable
	ExitNotFound = 127
)

// An ExitError is the outcome of a command that ran and did not succeed. It has the command's
// Status, and Interrupted is set if the user's interrupt key went to the command alone.
type ExitError = launch.ExitError

// ErrTimedOut is the outcome of a command that ran past its Timeout.
var ErrTimedOut = launch.ErrTimedOut

// A StartError is a command that could not be run in a sound sandbox.
type StartError struct {
	Err error
	// Code is ExitRefused or ExitNotFound.
	Code int
}

func (e *StartError) Error() string { return e.Err.Error() }

func (e *StartError) Unwrap() error { return e.Err }

// startError makes a StartError of a command that could not be run.
func startError(err error) error {
	cannot, ok := errors.AsType[*backend.ExecError](err)
	switch {
	case !ok:
		return err
	case cannot.NotFound:
		return &StartError{err, ExitNotFound}
	}
	return &StartError{err, ExitRefused}
}

// ExitCode returns the exit status that stands for the result of Run, as a shell would give it.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		if exit.Status.Signaled() {
			return 128 + int(exit.Status.Signal())
		}
		return exit.Status.ExitStatus()
	}
	if start, ok := errors.AsType[*StartError](err); ok {
		return start.Code
	}
	if errors.Is(err, ErrTimedOut) {
		return ExitTimedOut
	} else if err != nil {
		return ExitFailed
	}
	return 0
}
