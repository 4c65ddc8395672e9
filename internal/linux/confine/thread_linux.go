package confine

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// A Thread is confined, and forks the command. Confinement applies to one
// thread and its children, so the rest of init stays free.
type Thread struct {
	listener int
	last     chan func() error
	done     chan error
}

// Begin has a new thread take on all that does not depend on the mounts, while
// the caller goes on to make those. [Thread.Listener] waits for it.
func Begin(mode Mode, extras ...Extra) *Thread {
	t := &Thread{last: make(chan func() error), done: make(chan error, 1)}
	go func() {
		runtime.LockOSThread() // for good, so that it ends with the goroutine
		t.done <- t.confine(mode, extras)
		t.done <- (<-t.last)()
	}()
	return t
}

// confine must follow no link: that may write an access time, and the root cannot be made read-only meanwhile.
func (t *Thread) confine(mode Mode, extras []Extra) (err error) {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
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

// Finish puts the thread under the Landlock ruleset, which may be nil, and calls fork on it.
func (t *Thread) Finish(files *Ruleset, fork func() error) error {
	t.last <- func() error {
		if err := files.enforce(); err != nil {
			return fmt.Errorf("applying Landlock: %w", err)
		}
		return fork()
	}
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
