package gate

import (
	"bytes"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// errRestart is ERESTARTSYS, which makes the kernel run the handler and then fail or repeat the call.
const errRestart = unix.Errno(512)

// A blocked call looks for a signal this soon, and then less and less often.
const firstCheck, slowestCheck = 200 * time.Microsecond, 10 * time.Millisecond

// maxBlocked bounds the threads that a command can tie up in init.
const maxBlocked = 1000

// interruptSignal ends a blocked call of init's. It is a real-time signal that Go catches and ignores.
const interruptSignal = 40

// allowInterrupts takes SA_RESTART, which Go sets on all its handlers, off interruptSignal's.
var allowInterrupts = sync.OnceFunc(func() {
	const restartFlag, maskSize = 0x10000000, 8
	var action struct{ handler, flags, restorer, mask uint64 }
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, interruptSignal, 0, uintptr(unsafe.Pointer(&action)), maskSize, 0, 0)
	action.flags &^= restartFlag
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, interruptSignal, uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
})

// block answers with what call returns, on a thread of its own, and takes over
// fds for it. A signal to the caller interrupts the call itself, so the kernel
// decides which came first: a FIFO that has been opened is never taken back.
func (r *request) block(call func() answer, fds ...int) answer {
	if r.blocked.Add(1) > maxBlocked {
		r.blocked.Add(-1)
		return result(unix.ENOMEM)
	}
	r.opened = slices.DeleteFunc(r.opened, func(fd int) bool { return slices.Contains(fds, fd) })
	b := &blockedCall{Gate: r.Gate, notification: *r.notification}
	go func() {
		a := b.run(call)
		for _, fd := range fds {
			unix.Close(fd)
		}
		b.listener.answer(b.id, a)
		b.blocked.Add(-1)
	}()
	return later
}

type blockedCall struct {
	*Gate
	notification
	// returned is set once the call has.
	returned atomic.Bool
}

func (b *blockedCall) run(call func() answer) answer {
	allowInterrupts()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	interrupt := unix.Sigset_t{Val: [16]uint64{1 << (interruptSignal - 1)}}
	_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, &interrupt, nil) // sbx may have been started with it blocked
	thread := unix.Gettid()
	defer time.AfterFunc(firstCheck, func() { b.watch(thread) }).Stop()
	defer b.returned.Store(true)
	for {
		if a := call(); a.errno != unix.EINTR {
			return a
		} else if b.abandoned() {
			return result(errRestart)
		}
	}
}

// watch interrupts init's thread once the call is abandoned. It goes on doing
// so, since the first signal may come just before the call begins.
func (b *blockedCall) watch(thread int) {
	// Until then init counts as a FIFO's writer, so the caller's death must not wait for the next check.
	death := []unix.PollFd{{Fd: -1, Events: unix.POLLIN}}
	if pidfd, err := unix.PidfdOpen(int(b.tid), 0); err == nil {
		defer unix.Close(pidfd)
		death[0].Fd = int32(pidfd)
	}
	for wait := firstCheck; !b.returned.Load(); wait = min(2*wait, slowestCheck) {
		if death[0].Revents != 0 || b.abandoned() {
			_ = unix.Tgkill(os.Getpid(), thread, interruptSignal) // if it has moved on to another call, that is repeated
			death[0], wait = unix.PollFd{Fd: -1}, firstCheck
		}
		timeout := unix.NsecToTimespec(int64(wait))
		_, _ = unix.Ppoll(death, &timeout, nil) // an error only makes the next check come sooner
	}
}

// abandoned reports whether the caller has gone, or has a signal to handle. The
// kernel makes a caller whose call has been received sleep on through a signal,
// in state D in place of S. That shows which thread a process's signal went to.
func (b *blockedCall) abandoned() bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(int(b.tid)) + "/stat") // if it has gone, it does not wait either
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(afterName, []byte(" D")) || !b.listener.waits(b.id)
}
