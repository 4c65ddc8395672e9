package launch

import (
	"syscall"
	"time"

	"sbx/internal/backend"
)

// Grace is how long a process that is to end gets to tidy up.
const Grace = 2 * time.Second

// A deadline ends a command that runs too long. It is nil if there is no time-out.
type deadline struct {
	// term signals the command, and expire hurries what comes after it.
	term, expire *time.Timer
	signalled    chan bool
}

func startDeadline(timeout time.Duration, process backend.Process, expired func()) *deadline {
	if timeout <= 0 {
		return nil
	}
	d := &deadline{signalled: make(chan bool, 1), expire: time.AfterFunc(timeout, expired)}
	d.term = time.AfterFunc(timeout, func() {
		// A command that ended in time, while sbx was stopped, has not timed out.
		d.signalled <- process.Signal(backend.Signal{Number: syscall.SIGTERM, Group: true, Final: true}) == nil
		time.AfterFunc(Grace, func() { _ = process.Signal(backend.Kill) }) // it may have ended
	})
	return d
}

// reached is for when the command has ended, and reports whether it timed out.
func (d *deadline) reached() bool { return d != nil && !d.term.Stop() && <-d.signalled }

func (d *deadline) stop() {
	if d != nil {
		d.expire.Stop()
	}
}
