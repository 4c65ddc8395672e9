package git

import (
	"errors"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// A looseWatch tells, with two calls, that none of the directories of loose objects has changed.
type looseWatch struct {
	// events is closed by the garbage collector.
	events   *os.File
	fd       int
	dev, ino uint64
}

// begin comes before the directories are looked at. It reports whether all are watched: the open one, and those in it.
func (w *looseWatch) begin(objects int, dirs []Batch) bool {
	const changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ATTRIB | unix.IN_ONLYDIR
	if w.events == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return false
		}
		w.events, w.fd = os.NewFile(uintptr(fd), "inotify"), fd
	}
	for buf := make([]byte, 64<<10); ; {
		if _, err := unix.Read(w.fd, buf); err != nil {
			break
		}
	}
	var st unix.Stat_t
	handle := "/proc/self/fd/" + strconv.Itoa(objects)
	_, err := unix.InotifyAddWatch(w.fd, handle, changes)
	for i := 0; err == nil && i < len(dirs); i++ {
		_, err = unix.InotifyAddWatch(w.fd, handle+dirs[i].Path[len(dirs[i].Path)-3:], changes|unix.IN_DONT_FOLLOW)
	}
	err = errors.Join(err, unix.Fstat(objects, &st))
	w.dev, w.ino = st.Dev, st.Ino
	return err == nil
}

// isQuiet reports whether nothing has happened since begin, and the same directory is still at objects.
func (w *looseWatch) isQuiet(objects string) bool {
	var st unix.Stat_t
	waiting, err := unix.IoctlGetInt(w.fd, unix.TIOCINQ)
	runtime.KeepAlive(w.events)
	return err == nil && waiting == 0 && unix.Stat(objects, &st) == nil && st.Dev == w.dev && st.Ino == w.ino
}
