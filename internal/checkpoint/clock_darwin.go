package checkpoint

import "time"

// fileTime returns the earliest timestamp that a change from now on can get.
func fileTime() time.Time { return time.Now().Add(-time.Millisecond) }
