package sbx

import (
	"context"
	"errors"
	"syscall"
	"time"
)

// grace is how long a command that has timed out gets to tidy up.
const grace = 2 * time.Second

func (r *run) startTimer() {
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	r.stopTimer = func() (timedOut bool) {
		cancel()
		return errors.Is(ctx.Err(), context.DeadlineExceeded)
	}
	// Signalling a command that has ended does nothing.
	context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			_ = r.sandbox.Signal(syscall.SIGTERM, true)
			time.AfterFunc(grace, func() { _ = r.sandbox.Signal(syscall.SIGKILL, false) })
		}
	})
}
