package checkpoint

import (
	"os"

	"golang.org/x/sys/unix"
)

// watchMappings makes the next write through a shared mapping of f change its
// stamp. The kernel updates the times only when a clean page is first written
// to, so this starts writing out the dirty ones.
func watchMappings(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // a file system that cannot has no such pages
}
