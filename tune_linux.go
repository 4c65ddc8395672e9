package sbx

import (
	"runtime"
	"time"

	"sbx/internal/spawn"
)

// These suit Go's runtime to a process that is [Cmd.Dedicated].

// useOneProcessor saves waking a second thread, which takes longer than the steps of a start or a connection do.
func useOneProcessor() (undo func()) {
	before := runtime.GOMAXPROCS(1)
	return func() { runtime.GOMAXPROCS(before) }
}

// calmTimers keeps the runtime's monitor thread quiet while there is traffic. A child would inherit it.
func calmTimers() { spawn.Slack(time.Millisecond).SetEverywhere() }
