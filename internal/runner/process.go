package runner

import (
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/terminal"
)

// A Process is a started command.
type Process struct {
	// kept is [Runner.Kept], and list returns the sandbox's processes.
	kept bool
	list func() proc.Table
	id   backend.ID
	// child is the Runner's, and leads a process group. It is the command, or else its leader.
	child, pid int
	terminal   int
	// changes has each stop of child, and then its end. It is nil after [Direct], where child is another process's.
	changes chan syscall.WaitStatus
	// leader has the same of the command, if that is not child.
	leader *backend.Channel

	mu sync.Mutex
	// doomed is set by a Final signal, and is what the command had started by then.
	doomed proc.Table
	ended  bool
}

// Attend carries out the launcher's orders and tells it of each stop, until the command has ended.
// If the launcher closes the channel first, the command is killed with all that it started.
func (p *Process) Attend(launcher *backend.Channel) syscall.WaitStatus {
	go func() {
		for {
			order, _, err := backend.Receive[backend.Order](launcher)
			if err != nil {
				p.signal(backend.Kill)
				return
			} else if order.Signal != nil {
				p.signal(*order.Signal)
			}
		}
	}()
	status := p.wait(func(sig syscall.Signal) {
		_ = backend.Send(launcher, backend.Report{Stopped: sig}) // if it has gone, the command is about to be killed
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	if p.doomed != nil {
		p.killMembers()
	}
	return status
}

func (p *Process) wait(stopped func(syscall.Signal)) syscall.WaitStatus {
	if p.leader != nil {
		if status, told := p.followLeader(stopped); told {
			return status
		}
		if p.signal(backend.Kill); p.isDirected() { // nobody is left to say how it ends
			return syscall.WaitStatus(unix.SIGKILL)
		}
	}
	for {
		status := <-p.changes
		if status.Exited() || status.Signaled() {
			return status
		}
		stopped(stopSignal(status))
	}
}

func (p *Process) signal(s backend.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	if s.Final && p.kept {
		p.doomed = p.members(p.list()) // now, while each still has its parent
	}
	foreground := p.pid
	if group, err := terminal.ForegroundGroup(p.terminal); err == nil && group > 1 {
		foreground = group
	}
	if p.isDirected() {
		p.deliverFromOutside(s, foreground)
	} else {
		s.Deliver(p.pid, foreground)
	}
}

// members are the processes that the command has started, but for those that have left both its group and their parent.
func (p *Process) members(all proc.Table) proc.Table {
	return all.Beneath(func(m proc.Process) bool { return m.PID == p.child || m.Group == p.child || m.Session == p.child })
}

// killMembers goes on until it finds no new one, since any may fork until it is killed.
func (p *Process) killMembers() {
	killed := map[int]bool{}
	for known := -1; known < len(killed); {
		known = len(killed)
		all := p.list()
		members := p.members(all)
		for pid := range all.Beneath(func(m proc.Process) bool {
			return members[m.PID] == m || p.doomed[m.PID].Group == m.Group && m.Group != 0
		}) {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
			killed[pid] = true
		}
	}
}
