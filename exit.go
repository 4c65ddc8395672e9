package sbx

import (
	"errors"
	"fmt"
	"syscall"
)

// The exit statuses that sbx adds to the command's own.
const (
	ExitTimedOut = 124
	ExitFailed   = 125 // sbx failed
	ExitRefused  = 126 // the command was refused, or is not executable
	ExitNotFound = 127
)

// An ExitError is the outcome of a command that ran and did not succeed.
type ExitError struct {
	Status syscall.WaitStatus
	// Interrupted is set if the user's interrupt key went to the command alone.
	Interrupted bool
}

func (e *ExitError) Error() string {
	if e.Status.Signaled() {
		return "signal: " + e.Status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", e.Status.ExitStatus())
}

// ErrTimedOut is the outcome of a command that ran past its Timeout.
var ErrTimedOut = errors.New("the command timed out")

// A StartError is a command that could not be run in a sound sandbox.
type StartError struct {
	Err error
	// Code is ExitRefused or ExitNotFound.
	Code int
}

func (e *StartError) Error() string { return e.Err.Error() }

func (e *StartError) Unwrap() error { return e.Err }

func cannotRun(err error, notFound bool) *StartError {
	if notFound {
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
