package keep

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// starts tells when the keeper's own program is opened, as it is each time that it is started.
type starts struct {
	fd     int
	events *os.File
}

// watchStarts returns nil if the user's limits on inotify have been reached.
func watchStarts() *starts {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	} else if _, err := unix.InotifyAddWatch(fd, selfPath(), unix.IN_OPEN); err != nil {
		unix.Close(fd)
		return nil
	}
	return &starts{fd, os.NewFile(uintptr(fd), "starts")}
}

// each calls started, which must take them, whenever there are starts.
func (s *starts) each(started func()) {
	if raw, err := s.events.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { started(); return false }) // it goes on for ever
	}
}

// take reports whether there have been starts since it was last called.
func (s *starts) take() (some bool) {
	for buf := [1024]byte{}; ; some = true {
		if n, err := unix.Read(s.fd, buf[:]); n <= 0 {
			return some || !errors.Is(err, unix.EAGAIN)
		}
	}
}
