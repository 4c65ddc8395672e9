package gate

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These follow seccomp_unotify(2).
type (
	notification struct {
		id   uint64
		tid  uint32
		_    uint32
		call int32
		_    uint32
		_    uint64
		args [6]uint64
	}
	response struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}
	addFD struct {
		id                             uint64
		flags, source, target, fdFlags uint32
	}
)

// An answer ends a request.
type answer struct {
	kind  answerKind
	value int
	errno unix.Errno
}

type answerKind int

const (
	// answerPass lets the kernel carry the call out, with the command's own rights.
	answerPass answerKind = iota
	answerResult
	// answerLater is for a call that blocks, which a goroutine answers.
	answerLater
)

var (
	pass  = answer{kind: answerPass}
	later = answer{kind: answerLater}
)

// result answers with the outcome of a call made on the command's behalf.
func result(err error) answer {
	errno, ok := errors.AsType[unix.Errno](err)
	if err != nil && !ok {
		errno = unix.EIO
	}
	return answer{kind: answerResult, errno: errno}
}

type listener int

func (l listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg))
		if errno == 0 {
			return int(n), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// wakeOnSameCPU saves most of a round trip's cost. Kernels before 6.6 lack it.
func (l listener) wakeOnSameCPU() {
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
}

var errNoCallers = errors.New("every process under the filter has ended")

func (l listener) receive() (n notification, err error) {
	if _, err = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); err != nil {
		fds := []unix.PollFd{{Fd: int32(l)}}
		_, _ = unix.Poll(fds, 0) // on failure there are no events
		if fds[0].Revents != 0 {
			err = errNoCallers
		}
	}
	return n, err
}

// waits reports whether the call is still waiting for its answer.
func (l listener) waits(id uint64) bool {
	_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

// hand gives the caller a copy of fd, as an open with these flags would, and returns the call's answer.
//
// The kernel could answer in the same step, but init would then still hold the
// file when the caller goes on, which locks, leases, FIFOs and exec all notice.
func (l listener) hand(id uint64, fd, flags int) answer {
	add := addFD{id: id, source: uint32(fd), fdFlags: uint32(flags & unix.O_CLOEXEC)}
	theirs, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
	a := result(err)
	a.value = theirs
	return a
}

func (l listener) answer(id uint64, a answer) {
	reply := response{id: id, value: int64(a.value), errno: -int32(a.errno)}
	switch a.kind {
	case answerLater:
		return
	case answerPass:
		reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_, _ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // the caller may have been killed
}
