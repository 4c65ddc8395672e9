package checkpoint

import (
	"time"

	"golang.org/x/sys/unix"
)

// fileTime returns the earliest timestamp that a change from now on can get. The kernel's clock for files lags by up to a tick.
func fileTime() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // at zero, every file would count as changing
	return time.Unix(now.Unix())
}
