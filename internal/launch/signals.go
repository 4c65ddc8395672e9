package launch

import (
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/selfpipe"
	"sbx/internal/terminal"
)

// toGroup are the signals that go to the command's whole process group, as a terminal would send them.
var toGroup = []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH}

// endsRun are those that ask for the run to end.
var endsRun = []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM}

// signals makes this process and the command look like one to whoever started it.
type signals struct {
	caught chan os.Signal
	// suspending is set from a SIGTSTP until the command has stopped.
	suspending atomic.Bool
	// end is called when a signal on ending asks for the run to end, even before the command has started.
	ending chan os.Signal
	end    func()
}

func newSignals(end func()) *signals {
	return &signals{caught: make(chan os.Signal, 4*len(selfpipe.Signals)), end: end, ending: make(chan os.Signal, 1)}
}

// catch is for good if the process is dedicated to the run.
func (s *signals) catch(dedicated bool) {
	if dedicated {
		if pipe, ok := selfpipe.Catch(); ok {
			go s.read(os.NewFile(uintptr(pipe), "signals"))
			return
		}
	}
	for _, sig := range selfpipe.Signals {
		// One that nohup or a shell has set to be ignored must stay so, for the command to inherit.
		if !signal.Ignored(sig) {
			signal.Notify(s.caught, sig)
			if slices.Contains(endsRun, sig) {
				signal.Notify(s.ending, sig)
			}
		}
	}
	signal.Notify(s.caught, syscall.SIGPIPE) // a closed stderr must not end sbx before it has tidied up
	go func() {
		if _, ok := <-s.ending; ok {
			s.end()
		}
	}()
}

func (s *signals) read(pipe *os.File) {
	for number := make([]byte, 1); ; {
		if _, err := pipe.Read(number); err != nil {
			return
		}
		sig := syscall.Signal(number[0])
		select {
		case s.caught <- sig:
		default: // as package signal does
		}
		if slices.Contains(endsRun, sig) {
			s.end()
		}
	}
}

func (s *signals) forward(to Job, tty *terminal.Terminal) {
	for sig := range s.caught {
		if sig == syscall.SIGWINCH && tty != nil {
			tty.Resize() // which signals the command
			continue
		}
		if sig == syscall.SIGTSTP {
			s.suspending.Store(true)
		}
		if number := sig.(syscall.Signal); number != syscall.SIGPIPE {
			_ = to.Signal(backend.Signal{Number: number, Group: slices.Contains(toGroup, number)}) // it may have ended
		}
	}
}

// stopped stops this process too, so that the shell takes the terminal back.
func (s *signals) stopped(sig syscall.Signal, command Job, tty *terminal.Terminal) {
	asked := s.suspending.Swap(false)
	switch {
	case tty != nil:
		// The key may have gone to the command alone, and a job stops whole or not at all.
		tty.Suspend(func() { terminal.StopSelf(!asked && sig == syscall.SIGTSTP) })
	case asked:
		terminal.StopSelf(false)
	default:
		return
	}
	_ = command.Signal(backend.Signal{Number: syscall.SIGCONT, Group: true}) // it may have been killed meanwhile
}

func (s *signals) release() {
	signal.Stop(s.caught)
	signal.Stop(s.ending)
	close(s.caught)
	close(s.ending)
}
