package seatbelt

import (
	"errors"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/sweep"
	"sbx/internal/terminal"
)

// One-shot and kept sandboxes have the same processes:
//
//	launcher --control-- supervisor -> sandbox-exec, which becomes the forker -> a leader -> a command
//
// Seatbelt lets a process signal only those that come from the same sandbox-exec, so one forker starts
// a leader for every command. Both are inside, where a command can kill or debug them, and are trusted
// with nothing. The supervisor is outside. It takes the launcher's [backend.Order]s, sends all signals,
// lists what runs, and ends all of it when the control channel closes. A command's arguments and
// environment go from there to its leader, so neither acts on a process that is not confined yet.
const (
	// complaintFD is where the supervisor and sandbox-exec say why the sandbox did not start.
	complaintFD = 2 + iota
	// channelFD leads from the supervisor to the launcher, and from the forker to the supervisor.
	channelFD
	// logFD is the supervisor's, for the output of log(1).
	logFD
)

func init() {
	backend.RoleSupervise.Serve(0, supervise)
	backend.RoleFork.Serve(0, forkLeaders)
}

// A job is the first message to the supervisor, which answers once the forker runs.
type job struct {
	Profile string
	// Tag, if set, has the refusals that carry it read from the system log.
	Tag string
	// Scratch is a directory to remove at the end.
	Scratch string
	// Kept is [backend.Spec.Kept], and Listens is set if the profile lets anything listen on a port.
	Kept, Listens bool
}

// A duty follows an Update query. It is the sweep for the supervisor to do if the launcher
// is killed, and comes with the journal that lists it. One with no journal ends the last, if nothing runs.
type duty struct{ Sweep sweep.Job }

// A forkOrder comes with the leader's channel and the command's three streams.
type forkOrder struct{ Terminal *terminal.Settings }

// A forkReport comes with the two descriptors of the terminal, if one was asked for. The first only says that the forker runs.
type forkReport struct {
	PID   int
	Error string
}

// outlast waits for a child that is inside the sandbox, and continues it whenever a command has stopped it.
func outlast(pid int) {
	for {
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil || status.Exited() || status.Signaled() {
			return
		}
		_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		syscall.Close(fd)
	}
}
