package listing

import (
	"sync"
	"time"

	"sbx/internal/fspath"

	"golang.org/x/sys/unix"
)

// A stamp is the same for a directory only while its entries and its permissions are. The zero stamp vouches for nothing.
type stamp struct{ device, inode, changed uint64 }

func stampIn(st *unix.Stat_t) stamp {
	return stamp{uint64(st.Dev), st.Ino, uint64(st.Ctim.Nano())} //nolint:unconvert // it is narrower on macOS
}

// stampAt is only for comparison with one that a stamper has given.
func stampAt(path string) stamp {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return stamp{}
	}
	return stampIn(&st)
}

// A stamper gives the stamps for one search.
type stamper struct {
	began time.Time
	// reliable says of each device whether its file system keeps a directory's time of change.
	reliable sync.Map
}

// newStamper comes before any directory is listed.
func newStamper() *stamper { return &stamper{began: time.Now()} }

// of comes before the open directory is listed.
func (s *stamper) of(fd int) stamp {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil {
		return stamp{}
	}
	now := stampIn(&st)
	reliable, known := s.reliable.Load(now.device)
	if !known {
		var fs unix.Statfs_t
		reliable = unix.Fstatfs(fd, &fs) == nil && keepsTimes(&fs)
		s.reliable.Store(now.device, reliable)
	}
	// A second change within one tick of the file system's clock would leave the time as it is.
	if reliable != true || !fspath.SurelyBefore(time.Unix(st.Ctim.Unix()), s.began) {
		return stamp{}
	}
	return now
}
