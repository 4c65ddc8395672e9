// Package launch is a command's life on any back end. A [Run] is the side of whoever waits for it: its
// streams, terminal and signals. A [Job] is the side of its [Sandbox]: the policy, the proxy, the
// time-out and the messages. For a kept sandbox the two may be in different processes.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/egress"
	"sbx/internal/selfpipe"
	"sbx/internal/stdio"
	"sbx/internal/suspect"
	"sbx/internal/terminal"
	"sbx/netproxy"
)

// Options describe a run. sbx.Cmd documents those that it has too.
type Options struct {
	Request
	Audience
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Kept is set if the command may leave processes running.
	Kept bool
	// NoPrompts keeps a run in the Foreground from asking on the terminal.
	Foreground, Dedicated, NoPrompts bool
}

// A Run is one started command.
type Run struct {
	Job
	options Options
	// terminal is the user's, once it is being relayed.
	terminal atomic.Pointer[terminal.Terminal]
	cleanup  cleanup.Stack
	ended    chan Outcome
}

// Start starts the command, which is killed when ctx is done. If it fails, the command has not run.
func Start(ctx context.Context, start StartFunc, options Options) (*Run, error) {
	r := &Run{options: options, ended: make(chan Outcome, 1)}
	if err := r.start(ctx, start); err != nil {
		return nil, errors.Join(err, r.cleanup.Run())
	}
	return r, nil
}

func (r *Run) start(ctx context.Context, start StartFunc) error {
	o := r.options
	// hurry is done once the caller or a signal has asked for the run to end.
	hurry, hurryUp := context.WithCancel(ctx)
	r.cleanup.Do(hurryUp)
	o.Hurry = hurry
	var signals *signals
	if o.Foreground {
		signals = newSignals(hurryUp)
		if o.Kept { // a keeper can be at work meanwhile
			o.Ready = sync.OnceFunc(func() { signals.catch(o.Dedicated) })
		} else {
			signals.catch(o.Dedicated) // first, so that none ends sbx with placeholders made
		}
		if !o.Dedicated {
			r.cleanup.Do(signals.release)
		}
	}
	streams, err := stdio.Open(o.Stdin, o.Stdout, o.Stderr)
	if err != nil {
		return err
	}
	user := terminal.Find(streams.Files)
	if user != nil {
		o.Command.Terminal = &user.Settings
		shown := new(suspect.Tail)
		user.Listener = shown
		o.Shown = func() string {
			if relayed := r.terminal.Load(); relayed != nil {
				relayed.Print(func() {}) // which reads what is waiting
			}
			return shown.String()
		}
		if o.Ask == nil && o.Foreground && !o.NoPrompts {
			o.Ask = func(ctx context.Context, q egress.Question) egress.Answer { return ask(ctx, user, q) }
			o.AskWrite = func(ctx context.Context, q WriteQuestion) egress.Answer { return askWrite(ctx, user, q) }
		}
	}
	if o.Messages != nil {
		o.Messages = betweenOutput{r, o.Messages}
	}
	if r.Job, err = start(o.Request, streams.Files, o.Audience); err != nil {
		return errors.Join(err, streams.Close())
	}
	streams.Started()
	r.cleanup.Push(func() error { return r.Finish(hurry) })
	if o.Kept {
		r.cleanup.Push(streams.Leave)
	} else {
		r.cleanup.Push(streams.Close)
	}
	if pty := r.Terminal(); pty == nil {
		user = nil
	} else if err := user.Start(pty); err != nil {
		_ = r.Signal(backend.Kill) // it may have ended
		r.Job.Wait(func(syscall.Signal) {})
		return fmt.Errorf("opening the terminal: %w", err)
	} else {
		r.terminal.Store(user)
		r.cleanup.Do(user.Close) // first, which ends its questions and lets Ctrl-C end the delivery
	}
	unwatch := context.AfterFunc(ctx, func() { _ = r.Signal(backend.Kill) }) // it may have ended
	r.cleanup.Do(func() { unwatch() })
	stopped := func(syscall.Signal) {}
	if signals != nil {
		go signals.forward(r.Job, user)
		stopped = func(sig syscall.Signal) { signals.stopped(sig, r.Job, user) }
	}
	// Not left until Wait is called, since a refused call in the sandbox waits for its report.
	go func() { r.ended <- r.Job.Wait(stopped) }()
	return nil
}

// betweenOutput writes sbx's messages when the terminal is free.
type betweenOutput struct {
	run *Run
	to  io.Writer
}

func (b betweenOutput) Write(text []byte) (n int, err error) {
	write := func() { n, err = b.to.Write(text) }
	if user := b.run.terminal.Load(); user != nil {
		user.Print(write)
	} else {
		write()
	}
	return n, err
}

// Wait waits for the command and tidies up. Call it once.
func (r *Run) Wait() error {
	ended := <-r.ended
	cleanupErr := r.cleanup.Run()
	if r.options.Dedicated && ended.Status.Signaled() && ended.Status.Signal() == syscall.SIGINT {
		selfpipe.Release(syscall.SIGINT) // a shell may expect this process to die of it too
	}
	var err error
	switch user := r.terminal.Load(); {
	case ended.Failure != nil:
		return ended.Failure.Err()
	case ended.TimedOut:
		err = fmt.Errorf("%w after %v", ErrTimedOut, r.options.Timeout)
	case ended.Status != 0:
		err = &ExitError{Status: ended.Status, Interrupted: user != nil && user.Interrupted()}
	default:
		return cleanupErr
	}
	if lost, ok := errors.AsType[*netproxy.UndeliveredError](cleanupErr); ok {
		return errors.Join(err, lost)
	}
	return err
}

// An ExitError is the outcome of a command that ran and did not succeed.
type ExitError struct {
	Status syscall.WaitStatus
	// Interrupted is set if the user's interrupt key went to the command alone.
	Interrupted bool
}

func (e *ExitError) Error() string {
	if e.Status.Signaled() {
		return "signal: " + e.Status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", e.Status.ExitStatus())
}

// ErrTimedOut is the outcome of a command that ran past its Timeout.
var ErrTimedOut = errors.New("the command timed out")
