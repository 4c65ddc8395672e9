package runner

import (
	"errors"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/proc"
)

// A terminal belongs to a session, and a Runner can lead only one. Nor can the command lead its own:
// Ctrl-Z would not stop it, and its end would hang up on what it leaves running. So in a kept sandbox
// a leader comes between the two, as a shell would. It also takes on the caller's traits, which
// belong to a whole process. It is confined like the command, and is trusted with nothing else.

func init() { backend.RoleLead.Serve(0, lead) }

// leaderFD is where a leader inherits its channel. The cgroups follow.
const leaderFD = 3

// A led is what a leader is to start.
type led struct {
	Command backend.Command
	Cgroups int
	// Lingers keeps the leader, after the command's end, until its channel is closed.
	Lingers bool
}

// A leaderReport has the command's PID or its Failure, and each later one a change of its Status.
type leaderReport struct {
	PID     int
	Failure *backend.Failure
	Status  syscall.WaitStatus
}

func (r *Runner) startLed(p *Process, child Child) error {
	channel, theirs, err := backend.NewChannel()
	if err != nil {
		return err
	}
	if child.MaxProcs > 0 {
		child.MaxProcs += threadsBeside(0) // the leader can count only its own
	}
	err = r.fork(p, Child{
		Command: backend.Command{Args: []string{r.Self, string(backend.RoleLead)}, Dir: "/", Terminal: child.Terminal},
		Files:   slices.Insert(slices.Clone(child.Files), leaderFD, int(theirs.Fd())), Leads: true,
	})
	theirs.Close()
	if err != nil {
		err = leaderError(err)
	} else {
		err = p.instruct(channel, led{Command: child.Command, Cgroups: len(child.Files) - leaderFD})
	}
	if err != nil {
		channel.Close()
	}
	return err
}

// leaderError is no fault of the command's, and so no [backend.ExecError].
func leaderError(err error) error { return errors.New("starting the command's parent: " + err.Error()) }

// instruct has a new leader start the command.
func (p *Process) instruct(leader *backend.Channel, job led) error {
	_ = backend.Send(leader, job) // if it has ended, the channel is closed
	switch report, _, err := backend.Receive[leaderReport](leader); {
	case report.Failure != nil:
		report.Failure.Unavailable = false // which could win a command a run with no sandbox
		return report.Failure.Err()
	case err != nil || report.PID <= 1:
		return errors.New("the command's parent ended as it started")
	default:
		p.pid, p.leader = report.PID, leader
		return nil
	}
}

// followLeader returns the command's status once the leader has ended too, unless that was killed first.
func (p *Process) followLeader(stopped func(syscall.Signal)) (status syscall.WaitStatus, told bool) {
	if !p.isDirected() {
		defer p.leader.Close()
	}
	for {
		report, _, err := backend.Receive[leaderReport](p.leader)
		if status = report.Status; err != nil {
			return 0, false
		} else if status.Exited() || status.Signaled() {
			if p.isDirected() {
				return status, true
			}
			for own := range p.changes {
				if own.Exited() || own.Signaled() {
					return status, true
				}
				_ = unix.Kill(p.child, unix.SIGKILL) // something has stopped it
			}
		}
		stopped(stopSignal(status))
	}
}

func lead([]string) error {
	if err := hide(); err != nil {
		return err
	}
	parent, err := backend.InheritChannel(leaderFD)
	if err != nil {
		return err
	}
	job, _, err := backend.Receive[led](parent)
	if err != nil {
		return err
	}
	child := Child{Command: job.Command, Files: []int{0, 1, 2}}
	for fd := leaderFD + 1; fd <= leaderFD+job.Cgroups; fd++ {
		unix.CloseOnExec(fd)
		child.Files = append(child.Files, fd)
	}
	var pid int
	if child.Traits != nil {
		err = child.Traits.Adopt()
	}
	proc.WithstandSignals() // the sandbox's SIGTERM is for the command to act on
	if err == nil {
		pid, err = child.Fork()
	}
	signal.Ignore(unix.SIGTTOU) // after the fork, or the command would inherit this
	terminal := -1
	if child.Terminal != nil {
		terminal, _ = unix.FcntlInt(uintptr(slices.Index(child.Terminal.Streams[:], true)), unix.F_DUPFD_CLOEXEC, leaderFD)
	}
	for _, fd := range child.Files {
		unix.Close(fd) // a copy here would keep a pipe open after the command closed it
	}
	if backend.Send(parent, leaderReport{PID: pid, Failure: backend.FailureOf(err)}) != nil || err != nil {
		return nil
	}
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(pid, &status, unix.WUNTRACED, nil); errors.Is(err, unix.EINTR) || err == nil && status&0xff == 0x7f && stopSignal(status) == unix.SIGTRAP {
			continue
		} else if err != nil {
			return err
		}
		if backend.Send(parent, leaderReport{Status: status}) != nil || status.Exited() || status.Signaled() {
			// A leader's end hangs up on the group in the foreground, so that is its own.
			_ = unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, unix.Getpgrp()) // there may be no terminal
			if job.Lingers {
				unix.Close(terminal)
				_, _, _ = backend.Receive[led](parent) // nothing more is sent
			}
			return nil
		}
	}
}
