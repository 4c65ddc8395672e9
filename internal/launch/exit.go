package launch

import (
	"errors"
	"fmt"
	"syscall"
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
