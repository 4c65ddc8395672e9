package runner

import (
	"errors"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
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
	_ = backend.Send(channel, led{child.Command, len(child.Files) - leaderFD}) // if it has not started, the channel is closed
	report, _, lost := backend.Receive[leaderReport](channel)
	switch {
	case err != nil:
		err = errors.New("starting the command's parent: " + err.Error()) // no fault of the command's
	case report.Failure != nil:
		err = report.Failure.Err()
	case lost != nil || report.PID <= 1:
		err = errors.New("the command's parent ended as it started")
	default:
		p.pid, p.leader = report.PID, channel
		return nil
	}
	channel.Close()
	return err
}

// followLeader returns the command's status once the leader has ended too, unless that was killed first.
func (p *Process) followLeader(stopped func(syscall.Signal)) (status syscall.WaitStatus, told bool) {
	defer p.leader.Close()
	for {
		report, _, err := backend.Receive[leaderReport](p.leader)
		if status = report.Status; err != nil {
			return 0, false
		} else if status.Exited() || status.Signaled() {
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
	if err == nil {
		pid, err = child.Fork()
	}
	// After the fork, or the command would inherit this. The sandbox's SIGTERM is for the command to act on.
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGTSTP, unix.SIGTTOU)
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
			return nil
		}
	}
}
