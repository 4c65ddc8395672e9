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
	told chan struct{}
	// mayChange has its answers to announcements, and is closed then too.
	mayChange chan bool
	// telling is held while a refusal waits for its answer, which may be a person's, and announcing while an announcement does.
	telling, announcing sync.Mutex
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

// announce tells of a first change, and reports whether the launcher is ready for it: see [backend.Spec.Changing].
func (l *launcher) announce() bool {
	l.announcing.Lock()
	defer l.announcing.Unlock()
	l.tell(backend.Report{Changing: true})
	return <-l.mayChange
}

// serve carries out the launcher's orders until it leaves or is killed, and then ends all that runs.
func (s *sandbox) serve() {
	close(s.launcher.listening)
	for leaving := false; !leaving; {
		switch order, fds, err := backend.Receive[backend.Order](s.launcher.channel); {
		case err != nil || order.Leave:
			leaving = true
		case order.Told:
			s.launcher.told <- struct{}{}
		case order.MayChange != nil:
			s.launcher.mayChange <- *order.MayChange
		case order.Start != nil && len(fds) >= 4:
			if s.gate != nil {
				s.gate.Begin(s.launcher.announce)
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
	close(s.launcher.mayChange)
	s.ending.Store(true)
	s.killAll()
	s.commands.Wait()
	if s.Kept {
		s.finish(s.launcher.channel)
		s.sweepAlone(backend.Send(s.launcher.channel, backend.Report{}))
	}
}
