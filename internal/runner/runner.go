// Package runner starts commands from inside a sandbox and looks after them: it
// reaps, passes on signals, and knows which command each process belongs to.
// Where no process inside can be trusted with that, [Direct] does it from outside.
package runner

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/proc"
)

// A Runner must be the only part of its process that has children.
type Runner struct {
	// Kept is [backend.Spec.Kept].
	Kept bool
	// Self is the path by which a child can run this program.
	Self string
	// Fork calls [Child.Fork] where the child will be confined.
	Fork func(Child) (pid int, err error)
	// Turn, if set, is held throughout each Fork. Whoever else holds it may still call Owner.
	Turn sync.Locker

	mu sync.Mutex
	// running is keyed by the child that stands for each command.
	running map[int]*Process
	// reaping is closed, and then nil, when the last child has ended.
	reaping chan struct{}
	// forks counts the children, so that the reaper can tell that one came just as it found none.
	forks int
}

// Start runs a command on the streams. terminal is the master side of its terminal, or -1.
// cgroups are the "cgroup.procs" of the groups to join. The descriptors stay the caller's.
func (r *Runner) Start(command backend.Command, streams [3]int, terminal int, cgroups []int) (*Process, error) {
	p := &Process{kept: r.Kept, list: proc.Descendants, id: command.ID, terminal: terminal, changes: make(chan syscall.WaitStatus, maxStops)}
	child := Child{Command: command, Files: append(streams[:], cgroups...)}
	var err error
	if r.Kept && (command.Terminal != nil || command.Traits != nil) {
		err = r.startLed(p, child)
	} else if err = r.fork(p, child); err == nil {
		p.pid = p.child
	}
	return p, err
}

// fork holds the lock throughout, so that the reaper knows a child by the time that it has ended.
func (r *Runner) fork(p *Process, child Child) (err error) {
	if r.Turn != nil {
		r.Turn.Lock()
		defer r.Turn.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.child, err = r.Fork(child); p.child <= 0 {
		return err
	}
	if r.running == nil {
		r.running = map[int]*Process{}
	}
	r.running[p.child] = p
	if r.forks++; r.reaping == nil {
		r.reaping = make(chan struct{})
		go r.reap()
	}
	return err
}

// maxStops is how many stops of a command can wait to be reported. Further ones are dropped.
const maxStops = 16

func (r *Runner) reap() {
	for forks := 0; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED|waitAll, nil)
		r.mu.Lock()
		p := r.running[pid]
		switch {
		case errors.Is(err, unix.ECHILD) && forks == r.forks:
			close(r.reaping)
			r.reaping = nil
			r.mu.Unlock()
			return
		case p == nil:
		case status.Exited() || status.Signaled():
			delete(r.running, pid)
			p.changes <- status
		case stopSignal(status) != unix.SIGTRAP && len(p.changes) < maxStops-1: // a trap holds it while it gets its limits
			p.changes <- status
		}
		forks = r.forks
		r.mu.Unlock()
	}
}

// stopSignal is for macOS too, whose StopSignal takes SIGSTOP for "continued".
func stopSignal(status syscall.WaitStatus) syscall.Signal { return syscall.Signal(status >> 8 & 0xff) }

// AwaitEmpty returns once there are no children.
func (r *Runner) AwaitEmpty() {
	r.mu.Lock()
	reaping := r.reaping
	r.mu.Unlock()
	if reaping != nil {
		<-reaping
	}
}

// Owner returns the running command that a process or thread belongs to.
func (r *Runner) Owner(pid int) backend.ID {
	group, err := unix.Getpgid(pid)
	r.mu.Lock()
	own, all := r.running[group], slices.Collect(maps.Values(r.running))
	r.mu.Unlock()
	if own != nil {
		return own.id
	} else if err != nil || len(all) == 0 {
		return backend.Nobody
	}
	table := proc.Descendants()
	for _, p := range all {
		for _, member := range p.members(table) {
			if member.Group == group {
				return p.id
			}
		}
	}
	return backend.Nobody
}

// IsRunning reports whether a command has yet to end.
func (r *Runner) IsRunning(id backend.ID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(r.running)), func(p *Process) bool { return p.id == id })
}

// Settle is how long to wait before listing what a command has left. A shell's child may not
// have run its program yet, and the end of a pipeline may be about to finish.
const Settle = 10 * time.Millisecond

// List returns all that is running, in order, but for sbx's own processes.
func List() []backend.Running { return ListOf(proc.Descendants()) }

// ListOf is [List] for these processes.
func ListOf(table proc.Table) (list []backend.Running) {
	for _, pid := range slices.Sorted(maps.Keys(table)) {
		if args := table[pid].Args(); len(args) > 0 && !slices.Contains(args[1:], string(backend.RoleLead)) {
			list = append(list, backend.Running{PID: pid, Args: args})
		}
	}
	return list
}
