package runner

import (
	"slices"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/terminal"
)

// With Seatbelt the work is split. A process inside only calls ForkLeader, and every command gets
// a leader. One outside, where no command can stop or debug it, directs the leaders and sends the signals.

// ForkLeader starts a leader, in a session of its own, to be directed over channel. If user
// is set, the streams that it names must be on a terminal that is nobody's yet.
func ForkLeader(self string, streams [3]int, channel int, user *terminal.Settings) (pid int, err error) {
	attr := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, fd := range append(streams[:], channel) {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if user != nil {
		attr.Sys.Setctty, attr.Sys.Ctty = true, slices.Index(user.Streams[:], true)
	}
	if pid, err = syscall.ForkExec(self, []string{self, string(backend.RoleLead)}, attr); err != nil {
		return 0, leaderError(err)
	}
	return pid, nil
}

// A Leader is one that [ForkLeader] has started in another process.
type Leader struct {
	PID int
	// Channel stays the caller's. The leader stays until that is closed: on macOS its
	// end would take the terminal from whatever the command has left running.
	Channel *backend.Channel
	// Terminal is the master side of the command's, or -1.
	Terminal int
}

// Direct has the leader run a command. list returns the sandbox's processes, and no other is ever signalled.
func Direct(l Leader, command backend.Command, list func() proc.Table) (*Process, error) {
	p := &Process{kept: true, list: list, id: command.ID, child: l.PID, terminal: l.Terminal}
	err := p.instruct(l.Channel, led{Command: command, Lingers: true})
	if err != nil {
		p.killMembers() // the command may have been quick enough to kill its leader
	}
	return p, err
}

func (p *Process) isDirected() bool { return p.changes == nil }

// leaderPatience is how long a leader has to tell of the end of a command that has been killed.
const leaderPatience = time.Second

// deliverFromOutside believes neither the leader's word for the command's PID, nor the terminal's for its
// foreground, since both come from inside, and this process could signal any of the user's.
func (p *Process) deliverFromOutside(s backend.Signal, foreground int) {
	if s == backend.Kill {
		time.AfterFunc(leaderPatience, func() { p.leader.Close() })
	}
	all := p.list()
	if _, inside := all[p.pid]; !inside {
		return
	} else if len(all.Beneath(func(m proc.Process) bool { return m.Group == foreground })) == 0 {
		foreground = p.pid
	}
	s.Deliver(p.pid, foreground)
}
