// Package launch is a run's life on any back end: its streams and terminal, the
// proxy, signals, the time-out, and taking it all down again.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/internal/report"
	"sbx/internal/stdio"
	"sbx/internal/terminal"
	"sbx/netproxy"
	"sbx/profile"
)

// Options describe a run. sbx.Cmd documents those that it has too.
type Options struct {
	Policy *profile.Policy
	// Command has the environment as it is outside.
	Command        backend.Command
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Publish        []uint16
	Devices        []string
	Timeout        time.Duration

	Messages io.Writer
	Observe  func(report.Event)
	Ask      egress.AskFunc

	Quiet, Trace, LiveNetwork, Confined, Offline, Foreground, Dedicated bool
}

// A Run is one started command, in a sandbox of its own.
type Run struct {
	options  Options
	messages *messenger
	gateway  *egress.Gateway
	process  backend.Process
	withheld backend.Withheld
	deadline *deadline
	// hurry is done once the caller, a signal or the time-out has asked for the run to end.
	hurry   context.Context
	cleanup cleanup.Stack
	// ended gets the outcome of the process.
	ended chan outcome
}

type outcome struct {
	status   syscall.WaitStatus
	timedOut bool
	err      error
}

// Start builds the sandbox and starts the command, which is killed when ctx is done. If it fails, the command has not run.
func Start(ctx context.Context, b backend.Backend, options Options) (*Run, error) {
	r := &Run{options: options, messages: newMessenger(options), ended: make(chan outcome, 1)}
	if err := r.start(ctx, b); err != nil {
		return nil, errors.Join(err, r.cleanup.Run())
	}
	return r, nil
}

func (r *Run) start(ctx context.Context, b backend.Backend) error {
	o := &r.options
	if !b.Features().Limits && (o.Command.Bounded() || len(o.Devices) > 0) {
		return errors.New("limits on memory and processes, and devices, need Linux")
	}
	var hurry context.CancelFunc
	r.hurry, hurry = context.WithCancel(ctx)
	r.cleanup.Do(hurry)
	var signals *signals
	if o.Foreground {
		signals = catchSignals(hurry) // first, so that none ends sbx with placeholders made
		if !o.Dedicated {
			r.cleanup.Do(signals.release)
		}
	}
	for _, n := range o.Policy.Notices {
		r.messages.notify(n)
	}
	streams, err := stdio.Open(o.Stdin, o.Stdout, o.Stderr)
	if err != nil {
		return err
	}
	closeStreams := sync.OnceValue(streams.Close)
	r.cleanup.Push(closeStreams)
	user := terminal.Find(streams.Files)
	if err := r.openGateway(user); err != nil {
		return err
	}
	err = r.startConfined(b, streams, user)
	if _, unavailable := errors.AsType[*backend.UnavailableError](err); unavailable && o.Policy.Isolation.RunUnconfined && !o.Confined && !o.Command.Bounded() {
		r.messages.notify(profile.Notice{Text: "warning: running with NO sandbox, because failIfUnavailable is false: " + err.Error()})
		r.process, err = startUnconfined(o.Command, o.Policy, streams.Files)
	}
	if err != nil {
		return err
	}
	streams.Started()
	if pty := r.process.Terminal(); pty == nil {
		user = nil
	} else if err := user.Start(pty); err != nil {
		return fmt.Errorf("opening the terminal: %w", err)
	}
	r.messages.terminal.Store(user)
	r.deadline = startDeadline(o.Timeout, r.process, hurry)
	r.cleanup.Do(r.deadline.stop)
	unwatch := context.AfterFunc(ctx, func() { _ = r.process.Signal(syscall.SIGKILL, false) }) // it may have ended
	r.cleanup.Do(func() { unwatch() })
	r.attend(signals, user, closeStreams)
	return nil
}

// startConfined opens the sandbox, serves its network, and starts the command in it.
func (r *Run) startConfined(b backend.Backend, streams *stdio.Streams, user *terminal.Terminal) error {
	o, command := r.options, r.options.Command
	masks, err := newMasks(o.Policy, command.Env, r.gateway, r.messages.notify)
	if err != nil {
		return err
	}
	network, err := newNetwork(o, r.gateway, b.Features(), &r.cleanup)
	if err != nil {
		return err
	}
	sandbox, err := b.Open(backend.Spec{
		Policy: o.Policy, Env: command.Env, Network: network.Network, Files: masks.files, Copies: masks.copies,
		Devices: o.Devices, Trace: o.Trace, Observe: r.messages.observer(), Notify: r.messages.notify,
	})
	if err != nil {
		return err
	}
	r.cleanup.Do(sandbox.Close)
	layout := sandbox.Layout()
	r.withheld = layout.Withheld
	proxies := network.proxies(layout)
	env := environ.For(o.Policy, command.Env, proxies)
	// The redirect leads to sbx's proxy, not to one of the user's own.
	if layout.NoRedirect != "" || o.Policy.Network.HTTPProxyPort != 0 {
		env = environ.WithoutRedirect(env, proxies)
	}
	command.Args, command.Env = masks.args(command.Args), masks.env(env, layout.Files)
	if user != nil {
		command.Terminal = &user.Settings
	}
	if r.process, err = sandbox.Start(command, streams.Files); err == nil {
		network.serve(sandbox)
	}
	return err
}

// attend serves the process in the background until it has ended. It does not
// wait for Wait to be called, since a refused call in there waits for its report.
func (r *Run) attend(signals *signals, user *terminal.Terminal, closeStreams func() error) {
	stopped := func(syscall.Signal) {}
	if signals != nil {
		go signals.forward(r.process, user)
		stopped = func(sig syscall.Signal) { signals.stopped(sig, r.process, user) }
	}
	go func() {
		status, err := r.process.Wait(stopped)
		timedOut := r.deadline.reached()
		if err == nil {
			// Before the sandbox is closed: its sockets hold what was sent, and its last notices belong after the output.
			r.cleanup.Do(func() { _ = closeStreams() }) // the error is given further down
			r.cleanup.Push(r.deliver)
		}
		if user != nil {
			r.cleanup.Do(user.Close) // first, which ends its questions and lets Ctrl-C end the delivery
		}
		r.ended <- outcome{status, timedOut, err}
	}()
}

// Wait waits for the command and tidies up. Call it once.
func (r *Run) Wait() error {
	ended := <-r.ended
	cleanupErr := r.cleanup.Run()
	var err error
	switch user := r.messages.terminal.Load(); {
	case ended.err != nil:
		return ended.err
	case ended.timedOut:
		err = fmt.Errorf("%w after %v", ErrTimedOut, r.options.Timeout)
	case ended.status != 0:
		if notice, ok := explainGit(r.options.Policy, r.options.Command.Args, ended.status); ok && !r.options.Quiet {
			r.messages.notify(notice)
		}
		err = &ExitError{Status: ended.status, Interrupted: user != nil && user.Interrupted()}
	default:
		return cleanupErr
	}
	if lost, ok := errors.AsType[*netproxy.UndeliveredError](cleanupErr); ok {
		return errors.Join(err, lost)
	}
	return err
}

// Signal sends sig to the command.
func (r *Run) Signal(sig syscall.Signal) error { return r.process.Signal(sig, false) }

// SetNetwork replaces the rules for the connections that the command makes from now on.
func (r *Run) SetNetwork(n *profile.Network) { r.gateway.SetNetwork(n) }

// Withheld returns what the host has withheld from the sandbox.
func (r *Run) Withheld() backend.Withheld { return r.withheld }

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
