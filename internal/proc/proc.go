// Package proc looks at processes: who is whose parent, and what each passes on to its children.
package proc

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"sbx/internal/selfpipe"
)

// A Process is one that has not ended, with the numbers by which this process knows it.
type Process struct {
	PID, Parent, Group, Session int
	// listed is its number in /proc, which may belong to an outer namespace.
	listed int
	// started is [Identity.Started]. Only [All] gives it.
	started uint64
}

// A Table is processes by PID.
type Table map[int]Process

// All returns every process on the machine.
func All() Table {
	all, seen := Table{}, map[int]bool{}
	// One that ends before it is looked at may have forked since the list was made.
	const attempts = 5
	for range attempts {
		if missed := all.addUnseen(seen); !missed {
			break
		}
	}
	return all
}

// Beneath returns the processes that root picks, with all their descendants.
func (t Table) Beneath(root func(Process) bool) Table {
	found := Table{}
	for known := -1; known < len(found); {
		known = len(found)
		for pid, p := range t {
			if _, inherits := found[p.Parent]; inherits || root(p) {
				found[pid] = p
			}
		}
	}
	return found
}

// An Identity is one process for all time, although its number is used again.
type Identity struct {
	PID     int
	Started uint64
}

// Alive reports whether the process is still running.
func (id Identity) Alive() bool {
	now, _, ok := Identify(id.PID)
	return ok && now == id
}

// CloseOnExec keeps from this process's children each descriptor from first on, such as those that its own parent left open.
func CloseOnExec(first int) error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd >= first {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// WithstandSignals catches those that would end or stop this process. Its children would inherit ignoring them.
func WithstandSignals() {
	if selfpipe.Discard() { // which starts no thread
		return
	}
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGTSTP} {
		if !signal.Ignored(sig) { // as nohup has it, for the children too
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}
