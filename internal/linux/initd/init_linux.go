package initd

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/proc"
)

func init() { backend.RoleInit.Serve(0, initMain) }

func initMain([]string) error {
	if os.Getpid() != 1 { // elsewhere, ending the sandbox would end all of the user's processes
		return errors.New(string(backend.RoleInit) + " is for sbx's own use")
	}
	return live(dropHandlers)
}

// live is init's whole life. Once there is a channel, every outcome goes over that.
func live(withstandSignals func()) error {
	channel, err := harden()
	if err != nil {
		return err
	}
	withstandSignals()
	// While packages are initialised this goroutine is tied to the first thread, so each wake-up of it takes two.
	done := make(chan struct{})
	go func() {
		defer close(done)
		obey(channel)
	}()
	<-done
	return nil
}

// obey returns only if the launcher has no use for this sandbox.
func obey(channel *backend.Channel) {
	to := &launcher{channel: channel, listening: make(chan struct{}), told: make(chan struct{}, 1), mayChange: make(chan bool, 1)}
	spec, fds, err := backend.Receive[Spec](channel)
	if err != nil {
		return
	}
	if s, err := build(spec, fds[0], fds[1], fds[2:], to); err == nil {
		s.forker.prepare() // while the launcher gets the command ready
		s.serve()
		s.tidyBare()
	}
	syscall.Exit(0) // os.Exit would wait for the race detector, in a build that has one
}

// harden comes before init holds anything worth having.
func harden() (*backend.Channel, error) {
	proc.SetName("sbx-init")
	// So that nothing can ever open init's memory or descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("making init undumpable: %w", err)
	}
	if err := proc.CloseInherited(ChannelFD + 1); err != nil {
		return nil, err
	}
	return backend.InheritChannel(ChannelFD)
}

// dropHandlers keeps the command from killing init with a signal, as Go's own
// handlers would let it. The kernel discards those that PID 1 has no handler for.
func dropHandlers() {
	type action struct{ handler, flags, restorer, mask uint64 }
	for _, sig := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP, unix.SIGABRT,
		unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		if !signal.Ignored(sig) { // which the command is to inherit
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action{})), 0, 8, 0, 0)
		}
	}
}
