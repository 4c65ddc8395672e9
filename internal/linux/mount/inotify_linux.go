package mount

import (
	"bytes"
	"errors"
	"time"
	"unsafe"

	"sbx/internal/linux/lazyclose"

	"golang.org/x/sys/unix"
)

// An inotify tells of the names that come and go in directories.
type inotify struct {
	// fd is -1 once one of the user's limits on inotify has been reached.
	fd   int
	dirs map[int32]string
}

// An event is about a name in a directory. It has none if events were lost, or the directory has gone.
type event struct {
	dir, name string
	isDir     bool
}

const (
	arrivals   = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MOVE_SELF
	departures = unix.IN_DELETE | unix.IN_MOVED_FROM
)

func newInotify() *inotify {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return &inotify{fd: -1}
	}
	lazyclose.InBackground(fd)
	return &inotify{fd: fd, dirs: map[int32]string{}}
}

// add watches the directory that route leads to, and calls it path. It reports whether it could.
func (in *inotify) add(route, path string, events uint32) bool {
	if in.fd < 0 {
		return false
	}
	id, err := unix.InotifyAddWatch(in.fd, route, events|unix.IN_ONLYDIR|unix.IN_MASK_ADD)
	if err == nil {
		in.dirs[int32(id)] = path
	} else if errors.Is(err, unix.ENOSPC) {
		in.fd = -1
	}
	return err == nil
}

// watchMirror watches the host's directory that the mirror at path stands in for.
func (in *inotify) watchMirror(host int, path string) {
	in.add(fdPath(host), path, arrivals|departures)
}

// await reports whether an event comes on an inotify's descriptor in time.
func await(fd int, timeout time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
	return n > 0
}

// next returns some of the events that have come.
func (in *inotify) next() (events []event) {
	if !await(in.fd, 0) {
		return nil
	}
	var buf [16 << 10]byte
	n, err := unix.Read(in.fd, buf[:])
	if err != nil && !errors.Is(err, unix.EINTR) {
		in.fd = -1
	}
	for data := buf[:max(n, 0)]; len(data) > 0; {
		raw := (*unix.InotifyEvent)(unsafe.Pointer(&data[0]))
		end := unix.SizeofInotifyEvent + int(raw.Len)
		name, _, _ := bytes.Cut(data[unix.SizeofInotifyEvent:end], []byte{0})
		events = append(events, event{in.dirs[raw.Wd], string(name), raw.Mask&unix.IN_ISDIR != 0})
		if raw.Mask&unix.IN_IGNORED != 0 {
			delete(in.dirs, raw.Wd)
		}
		data = data[end:]
	}
	return events
}
