package views

import (
	"maps"

	"golang.org/x/sys/unix"
)

// A runningGit is shown something else than other programs are, until it ends.
type runningGit struct {
	// seeks is set if it must find the removed files missing, and ignored are the hidden files that it must leave alone.
	seeks   bool
	ignored []string
}

// follow returns the record of a git, which counts from when the lock is released until that git has ended.
func (h *Holder) follow(thread int) *runningGit {
	if g := h.gits[thread]; g != nil {
		return g
	}
	g := &runningGit{}
	process, err := unix.PidfdOpen(thread, 0)
	if err != nil { // it has gone, or this is not its first thread
		return g
	}
	h.gits[thread] = g
	go func() {
		defer unix.Close(process)
		for n := 0; n <= 0; { // a signal may end the wait
			n, _ = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
		}
		defer h.lock()()
		if h.gits[thread] == g { // while its parent collects it, it can still pass for alive
			delete(h.gits, thread)
		}
	}()
	return g
}

// forgetEnded does not count on follow's wait, which the next program may have overtaken.
func (h *Holder) forgetEnded() {
	maps.DeleteFunc(h.gits, func(thread int, _ *runningGit) bool { return !isAlive(thread) })
}
