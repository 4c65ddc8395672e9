package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/layer"
	"sbx/internal/report"
	"sbx/internal/suspect"
	"sbx/internal/terminal"
	"sbx/profile"
)

// A Request is a command, and how it is to run. sbx.Cmd documents the fields.
type Request struct {
	// Command has the environment as it is outside. Its directory is the policy's.
	Command backend.Command
	Publish []uint16
	Devices []string
	Timeout time.Duration

	Quiet, Trace, LiveNetwork, Confined, Offline bool
}

// A StartFunc starts a command on the streams. If it fails, the command has not run.
type StartFunc func(Request, [3]*os.File, Audience) (Job, error)

// A Job is a started command.
type Job interface {
	// Terminal returns the terminal to relay, or nil.
	Terminal() *terminal.PTY
	// Signal fails once the command has ended.
	Signal(backend.Signal) error
	// Withheld returns what the host has withheld from the sandbox.
	Withheld() backend.Withheld
	// Wait calls stopped each time that a signal stops the command, until it has ended.
	Wait(stopped func(syscall.Signal)) Outcome
	// Finish tidies up, once the last output has been read. It gives up on delivery soon after hurry is done.
	Finish(hurry context.Context) error
}

// An Outcome is how a Job ended.
type Outcome struct {
	Status   syscall.WaitStatus
	TimedOut bool
	// Failure is set if the sandbox failed.
	Failure *backend.Failure
}

// A job is a Job in this process.
type job struct {
	backend.Process
	sandbox  *Sandbox
	id       backend.ID
	policy   *profile.Policy
	request  Request
	messages *messenger
	deadline *deadline
	// late is done once the time-out has passed.
	late   context.Context
	exit   backend.Exit
	output suspect.Output
	tap    tap
	heard  suspect.Tail
	// ended, if set, is told what a kept sandbox's command has left, and returns notices for it.
	ended   func(backend.Survey) []profile.Notice
	outcome Outcome
}

// newJob also tells the audience what the policy has to say.
func newJob(policy *profile.Policy, r Request, a Audience) *job {
	r.Command.Dir = policy.Places.Dir
	j := &job{policy: policy, request: r, messages: newMessenger(policy, r, a)}
	for _, n := range policy.News(r.Quiet || a.Messages == nil) {
		j.messages.notify(n)
	}
	return j
}

func (j *job) isKept() bool { return j.ended != nil }

// Once starts a command in a sandbox of its own.
func Once(b backend.Backend, policy *profile.Policy) StartFunc {
	return func(r Request, streams [3]*os.File, a Audience) (Job, error) {
		j := newJob(policy, r, a)
		var err error
		if j.sandbox, err = open(b, policy, r, &Router{sole: j.messages}); err == nil {
			if err = j.start(streams); err != nil {
				j.sandbox.tidy()
			}
		}
		if _, unavailable := errors.AsType[*backend.UnavailableError](err); unavailable && policy.Isolation.RunUnconfined && !r.Confined && !r.Command.Bounded() {
			j.messages.notify(profile.Notice{Text: "warning: running with NO sandbox, because failIfUnavailable is false: " + err.Error()})
			j.sandbox = nil
			j.Process, err = startUnconfined(j.request.Command, policy, streams)
		}
		if err != nil {
			return nil, err
		}
		j.startClock()
		return j, nil
	}
}

// Start runs a command in a kept sandbox, under a policy that [Sandbox.Update] has accepted.
// ended is told what the command has left running, and returns notices for its audience.
func (s *Sandbox) Start(policy *profile.Policy, r Request, streams [3]*os.File, a Audience, ended func(backend.Survey) []profile.Notice) (Job, error) {
	j := newJob(policy, r, a)
	j.sandbox, j.ended, j.id = s, ended, s.router.join(j.messages)
	j.request.Command.ID = j.id
	s.router.flush(j.messages)
	if err := j.start(streams); err != nil {
		s.router.leave(j.id)
		return nil, err
	}
	j.startClock()
	return j, nil
}

func (j *job) start(streams [3]*os.File) (err error) {
	if j.output = suspect.Follow(streams[2]); j.messages.printer != nil {
		j.tap = openTap(&streams, &j.heard)
		defer j.tap.started()
	}
	j.sandbox.network.gateway.AnswerFor(func() *profile.Policy { return layer.ForAnswers(j.policy, j.sandbox.Layout().Layers) })
	if j.Process, err = j.sandbox.start(j.policy, j.request.Command, streams); err != nil {
		j.output.Close()
	}
	return err
}

// inside returns the policy as it holds in the sandbox.
func (j *job) inside() *profile.Policy { return layer.Apply(j.policy, j.sandbox.Layout().Layers) }

func (j *job) startClock() {
	late, expire := context.WithCancel(context.Background())
	j.late, j.deadline = late, startDeadline(j.request.Timeout, j.Process, expire)
}

func (j *job) Withheld() backend.Withheld {
	if j.sandbox == nil {
		return backend.Withheld{}
	}
	return j.sandbox.Layout().Withheld
}

// SetNetwork replaces the rules for the connections that a job from [Once] makes from now on.
func SetNetwork(started Job, n *profile.Network) {
	if j := started.(*job); j.sandbox != nil {
		j.sandbox.network.gateway.SetNetwork(n)
	}
}

func (j *job) Wait(stopped func(syscall.Signal)) Outcome {
	var err error
	j.exit, err = j.Process.Wait(stopped)
	j.outcome = Outcome{Status: j.exit.Status, TimedOut: j.deadline.reached(), Failure: backend.FailureOf(err)}
	if j.tap.flush(j.exit.Status, j.late); !j.isKept() {
		return j.outcome
	}
	why := j.sandbox.endedFor.Load() // first, as ended may close a sandbox that has become empty
	notices := j.ended(j.exit.Left)
	if why != nil && (err != nil || j.exit.Status != 0) {
		j.messages.notify(profile.Notice{Text: "the command was ended: " + *why})
	} else {
		j.sandbox.router.flush(j.messages)
	}
	j.explain()
	for _, n := range notices {
		j.messages.notify(n)
	}
	j.sandbox.router.leave(j.id)
	if j.messages.Ask != nil || !j.sandbox.router.canAsk() {
		j.sandbox.network.gateway.Forget()
	}
	return j.outcome
}

func (j *job) Finish(hurry context.Context) (err error) {
	defer j.deadline.stop()
	if pty := j.Terminal(); pty != nil && j.isKept() {
		pty.Abandon()
	} else if pty != nil {
		defer pty.Close()
	}
	if j.isKept() {
		return nil
	}
	if j.sandbox != nil && j.outcome.Failure == nil {
		ctx, cancel := context.WithCancel(hurry)
		defer cancel()
		defer context.AfterFunc(j.late, cancel)()
		// Before the sandbox is closed, whose sockets hold what was sent. A loss is an error only where there are no Messages to say it in.
		if lost := j.sandbox.deliver(ctx); j.messages.Messages == nil {
			err = lost
		}
	}
	if j.sandbox != nil {
		j.sandbox.tidy()
	}
	left := slices.DeleteFunc(j.exit.Left.Processes, func(p backend.Running) bool { return report.IsToolHelper(p.Args) })
	if len(left) > 0 && !j.outcome.TimedOut {
		j.messages.notify(profile.Notice{
			Text: "killed what the command left running: " + Describe(left),
			Hint: "to let it live on for later commands, run them all with --keep NAME",
		})
	}
	j.explain()
	return err
}

// explain says how the sandbox may have made the command fail.
func (j *job) explain() {
	defer j.output.Close()
	if j.sandbox != nil && !j.request.Quiet {
		if notice, ok := suspect.MistakenLink(j.policy, j.sandbox.Layout().Layers, j.request.Command.Args); ok {
			j.messages.notify(notice)
		}
	}
	o := j.outcome
	interrupted := o.Status.Signaled() && slices.Contains([]syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE}, o.Status.Signal())
	if o.Failure != nil || o.Status == 0 && !o.TimedOut || interrupted || j.request.Quiet || j.sandbox == nil {
		return
	}
	command, withheld := j.request.Command, j.Withheld()
	if j.output.Heard = j.heard.String(); command.Terminal != nil && j.messages.Shown != nil {
		j.output.Heard = j.messages.Shown() + "\n" + j.output.Heard
	}
	failure := suspect.Failure{
		Policy: j.inside(), Args: command.Args, Env: command.Env, Output: j.output,
		PortsUnseen: withheld.NoRedirect != "", WritesUnseen: withheld.NoGate != "",
	}
	j.messages.failed(failure)
	if notice, ok := failure.UnaddedFile(); ok {
		j.messages.notify(notice)
	}
}

// Describe names the first few of some processes, in one short line.
func Describe(processes []backend.Running) string {
	const most, longest = 3, 60
	var names []string
	for _, p := range processes[:min(len(processes), most)] {
		name := strings.Join(p.Args, " ")
		if len(name) > longest {
			name = strings.ToValidUTF8(name[:longest], "") + "..."
		}
		names = append(names, "`"+cmp.Or(name, "?")+"`")
	}
	if len(processes) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(processes)-most)
	}
	return strings.Join(names, ", ")
}
