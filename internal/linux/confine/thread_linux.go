package confine

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// A Thread is confined, and forks every command. Confinement applies to one thread and its children, so
// the rest of init stays free. Commands from two threads could not signal each other or share a socket.
type Thread struct {
	mode     Mode
	extras   []Extra
	listener int
	jobs     chan func() error
	done     chan error
}

// ahead is what [BeginAhead] has started, until Begin takes it.
var ahead *Thread

// BeginAhead starts what the same goroutine is expected to ask [Begin] for, since the kernel takes a while over each filter.
func BeginAhead(mode Mode, extras ...Extra) { ahead = Begin(mode, extras...) }

// Begin has a new thread take on all that does not depend on the mounts, while
// the caller goes on to make those. [Thread.Listener] waits for it.
func Begin(mode Mode, extras ...Extra) *Thread {
	if t := ahead; t != nil && t.mode == mode && slices.Equal(t.extras, extras) {
		ahead = nil
		return t
	}
	t := &Thread{mode: mode, extras: extras, jobs: make(chan func() error), done: make(chan error, 1)}
	go func() {
		runtime.LockOSThread() // for good, so that no other goroutine runs confined
		t.done <- t.confine(mode, extras)
		for job := range t.jobs {
			t.done <- job()
		}
	}()
	return t
}

// confine must follow no link: that may write an access time, and the root cannot be made read-only meanwhile.
func (t *Thread) confine(mode Mode, extras []Extra) (err error) {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if mode.Bare() {
		if err := shieldInit(); err != nil {
			return fmt.Errorf("loading the seccomp filter: %w", err)
		}
	}
	if t.listener, err = loadVariant(mode); err != nil {
		return fmt.Errorf("loading the seccomp filter: %w", err)
	}
	for _, extra := range extras {
		if _, err := loadFilter(extra.File(runtime.GOARCH), 0); err != nil {
			return fmt.Errorf("loading the seccomp filter: %w", err)
		}
	}
	return nil
}

// Listener returns the descriptor of the filter's notifications, if it has any. Call it once.
func (t *Thread) Listener() (int, error) {
	err := <-t.done
	return t.listener, err
}

// Do calls job on the thread. It takes one caller at a time.
func (t *Thread) Do(job func() error) error {
	t.jobs <- job
	return <-t.done
}

func dropCapabilities() error {
	for c := uintptr(0); ; c++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0) // far cheaper than dropping
		if held == 1 {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
		}
		// EINVAL is the end of the list. EPERM means that init has no capabilities
		// to begin with, and no_new_privs keeps the command from gaining any.
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPERM) {
			break
		}
		if err != nil {
			return err
		}
	}
	// Emptying the other sets empties the ambient one too.
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
