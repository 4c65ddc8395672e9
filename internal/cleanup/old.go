package cleanup

import (
	"os"
	"path/filepath"
	"time"
)

// RemoveOlder removes the entries of one of sbx's own directories that have not changed for that long. What stays is left for a later run.
func RemoveOlder(dir string, age time.Duration) {
	entries, _ := os.ReadDir(dir) // there may be none
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}
