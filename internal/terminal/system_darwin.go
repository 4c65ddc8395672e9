package terminal

import (
	"errors"
	"syscall"
	"time"

	"sbx/internal/fspath"

	"golang.org/x/sys/unix"
)

const (
	getModes = unix.TIOCGETA
	setModes = unix.TIOCSETA
)

func newPipe() (fds [2]int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err = unix.Pipe(fds[:]); err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	return fds, err
}

// poll uses select, because poll does not work on terminals here.
func poll(fds []unix.PollFd, timeout time.Duration) error {
	var read, write unix.FdSet
	set := func(fd unix.PollFd) *unix.FdSet {
		if fd.Events == unix.POLLOUT {
			return &write
		}
		return &read
	}
	top := 0
	for _, fd := range fds {
		if fd.Fd >= 0 {
			set(fd).Set(int(fd.Fd))
			top = max(top, int(fd.Fd))
		}
	}
	var limit *unix.Timeval
	if timeout >= 0 {
		limit = new(unix.NsecToTimeval(timeout.Nanoseconds()))
	}
	if _, err := unix.Select(top+1, &read, &write, nil, limit); err != nil {
		return err
	}
	for i, fd := range fds {
		if fd.Fd >= 0 && set(fd).IsSet(int(fd.Fd)) {
			fds[i].Revents = fd.Events
		}
	}
	return nil
}

// hasReader cannot be told here, so a reader waits for unclaimedAfter once.
func hasReader(int) bool { return false }

// StopSelf stops this process and returns when it is continued. With job set,
// the rest of its process group stops too.
func StopSelf(job bool) {
	if session, _ := unix.Getsid(0); session == unix.Getpgrp() {
		return // there is no shell to continue it
	}
	pid := unix.Getpid()
	if job {
		pid = 0
	}
	_ = unix.Kill(pid, unix.SIGSTOP) // the Go runtime has no way back to SIGTSTP's default action
}

// unlock readies the other side of a new terminal, and returns its path.
func unlock(master int) (device string, err error) {
	if err := errors.Join(unix.IoctlSetInt(master, unix.TIOCPTYGRANT, 0), unix.IoctlSetInt(master, unix.TIOCPTYUNLK, 0)); err != nil {
		return "", err
	}
	return fspath.FetchName(func(buffer int) error { return unix.IoctlSetInt(master, unix.TIOCPTYGNAME, buffer) })
}
