//go:build !linux

package reserve

import (
	"os"
	"time"
)

// birth only dates the gate's records, and there is no gate here.
func birth(*os.File) time.Time { return time.Time{} }
