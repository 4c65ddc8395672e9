package sbx

import (
	"syscall"
	"time"
)

// grace is how long a command that has timed out gets to tidy up.
const grace = 2 * time.Second

func (r *run) startTimer() {
	r.began = time.Now()
	reached := make(chan bool, 1)
	timer := time.AfterFunc(r.Timeout, func() {
		// A command that ended in time, while sbx was stopped, has not timed out.
		reached <- r.sandbox.Signal(syscall.SIGTERM, true) == nil
		time.AfterFunc(grace, func() { _ = r.sandbox.Signal(syscall.SIGKILL, false) }) // it may have ended
	})
	r.stopTimer = func() (timedOut bool) { return !timer.Stop() && <-reached }
}
