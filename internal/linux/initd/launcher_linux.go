package initd

import (
	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/netns"
	"sbx/internal/terminal"
)

// A launcher is the process outside, as init sees it.
type launcher struct {
	channel *backend.Channel
	// running is closed once it knows that the command runs.
	running chan struct{}
	// told has its answers to refusals, and is closed when it has gone.
	told chan struct{}
}

func newLauncher(channel *backend.Channel) *launcher {
	return &launcher{channel: channel, running: make(chan struct{}), told: make(chan struct{}, 1)}
}

// tell reports whether the launcher is still there. If not, [launcher.serve] ends the sandbox.
func (l *launcher) tell(report backend.Report, fds ...int) bool {
	return backend.Send(l.channel, report, fds...) == nil
}

// tellRunning hands over the command's terminal, if it has one.
func (l *launcher) tellRunning(pty *terminal.PTY) {
	defer close(l.running)
	if pty == nil {
		l.tell(backend.Report{Running: true})
		return
	}
	l.tell(backend.Report{Running: true}, int(pty.Master.Fd()), int(pty.Probe.Fd()))
	pty.Master.Close()
	pty.Probe.Close()
}

// tellRefusal waits until the user has been told, so that sbx's line does not
// land in the middle of the command's own complaint. It takes one at a time.
func (l *launcher) tellRefusal(refusal backend.Refusal) {
	<-l.running
	l.tell(backend.Report{Refused: &refusal})
	<-l.told
}

// serve carries out the launcher's orders until it has gone, and then ends the sandbox.
func (l *launcher) serve(p *process) {
	defer killAll()
	defer close(l.told)
	for {
		switch order, fds, err := backend.Receive[backend.Order](l.channel); {
		case err != nil:
			return
		case order.Signal != nil:
			order.Signal.Deliver(p.pid, p.streams.foreground(p.pid))
		case order.Told:
			l.told <- struct{}{}
		case order.Dial != 0 && len(fds) > 0: // none, if init is out of descriptors
			go dial(order.Dial, fds[0])
		}
	}
}

// dial answers with a socket that is connected to the port, or with nothing if no server is there.
func dial(port uint16, channelFD int) {
	answer, err := backend.InheritChannel(channelFD)
	if err != nil {
		return
	}
	defer answer.Close()
	if fd, ok := netns.Dial(port); ok {
		defer unix.Close(fd)
		_ = backend.Send(answer, true, fd) // the launcher may have lost interest
	}
}
