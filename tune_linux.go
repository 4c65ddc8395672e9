package sbx

import (
	"runtime"
	"syscall"
	"time"
)

// These suit Go's runtime to a process that is [Cmd.Dedicated].

// useOneProcessor saves waking a second thread, which takes longer than the steps of a start or a connection do.
func useOneProcessor() (undo func()) {
	before := runtime.GOMAXPROCS(1)
	return func() { runtime.GOMAXPROCS(before) }
}

// calmTimers keeps the runtime's monitor thread from waking every 70 µs while there is
// traffic. A child would inherit it. With cgo it fails, which costs only time.
func calmTimers() {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
}
