package sbx

import (
	"runtime"
	"syscall"
	"time"
)

// tune suits Go's runtime to a process that only relays. It comes once nothing
// more will be started from here, since a child would inherit the timer slack.
func (r *run) tune() {
	// The runtime's monitor thread would wake every 70 µs. With cgo this fails, which costs only time.
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
	// Waking a second thread takes longer than the steps of a connection do. TLS needs
	// the processors, though, and a terminal's blocking reads would hold the only one.
	if r.terminal == nil && !r.policy.Inspects() {
		runtime.GOMAXPROCS(1)
	}
}
