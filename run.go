package sbx

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"sbx/internal/egress"
	"sbx/internal/report"
	"sbx/internal/stdio"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A sandbox is a started command, on any platform.
type sandbox interface {
	Signal(sig syscall.Signal, group bool) error
	Wait(stopped func(syscall.Signal)) (syscall.WaitStatus, error)
	Close()
}

// A run is the state of one started Cmd.
type run struct {
	*Cmd
	policy  *profile.Policy
	streams *stdio.Streams
	// terminal is nil if no standard stream is on one.
	terminal *terminal.Terminal
	relaying bool
	gateway  *egress.Gateway
	sandbox  sandbox
	signals  *signals
	// tidy undoes what the back end did on the host.
	tidy   func() []profile.Notice
	limits Limits
	// done is closed when the command has ended, and the fields after it are set.
	done   chan struct{}
	status syscall.WaitStatus
	err    error
	// ended is set if the sandbox has said that nothing runs in it.
	ended, timedOut bool

	began     time.Time
	waited    bool
	stopTimer func() (timedOut bool)
	unwatch   func() bool

	calm sync.Once

	reporting sync.Mutex
	printer   *report.Printer
}

func (r *run) bounded() bool { return r.MaxMemory > 0 || r.MaxProcs > 0 }

func (r *run) start() (err error) {
	if runtime.GOOS != "linux" && (r.bounded() || len(r.Devices) > 0) {
		return errors.New("limits on memory and processes, and devices, need Linux")
	}
	if r.Dedicated {
		undo := useOneProcessor()
		defer func() {
			// TLS needs the processors, and a terminal's blocking reads would hold the only one.
			if r.policy.Inspects() || r.terminal != nil {
				undo()
			}
		}()
	}
	if r.Foreground {
		r.signals = catchSignals() // first, so that none ends sbx with placeholders made
	}
	for _, n := range r.policy.Notices {
		r.notify(n)
	}
	if r.Messages != nil && !r.Quiet {
		r.printer = report.NewPrinter(r.Messages, r.policy.IgnoreViolations, r.Args)
	}
	if r.streams, err = stdio.Open(r.Stdin, r.Stdout, r.Stderr); err != nil {
		return err
	}
	r.terminal = terminal.Find(r.streams.Files)
	ask := r.Ask
	if ask == nil && r.Foreground && r.terminal != nil {
		ask = r.askOnTerminal
	}
	r.gateway, err = egress.New(egress.Options{
		Policy: r.policy, Env: r.environ(), Ask: ask, Live: r.LiveNetwork, Observe: r.observe, Notify: r.notify,
	})
	if err != nil {
		return err
	}
	if r.Offline {
		r.gateway.GoOffline()
	}
	err = r.launch()
	if isUnavailable(err) && r.policy.Isolation.RunUnconfined && !r.Confined && !r.bounded() {
		r.notify(profile.Notice{Text: "warning: running with NO sandbox, because failIfUnavailable is false: " + err.Error()})
		r.terminal = nil
		err = r.launchUnconfined()
	}
	if err != nil {
		return err
	}
	r.streams.Started()
	if r.signals != nil {
		go r.signals.forward(r.sandbox, r.terminal)
	}
	if r.Timeout > 0 {
		r.startTimer()
	}
	if r.ctx != nil {
		r.unwatch = context.AfterFunc(r.ctx, func() { _ = r.sandbox.Signal(syscall.SIGKILL, false) }) // it may have ended
	}
	r.done = make(chan struct{})
	go r.attend()
	return nil
}

// relay connects the command's terminal to the user's.
func (r *run) relay(master, probe *os.File) error {
	if err := r.terminal.Start(master, probe); err != nil {
		return fmt.Errorf("opening the terminal: %w", err)
	}
	r.relaying = true
	return nil
}

// attend serves the sandbox until the command has ended. It does not wait for
// Wait to be called, since a refused call in there waits for its report.
func (r *run) attend() {
	defer close(r.done)
	r.status, r.err = r.sandbox.Wait(func(sig syscall.Signal) {
		if r.signals != nil {
			r.signals.stopped(sig, r.sandbox, r.terminal)
		}
	})
	r.ended = r.err == nil
	r.timedOut = r.stopTimer != nil && r.stopTimer()
}

func (r *run) wait() error {
	<-r.done
	status, err := r.status, r.err
	finishErr := r.finish()
	switch {
	case err != nil:
		return err
	case r.timedOut:
		err = fmt.Errorf("%w after %v", ErrTimedOut, r.Timeout)
	case status != 0:
		r.explainGit(status)
		err = &ExitError{Status: status, Interrupted: r.relaying && r.terminal.Interrupted()}
	default:
		return finishErr
	}
	if lost, ok := errors.AsType[*UndeliveredError](finishErr); ok {
		return errors.Join(err, lost)
	}
	return err
}

// finish takes down as much as start has built.
func (r *run) finish() (err error) {
	if r.unwatch != nil {
		r.unwatch()
	}
	if r.relaying {
		r.terminal.Close() // first, which ends its questions and lets Ctrl-C end the delivery
	}
	if r.ended {
		err = r.deliver()
	}
	if r.gateway != nil {
		r.gateway.Close()
	}
	if r.ended {
		// Everything in it has ended, so the kernel can take it down while the rest is tidied.
		defer r.sandbox.Close()
	} else if r.sandbox != nil {
		r.sandbox.Close()
	}
	if r.streams != nil {
		err = errors.Join(err, r.streams.Close())
	}
	if r.tidy != nil {
		for _, n := range r.tidy() {
			r.notify(n)
		}
	}
	if r.signals != nil && !r.Dedicated {
		r.signals.release()
	}
	return err
}

// deliver passes on what the command sent over the network. A loss is an error
// only where there are no Messages to say it in.
func (r *run) deliver() error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	// Whoever wants the run over gets that soon, but not at the cost of its last words.
	hurry := func() { time.AfterFunc(lastWords, func() { cancel(errors.New("the run was cut short")) }) }
	if r.ctx != nil {
		defer context.AfterFunc(r.ctx, hurry)()
	}
	if r.signals != nil {
		defer context.AfterFunc(r.signals.ending, hurry)()
	}
	if r.Timeout > 0 {
		late := time.AfterFunc(r.Timeout-time.Since(r.began), hurry)
		defer late.Stop()
	}
	if err := r.gateway.Drain(ctx); r.Messages == nil {
		return err
	}
	return nil
}

// lastWords is how long delivery goes on after a time-out, a signal or the end of the context.
const lastWords = 500 * time.Millisecond

func loopback(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
}
