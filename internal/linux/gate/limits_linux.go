package gate

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// The kernel holds a call that init makes to init's resource limits. These apply the caller's.

func (r *request) limit(resource int) uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Prlimit(int(r.tid), resource, nil, &limit) // the caller may have been killed
	return limit.Cur
}

// outOfDescriptors reports whether an open would fail with EMFILE, which the
// kernel finds out before it looks at the file.
func (r *request) outOfDescriptors() bool {
	status, err := r.readStatus()
	limit := r.limit(unix.RLIMIT_NOFILE)
	if err != nil || status.tableSize < limit {
		return false
	}
	dir := "/proc/" + strconv.Itoa(int(r.tid)) + "/fd"
	if info, err := os.Stat(dir); err == nil && info.Size() > 0 && uint64(info.Size()) < limit {
		return false // since Linux 6.2 the size is the count
	}
	open, _ := os.ReadDir(dir) // if it cannot be listed, handing the descriptor over will tell
	var taken uint64
	for _, e := range open {
		if fd, err := strconv.ParseUint(e.Name(), 10, 64); err == nil && fd < limit {
			taken++
		}
	}
	return taken >= limit
}

// exceedsSize reports whether the caller may not make f this long. If so, it gets the kernel's signal for that.
func (r *request) exceedsSize(f file, length int64) bool {
	if !f.is(unix.S_IFREG) || length <= f.Size || uint64(length) <= r.limit(unix.RLIMIT_FSIZE) {
		return false
	}
	// The kernel looks at the limit last.
	fd, err := unix.Openat(r.ownFDs, f.reopen(), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	} else if err != unix.EWOULDBLOCK {
		return false
	}
	if status, err := r.readStatus(); err == nil {
		_ = unix.Tgkill(status.process, int(r.tid), unix.SIGXFSZ) // the caller may have been killed
	}
	return true
}
