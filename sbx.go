// Package sbx runs a command in an OS sandbox, under the settings that
// [profile.Load] finds. A [Cmd] is used like an [os/exec.Cmd].
//
// On Linux the calling program is started again as the sandbox's init. This
// package sees to that while it is initialised, before main runs.
package sbx

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/keep"
	"sbx/internal/launch"
	"sbx/internal/proc"
	"sbx/internal/report"
	"sbx/internal/searcher"
	"sbx/netproxy"
	"sbx/profile"
)

// An Event is one decision about the running command.
type Event = report.Event

// An UndeliveredError names a destination that did not get all that the command sent.
type UndeliveredError = netproxy.UndeliveredError

// A Question is about a connection, or a request, that the policy leaves to a person.
type Question = egress.Question

// An AskFunc asks a person. It gets one question at a time, and must return when its context is done.
type AskFunc = egress.AskFunc

// An Answer is what an [AskFunc] returns.
type Answer = egress.Answer

// The answers.
const (
	No         = egress.No         // refuse it for the rest of the run
	Once       = egress.Once       // allow the connections that are waiting
	ForRun     = egress.ForRun     // allow it for the rest of the run
	Always     = egress.Always     // and save it in the user's settings, for this workspace
	Unanswered = egress.Unanswered // refuse for now, and ask again next time
)

// A Cmd is a command to run in a sandbox. It can be run once.
type Cmd struct {
	// Args holds the command's name, looked up in the sandbox, and its arguments.
	Args []string
	// Dir is the working directory. "" is the current one.
	Dir string
	// Env is the environment before sbx's changes. nil is the process's.
	Env []string
	// nil is the null device.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Settings add to the settings files. Their Dir and Env default to the Cmd's.
	Settings profile.Options
	// Sandbox, if set, is the open one to run in. Its settings stand in for Settings.
	Sandbox *Sandbox
	// Keep, if set, names a kept sandbox of the workspace to run in, which is started if need be. Another
	// process holds it, so it outlives this one. Owner, if not 0, is a process that it must not outlive.
	Keep  string
	Owner int
	// Screen, if set, is given the policy just before the start, and can refuse the command. With Keep
	// it is called only if the settings may deny or exclude the command, or want a checkpoint before each.
	Screen func(*profile.Policy) error
	// Publish lists ports of the sandbox's loopback to offer on the host's.
	Publish []uint16

	// Devices are entries of /dev to pass in, such as a GPU's.
	Devices []string
	// Timeout, if not 0, is when the command gets SIGTERM. Two seconds later it is killed.
	Timeout time.Duration
	// MaxMemory, in bytes, and MaxProcs, which counts threads too, bound the
	// command and all that it starts. If the host cannot enforce one, Start fails.
	MaxMemory int64
	MaxProcs  int

	// Messages, if set, gets sbx's notices and a line for each refusal.
	Messages io.Writer
	// Quiet leaves the refusals out of Messages.
	Quiet bool
	// Trace reports refused reads too, at some cost to every open.
	Trace bool
	// Observe, if set, is told of every decision, one at a time.
	Observe func(Event)
	// Ask, if set, decides about unlisted hosts. They are refused otherwise.
	Ask AskFunc
	// LiveNetwork says that [Cmd.SetNetwork] may be called.
	LiveNetwork bool
	// Confined refuses to run with no sandbox, even if the settings would.
	Confined bool
	// Offline makes the proxy decide as usual, but look nothing up and dial nothing.
	Offline bool
	// Foreground makes this process stand in for the command, as a shell sees
	// it: signals are passed on, it stops when the command does, and if Ask is
	// nil, questions are put on the terminal.
	Foreground bool
	// Dedicated says that this process exits after Wait, so Foreground is not
	// undone, and a late signal cannot take the command's status from it.
	// With Keep, the settings and files may be those of the moment when the process began.
	Dedicated bool

	ctx     context.Context
	policy  *profile.Policy
	backend backend.Backend
	keeper  keep.Ahead
	run     *launch.Run
	waited  bool
}

// Command returns the Cmd that runs name with the given arguments.
func Command(name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...)}
}

// CommandContext is [Command], but the sandbox is killed when ctx is done.
func CommandContext(ctx context.Context, name string, args ...string) *Cmd {
	c := Command(name, args...)
	c.ctx = ctx
	return c
}

// Policy returns the policy that the command runs under. The first call, which
// Start makes if nobody has, reads the settings and looks at the file system.
func (c *Cmd) Policy() (*profile.Policy, error) {
	if c.policy != nil {
		return c.policy, nil
	}
	err := c.inlineSettings()
	if err == nil && c.isKept() { // a keeper has watches of its own, and a searcher would take as many again
		c.policy, err = profile.Load(c.settings())
	} else if err == nil {
		c.policy, err = profile.LoadWith(c.settings(), searcher.Walk)
	}
	return c.policy, err
}

// inlineSettings takes in settings that a keeper could not read for itself.
func (c *Cmd) inlineSettings() (err error) {
	if c.Keep != "" {
		c.Settings, err = keep.Inline(c.Settings)
	}
	return err
}

func (c *Cmd) settings() profile.Options {
	settings := c.Settings
	if c.Sandbox != nil {
		settings = c.Sandbox.settings
		settings.Dir, settings.Env = cmp.Or(c.Dir, settings.Dir), c.environ()
	}
	if settings.Dir == "" {
		settings.Dir = c.Dir
	}
	if settings.Env == nil {
		settings.Env = c.environ()
	}
	return settings
}

func (c *Cmd) environ() profile.Environ {
	if c.Env == nil && c.Sandbox != nil {
		return c.Sandbox.settings.Env
	} else if c.Env == nil {
		return os.Environ()
	}
	return c.Env
}

// Prepare lets the sandbox be built while the caller does other things, such as
// look at the Policy. Call cancel unless Start is called. Start prepares by itself.
// With Keep and Dedicated it calls on the keeper, so Keep and the workspace must not change afterwards.
func (c *Cmd) Prepare() (cancel func()) {
	if c.Keep != "" && c.Dedicated && c.keeper == nil {
		c.keeper = keep.Client{Name: c.Keep, Settings: c.settings()}.DialAhead()
	}
	return c.prepare()
}

func (c *Cmd) prepare() (cancel func()) {
	if c.isKept() {
		return c.keeper.Close
	} else if c.backend == nil {
		c.backend = prepareBackend(c.environ(), profile.Backend(c.Settings.Backend))
	}
	return c.backend.Close
}

// Start builds the sandbox and starts the command in it. If it fails, the command has not run.
func (c *Cmd) Start() error {
	switch {
	case c.run != nil:
		return errors.New("sbx: already started")
	case len(c.Args) == 0:
		return errors.New("sbx: no command")
	case c.ctx != nil && c.ctx.Err() != nil:
		return c.ctx.Err()
	case c.isKept() && c.LiveNetwork:
		return errors.New("a kept sandbox takes its network rules from the settings alone")
	}
	defer c.prepare()()
	start, err := c.startFunc()
	if err != nil {
		return err
	}
	o := launch.Options{
		Request: launch.Request{
			Command: backend.Command{Args: c.Args, Env: c.environ(), MaxMemory: c.MaxMemory, MaxProcs: c.MaxProcs},
			Publish: c.Publish, Devices: c.Devices, Timeout: c.Timeout,
			Quiet: c.Quiet, Trace: c.Trace, LiveNetwork: c.LiveNetwork, Confined: c.Confined, Offline: c.Offline,
		},
		Audience: launch.Audience{Messages: c.Messages, Observe: c.Observe, Ask: c.Ask},
		Stdin:    c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Kept: c.isKept(), Foreground: c.Foreground, Dedicated: c.Dedicated,
		// The model can type into an agent's terminal, and a question there would hang if it did not.
		NoPrompts: c.Settings.ForAgent || c.policy != nil && c.policy.Network.NoPrompts != nil,
	}
	if c.Keep != "" && c.Dedicated {
		umask, traits := proc.Own()
		o.Command.Umask, o.Command.Traits = &umask, &traits
	}
	c.run, err = launch.Start(cmp.Or(c.ctx, context.Background()), start, o)
	return startError(err)
}

func (c *Cmd) isKept() bool { return c.Keep != "" || c.Sandbox != nil }

// screen loads the policy, and lets Screen refuse the command.
func (c *Cmd) screen() error {
	policy, err := c.Policy()
	if err != nil || c.Screen == nil {
		return err
	}
	return c.Screen(policy)
}

// startFunc returns what starts the command in its kind of sandbox.
func (c *Cmd) startFunc() (start launch.StartFunc, err error) {
	// A keeper loads the policy far sooner than this process could, and asks for the screening if there is need.
	screenNow := !c.isKept() || c.Screen != nil && (c.policy != nil || c.Sandbox != nil)
	if err = c.inlineSettings(); err == nil && screenNow {
		err = c.screen()
	}
	switch {
	case err != nil:
		return nil, err
	case !c.isKept():
		return launch.Expiring(c.backend, c.policy), nil
	case c.Sandbox != nil:
		return c.Sandbox.group.StartFunc(c.settings()), nil
	}
	client := keep.Client{Name: c.Keep, Owner: c.Owner, Settings: c.settings(), Ahead: c.keeper}
	if c.Screen != nil && !screenNow {
		client.Screen = sync.OnceValue(c.screen)
	}
	return c.orUnconfined(client), nil
}

// orUnconfined honours failIfUnavailable: false, under which there is no sandbox to keep.
func (c *Cmd) orUnconfined(client keep.Client) launch.StartFunc {
	return func(r launch.Request, streams [3]*os.File, a launch.Audience) (launch.Job, error) {
		job, err := client.Start(r, streams, a)
		if _, unavailable := errors.AsType[*backend.UnavailableError](err); !unavailable {
			return job, err
		} else if policy, _ := c.Policy(); policy == nil || !policy.Isolation.RunUnconfined {
			return nil, err
		}
		if client.Screen != nil { // a keeper asks for that only once it has a sandbox
			if err := client.Screen(); err != nil {
				return nil, err
			}
		}
		b := newBackend(c.environ())
		defer b.Close()
		return launch.Expiring(b, c.policy)(r, streams, a)
	}
}

// Wait waits until the command has ended. Unless its sandbox is kept, it then kills what
// is left, delivers what was sent over the network, and tidies up. If the command failed the error is an
// [*ExitError]. If delivery is given up, Messages is told, or with none the error
// holds an [*UndeliveredError].
func (c *Cmd) Wait() error {
	if c.run == nil || c.waited {
		return errors.New("sbx: not running")
	}
	c.waited = true
	return c.run.Wait()
}

// Run is Start and then Wait.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command and returns its standard output.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("sbx: Stdout already set")
	}
	var out bytes.Buffer
	c.Stdout = &out
	err := c.Run()
	return out.Bytes(), err
}

// CombinedOutput runs the command and returns its standard output and error together.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("sbx: Stdout or Stderr already set")
	}
	var out bytes.Buffer
	c.Stdout, c.Stderr = &out, &out
	err := c.Run()
	return out.Bytes(), err
}

// Signal sends sig to the started command.
func (c *Cmd) Signal(sig syscall.Signal) error {
	if c.run == nil {
		return errors.New("sbx: not started")
	}
	return c.run.Signal(backend.Signal{Number: sig})
}

// SetNetwork replaces the allow and deny lists of a started command, for the connections that it makes from now on.
func (c *Cmd) SetNetwork(n *profile.Network) error {
	if c.run == nil || !c.LiveNetwork {
		return errors.New("sbx: not started with LiveNetwork")
	}
	launch.SetNetwork(c.run.Job, n)
	return nil
}

// Limits are what a host withheld from a run. The boundary holds regardless.
type Limits struct {
	// NoRedirect says why clients that ignore the proxy variables cannot reach the network, or is "".
	NoRedirect string
	// NoGate says why absent protected names are held by placeholders, or is "".
	NoGate string
	// NoSockets is set if the command cannot use any Unix socket that has a path.
	NoSockets bool
}

// Limits returns those of a started command. Before Start it returns none.
func (c *Cmd) Limits() Limits {
	if c.run == nil {
		return Limits{}
	}
	return Limits(c.run.Withheld())
}
