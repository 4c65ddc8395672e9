package fspath

import "time"

// ClockLag is how far behind the clock a file's time may have been when it was set. The kernel takes it from
// its last tick, and a time with no fraction may come from a file system that keeps only seconds, or every second one.
func ClockLag(t time.Time) time.Duration {
	if t.Nanosecond() == 0 {
		return 2 * time.Second
	}
	return 20 * time.Millisecond
}

// SurelyBefore reports whether what gave a file the time t happened before the clock showed then.
func SurelyBefore(t, then time.Time) bool { return then.Sub(t) > ClockLag(t) }
