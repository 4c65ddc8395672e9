package checkpoint

import (
	"errors"
	"os"
	"time"
)

// Extended attributes are not recorded on macOS, where the system rewrites them as files are used.

func readAttrs(int) Attrs { return Attrs{} }

func writeAttrs(int, Attrs) error { return nil }

// fileTime returns the earliest timestamp that a change from now on can get.
func fileTime() time.Time { return time.Now().Add(-time.Millisecond) }

// watchMappings does nothing: macOS cannot start writing a file out without waiting for the disk.
func watchMappings(*os.File) {}

// clone always fails: macOS can only clone to a name that does not exist yet.
func clone(_, _ *os.File) error { return errors.ErrUnsupported }
