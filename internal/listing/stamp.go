package listing

import (
	"sync"
	"time"

	"sbx/internal/inputs"

	"golang.org/x/sys/unix"
)

// A Stamp is the same for a directory only while its entries and its permissions are. The zero Stamp vouches for nothing.
type Stamp struct{ device, inode, changed uint64 }

// Holds reports whether a listing that was made under s is still true of a directory whose Stamp is now.
func (s Stamp) Holds(now Stamp) bool { return s == now && s != Stamp{} }

// A Stamper gives the Stamps for one search.
type Stamper struct {
	began time.Time
	// reliable says of each device whether its file system keeps a directory's time of change.
	reliable sync.Map
}

// NewStamper comes before any directory is listed.
func NewStamper() *Stamper { return &Stamper{began: time.Now()} }

// Of comes before dir is listed.
func (s *Stamper) Of(dir string) Stamp {
	inputs.Note(dir, inputs.Entries)
	var st unix.Stat_t
	if unix.Lstat(dir, &st) != nil {
		return Stamp{}
	}
	// A second change within one tick of the file system's clock would leave the time as it is.
	tick := 20 * time.Millisecond
	if st.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	stamp := Stamp{uint64(st.Dev), st.Ino, uint64(st.Ctim.Nano())} //nolint:unconvert // it is narrower on macOS
	reliable, known := s.reliable.Load(stamp.device)
	if !known {
		var fs unix.Statfs_t
		reliable = unix.Statfs(dir, &fs) == nil && keepsTimes(&fs)
		s.reliable.Store(stamp.device, reliable)
	}
	if reliable != true || s.began.Sub(time.Unix(st.Ctim.Unix())) <= tick {
		return Stamp{}
	}
	return stamp
}
