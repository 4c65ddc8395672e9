package seatbelt

import (
	"errors"
	"os"

	"sbx/internal/backend"
	"sbx/internal/proc"
	"sbx/internal/runner"
	"sbx/internal/terminal"
)

// forkLeaders is the forker's whole life. It does one thing at a time, since macOS cannot
// receive a descriptor and close it on exec in one step, and a leader could inherit another's.
func forkLeaders([]string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	supervisor, err := backend.InheritChannel(channelFD)
	if err != nil {
		return err
	}
	proc.WithstandSignals()
	for err = backend.Send(supervisor, forkReport{}); err == nil; {
		order, fds, lost := backend.Receive[forkOrder](supervisor)
		if lost != nil {
			break
		}
		switch pid, pty, failure := forkLeader(self, order, fds); {
		case failure != nil:
			err = backend.Send(supervisor, forkReport{Error: failure.Error()})
		case pty != nil:
			err = backend.Send(supervisor, forkReport{PID: pid}, int(pty.Master.Fd()), int(pty.Probe.Fd()))
			pty.Close()
		default:
			err = backend.Send(supervisor, forkReport{PID: pid})
		}
	}
	return nil
}

// forkLeader closes the descriptors. It opens the terminal itself, since the profile
// was fixed before that existed, and allows only those that were made inside.
func forkLeader(self string, order forkOrder, fds []int) (pid int, pty *terminal.PTY, err error) {
	defer closeAll(fds)
	if len(fds) != 4 {
		return 0, nil, errors.New("the sandbox has too many open files")
	}
	streams := [3]int(fds[1:])
	if user := order.Terminal; user != nil {
		if pty, err = terminal.OpenPTY(*user); err != nil {
			return 0, nil, err
		}
		for i, onTerminal := range user.Streams {
			if onTerminal {
				streams[i] = int(pty.Side.Fd())
			}
		}
	}
	if pid, err = runner.ForkLeader(self, streams, fds[0], order.Terminal); err == nil {
		go outlast(pid)
	} else if pty != nil {
		pty.Close()
	}
	return pid, pty, err
}
