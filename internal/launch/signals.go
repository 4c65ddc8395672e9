package launch

import (
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/terminal"
)

// forwarded says which signals are passed on, and whether to the command's
// whole process group, as a terminal would send them.
var forwarded = []struct {
	sig   syscall.Signal
	group bool
}{
	{syscall.SIGINT, true}, {syscall.SIGQUIT, true}, {syscall.SIGHUP, true}, {syscall.SIGTSTP, true}, {syscall.SIGCONT, true}, {syscall.SIGWINCH, true},
	{syscall.SIGTERM, false}, {syscall.SIGUSR1, false}, {syscall.SIGUSR2, false}, {syscall.SIGALRM, false},
}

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
	return &signals{caught: make(chan os.Signal, 4*len(forwarded)), end: end, ending: make(chan os.Signal, 1)}
}

func (s *signals) catch() {
	for _, f := range forwarded {
		// One that nohup or a shell has set to be ignored must stay so, for the command to inherit.
		if !signal.Ignored(f.sig) {
			signal.Notify(s.caught, f.sig)
			if slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM}, f.sig) {
				signal.Notify(s.ending, f.sig)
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

func (s *signals) forward(to Job, tty *terminal.Terminal) {
	for sig := range s.caught {
		if sig == syscall.SIGWINCH && tty != nil {
			tty.Resize() // which signals the command
			continue
		}
		if sig == syscall.SIGTSTP {
			s.suspending.Store(true)
		}
		for _, f := range forwarded {
			if f.sig == sig {
				_ = to.Signal(backend.Signal{Number: f.sig, Group: f.group}) // it may have ended
			}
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
