package initd

import (
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
)

// A launcher is the process outside, as init sees it.
type launcher struct {
	channel *backend.Channel
	// listening is closed once it has heard that the sandbox is ready. Until then it would take a Report for a Progress.
	listening chan struct{}
	// told has its answers to refusals, and is closed when it has gone.
	told chan backend.Order
	// telling is held while a refusal waits for its answer.
	telling sync.Mutex
}

// tell may find that the launcher has gone. Then [sandbox.serve] ends the sandbox.
func (l *launcher) tell(report backend.Report) {
	<-l.listening
	_ = backend.Send(l.channel, report)
}

// tellRefusal waits until the user has been told, so that sbx's line does not
// land in the middle of the command's own complaint.
func (l *launcher) tellRefusal(refusal backend.Refusal) {
	l.telling.Lock()
	defer l.telling.Unlock()
	l.tell(backend.Report{Refused: &refusal})
	<-l.told
}

// search has the launcher finish the search for what is protected, and reports whether all of that is in force.
func (l *launcher) search() bool {
	l.telling.Lock()
	defer l.telling.Unlock()
	l.tell(backend.Report{Search: true})
	return (<-l.told).Searched
}

// serve carries out the launcher's orders until it leaves or is killed, and then ends all that runs.
func (s *sandbox) serve() {
	close(s.launcher.listening)
	for leaving := false; !leaving; {
		switch order, fds, err := backend.Receive[backend.Order](s.launcher.channel); {
		case err != nil || order.Leave:
			leaving = true
		case order.Told:
			s.launcher.told <- order
		case order.Start != nil && len(fds) >= 4:
			if s.gate != nil {
				s.gate.Begin(s.launcher.search)
			}
			s.commands.Go(func() { s.runCommand(*order.Start, fds[0], fds[1:4], fds[4:]) })
		case order.Query != nil && len(fds) == 1:
			go s.answer(*order.Query, fds[0])
		case order.Sweep:
			go s.sweep(s.launcher.channel, s.isAbandoned)
		case order.Terminate:
			s.signalAll(unix.SIGTERM, unix.SIGCONT)
		default: // init is out of descriptors, and the launcher finds the order's channel closed
			closeAll(fds)
		}
	}
	close(s.launcher.told)
	s.ending.Store(true)
	s.killAll()
	s.commands.Wait()
	if s.Kept {
		s.finish(s.launcher.channel)
		s.sweepAlone(backend.Send(s.launcher.channel, backend.Report{}))
	}
}
