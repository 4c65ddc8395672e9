package terminal

import (
	"errors"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getModes = unix.TCGETS
	setModes = unix.TCSETS
)

func newPipe() (fds [2]int, err error) {
	err = unix.Pipe2(fds[:], unix.O_CLOEXEC)
	return fds, err
}

func poll(fds []unix.PollFd, timeout time.Duration) error {
	_, err := unix.Poll(fds, int(timeout.Milliseconds()))
	return err
}

// hasReader reports whether a process is blocked reading the terminal. Such a
// reader holds a lock, on which even an empty non-blocking read fails.
func hasReader(probe int) bool {
	_, err := unix.Read(probe, nil)
	return errors.Is(err, unix.EAGAIN)
}

// StopSelf stops this process as the suspend key would, and returns when it is
// continued. With job set, the rest of its process group stops too.
func StopSelf(job bool) {
	// The Go runtime has no way back to the default action. SIGSTOP will not do:
	// it stops even a group that has no shell to continue it.
	type action struct{ handler, flags, restorer, mask uint64 }
	const defaultAction, ignore = 0, 1
	set := func(to, old *action) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(to)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var goHandler action
	set(&action{handler: ignore}, &goHandler)
	if job {
		_ = unix.Kill(0, unix.SIGTSTP) // the group holds at least this process
	}
	set(&action{handler: defaultAction}, nil)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP) // to this thread, so that it has acted on return
	set(&goHandler, nil)
}

// unlock readies the other side of a new terminal, and returns its path.
func unlock(master int) (device string, err error) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return "", err
	}
	return "/dev/pts/" + strconv.Itoa(int(number)), unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
}
