package confine

import (
	"fmt"
	"runtime"
	"slices"

	"sbx/internal/linux/forkinit"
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
	if err := forkinit.DropCapabilities(); err != nil {
		return err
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
