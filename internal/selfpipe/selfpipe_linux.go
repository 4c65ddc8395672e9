package selfpipe

import (
	"os/signal"
	"syscall"
	"unsafe"
)

// handlerAddress returns that of the handler, which writes to sink.
func handlerAddress() uintptr

var sink, source int64 //nolint:unused // the handler reads sink

// An action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uintptr }

func swap(sig syscall.Signal, to *action) (old action) {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(to)), uintptr(unsafe.Pointer(&old)), unsafe.Sizeof(old.mask), 0, 0)
	return old
}

// ignore is the handler SIG_IGN.
const ignore = 1

// Ignored returns a bit for each of the Signals that is.
func Ignored() (set int64) {
	for _, sig := range Signals {
		if swap(sig, nil).handler == ignore {
			set |= 1 << sig
		}
	}
	return set
}

// replaced are the actions that the Signals had.
var replaced []action

// Catch catches the Signals from its first call on, and returns the pipe's end to read, which does not block.
// It also keeps a write to a closed standard stream from ending the process.
func Catch() (pipe int, ok bool) {
	if replaced != nil {
		return int(source), true
	}
	var ends [2]int
	if !Allowed || syscall.Pipe2(ends[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK) != nil {
		return -1, false
	}
	source, sink = int64(ends[0]), int64(ends[1])
	own := handle()
	// Go is to think that this one is ignored, but children are not to inherit that.
	signal.Ignore(syscall.SIGPIPE)
	swap(syscall.SIGPIPE, &own)
	return int(source), true
}

// Discard catches the Signals for good, and does nothing about them. Children would inherit ignoring them.
func Discard() (ok bool) {
	sink = -1
	handle()
	return true
}

// handle gives the Signals the handler, and returns that action.
func handle() action {
	// Go's own action for any signal has the flags, and the way back from a handler, that its threads need.
	own := swap(syscall.SIGSEGV, nil)
	own.handler = handlerAddress()
	for _, sig := range Signals {
		old := swap(sig, nil)
		// One that nohup or a shell has set to be ignored must stay so, for the command to inherit.
		if replaced = append(replaced, old); old.handler != ignore {
			swap(sig, &own)
		}
	}
	return own
}

// Release gives one of the Signals back to Go.
func Release(sig syscall.Signal) {
	for i := range replaced {
		if Signals[i] == sig {
			swap(sig, &replaced[i])
		}
	}
}
