package keep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/fspath"
	"sbx/internal/launch"
	"sbx/internal/proc"
	"sbx/internal/report"
	"sbx/internal/shortcut"
	"sbx/internal/terminal"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// A Client runs one command in a keeper's sandbox.
type Client struct {
	Name string
	// Owner, if not 0, is the process with which a new keeper is to end.
	Owner    int
	Settings profile.Options
	// Screen, if set, is called if the settings have a say about the command itself, and can refuse it.
	Screen func() error
	// Ahead, if set, is what [Client.DialAhead] has returned.
	Ahead Ahead
}

// An Ahead gives a connection to the keeper once, if there is one.
type Ahead chan *backend.Channel

// DialAhead connects while the caller goes on. A keeper takes that as its cue to bring the layers up to date.
func (c Client) DialAhead() Ahead {
	if shortcut.Taken != 0 {
		return nil
	}
	ahead := make(Ahead, 1)
	go func() {
		defer close(ahead)
		if _, at, err := c.locate(); err == nil { // or Start says why
			if conn, err := at.dial(); err == nil {
				ahead <- backend.ChannelOn(conn)
			}
		}
	}()
	return ahead
}

func (a Ahead) take() *backend.Channel {
	if a == nil {
		return nil
	}
	return <-a
}

// Close ends the connection, unless Start has taken it.
func (a Ahead) Close() {
	if keeper := a.take(); keeper != nil {
		keeper.Close()
	}
}

func (c Client) locate() (places profile.Places, at socket, err error) {
	if places, err = profile.Locate(c.Settings.Env, c.Settings.Dir, c.Settings.Workspace); err == nil {
		at, err = socketFor(places, c.Name)
	}
	return places, at, err
}

// IdleVariable says how long a kept sandbox lasts with nothing running, in place of defaultIdle.
const (
	IdleVariable = "SBX_KEEP_IDLE"
	defaultIdle  = 5 * time.Minute
)

// Start is a [launch.StartFunc]. It starts the keeper too, if need be.
func (c Client) Start(r launch.Request, streams [3]*os.File, a launch.Audience) (launch.Job, error) {
	if keeper := takenShortcut(); keeper != nil {
		j := &remoteJob{keeper: keeper, audience: a}
		v, err := j.begin(r.Timeout, c.Screen)
		if v != nil && err == nil {
			return j, nil
		} else if keeper.Close(); err != nil {
			return nil, err
		}
	}
	places, at, err := c.locate()
	if err != nil {
		return nil, err
	}
	call := call{
		Settings: c.Settings, AllSources: c.Settings.SettingSources == nil, Request: r,
		Messages: a.Messages != nil, Observe: a.Observe != nil, Ask: a.Ask != nil, AskWrite: a.AskWrite != nil, Screen: c.Screen != nil,
	}
	call.Settings.Dir, call.Settings.Workspace = places.Dir, places.Workspace
	call.offer(c)
	tell := func(text string) {
		if a.Messages != nil {
			report.Line(a.Messages, text, "")
		}
	}
	// A keeper that is ending takes no more commands, and leaves the name to the next.
	const attempts = 10
	for attempt := range attempts {
		time.Sleep(time.Duration(attempt) * time.Millisecond)
		keeper, err := c.connect(at, places, r.Command.Traits, tell)
		if err != nil {
			return nil, err
		}
		j := &remoteJob{keeper: keeper, audience: a}
		v, err := j.start(call, streams, c.Screen)
		if v != nil && !v.Replaced && err == nil {
			return j, nil
		} else if keeper.Close(); err != nil {
			return nil, err
		} else if v == nil {
			continue
		}
		if len(v.Status.Processes) > 0 {
			tell("starting the kept sandbox afresh, because sbx has been replaced; that has ended " + launch.Describe(v.Status.running()))
		} else {
			tell("starting the kept sandbox afresh, because sbx has been replaced")
		}
	}
	return nil, errors.New("the kept sandbox's keeper does not start, or will not serve this process")
}

func (c Client) connect(at socket, places profile.Places, traits *proc.Traits, tell func(string)) (*backend.Channel, error) {
	if keeper := c.Ahead.take(); keeper != nil {
		return keeper, nil
	}
	conn, err := at.dial()
	if err == nil {
		return backend.ChannelOn(conn), nil
	} else if !isVacant(err) {
		return nil, unreachable(err)
	}
	terms := charter{Name: c.Name, Workspace: places.Workspace, Socket: string(at), Traits: traits, Idle: defaultIdle}
	if value := c.Settings.Env.Get(IdleVariable); value != "" {
		if terms.Idle, err = time.ParseDuration(value); err != nil || terms.Idle <= 0 {
			return nil, fmt.Errorf("$%s is %q, and not a time such as 30s or 1h", IdleVariable, value)
		}
	}
	var alive bool
	if terms.Owner, _, alive = proc.Identify(c.Owner); c.Owner != 0 && !alive {
		return nil, fmt.Errorf("there is no process %d to keep the sandbox for", c.Owner)
	}
	conn, listener, killed, err := at.claim()
	if err != nil {
		return nil, unreachable(err)
	} else if listener == nil {
		return backend.ChannelOn(conn), nil
	}
	defer listener.Close()
	if killed {
		tell("starting the kept sandbox afresh: its keeper was killed, and all that ran in it")
	}
	if err := spawn(terms, listener); err != nil {
		conn.Close()
		os.Remove(string(at)) // nobody else does while it is listened on
		return nil, fmt.Errorf("starting the sandbox's keeper: %w", err)
	}
	return backend.ChannelOn(conn), nil
}

func unreachable(err error) error {
	return &profile.Error{Err: fmt.Errorf("cannot reach kept sandboxes: %w", err), Hint: "sbx keeps their sockets under $XDG_STATE_HOME, which no sandboxed command can see"}
}

// Inline returns settings in which a stream, such as a shell's <(...), has been read. A keeper could not open it, nor read it twice.
func Inline(settings profile.Options) (profile.Options, error) {
	if path := settings.Settings; fspath.Within(path, "/dev/fd") || fspath.Within(path, "/proc/self") || path == "/dev/stdin" {
		f, err := os.Open(path)
		if err != nil {
			return settings, err
		}
		defer f.Close()
		const enough = 8 << 20 // more than settings may have, which Load then says
		text, err := io.ReadAll(io.LimitReader(f, enough))
		if settings.Settings = string(text); err != nil || !strings.HasPrefix(strings.TrimSpace(settings.Settings), "{") {
			return settings, cmp.Or(err, fmt.Errorf("for a kept sandbox, the settings in %s must start with {", path))
		}
	}
	return settings, nil
}

// A remoteJob is a command in a keeper's sandbox.
type remoteJob struct {
	keeper   *backend.Channel
	audience launch.Audience
	withheld backend.Withheld
	terminal *terminal.PTY
	ended    atomic.Bool
	// withdraw ends the latest question, and asking waits for them all.
	withdraw context.CancelFunc
	asking   sync.WaitGroup
}

// stuckAfter is what a start may take beyond the command's time-out, which begins only when that runs.
const stuckAfter = time.Minute

var errKeeperEnded = errors.New("the kept sandbox's keeper has ended, and all that ran in it")

// start makes the call. With no verdict and no error, the keeper was ending. The command runs if there is no error, and the keeper stays.
func (j *remoteJob) start(call call, streams [3]*os.File, screen func() error) (*verdict, error) {
	path, _ := os.Executable()                                                                     // with none, it is no copy
	_ = sendJSON(j.keeper, greeting{Binary: proc.BinaryAt(selfPath()), Path: path, Verb: verbRun}) // if it has ended, there is no verdict
	if err := backend.Send(j.keeper, call, backend.Descriptors(streams[:])...); errors.Is(err, syscall.ETOOMANYREFS) {
		return nil, &profile.Error{Err: errors.New("cannot pass the streams to the kept sandbox: too many open files"), Hint: "raise the limit with `ulimit -n`"}
	}
	return j.begin(call.Request.Timeout, screen)
}

// begin is the rest of start, once the call has been made.
func (j *remoteJob) begin(timeout time.Duration, screen func() error) (*verdict, error) {
	if j.audience.Ready != nil {
		j.audience.Ready()
	}
	j.order(order{Ready: true})
	// A keeper that is stuck must not hold its clients past a signal or their time-out.
	ctx := cmp.Or(j.audience.Hurry, context.Background())
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout+stuckAfter, fmt.Errorf("%w before its sandbox's keeper answered", launch.ErrTimedOut))
		defer cancel()
	}
	// A moment later, since the command may be running already, and is then to get the signal itself.
	stuck, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, giveUp) })()
	carryOn := context.AfterFunc(stuck, func() { j.keeper.Close() })
	v, lost := receiveJSON[verdict](j.keeper)
	var err error
	if lost == nil && !v.Replaced {
		err = j.awaitStart(screen)
	}
	switch cut := !carryOn(); {
	case cut && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, context.Cause(ctx)
	case cut:
		return nil, errors.New("interrupted as the command was starting")
	case lost != nil:
		return nil, nil
	}
	return &v, err
}

func (j *remoteJob) awaitStart(screen func() error) error {
	for {
		switch r, fds, err := j.next(); {
		case err != nil:
			return err
		case r.Screen:
			if err := screen(); err != nil {
				return err
			}
			j.order(order{Screened: true})
		case r.Failed != nil:
			return r.Failed.Err()
		case r.Running != nil:
			j.withheld, j.terminal = *r.Running, terminal.ReceivePTY(fds)
			return nil
		}
	}
}

// next returns the next reply that is not for the audience.
func (j *remoteJob) next() (reply, []int, error) {
	for {
		switch r, fds, err := backend.Receive[reply](j.keeper); {
		case err != nil:
			return r, nil, errKeeperEnded
		case r.Text != "":
			_, _ = io.WriteString(j.audience.Messages, r.Text) // there is nowhere else to say it
			j.order(order{Seen: true})
		case r.Event != nil:
			j.audience.Observe(*r.Event)
		case r.Question != nil:
			j.ask(*r.Question)
		case r.WantsShown:
			var shown string
			if j.audience.Shown != nil {
				shown = j.audience.Shown()
			}
			j.order(order{Shown: &shown})
		case r.Withdrawn:
			j.withdraw()
		default:
			return r, fds, nil
		}
	}
}

func (j *remoteJob) ask(q question) {
	j.asking.Wait() // the last has been answered or withdrawn
	var ctx context.Context
	ctx, j.withdraw = context.WithCancel(context.Background())
	target, _ := hostport.Parse(q.Target, 0) // the keeper spelled it
	j.asking.Go(func() {
		var a egress.Answer
		if q.Write != nil {
			a = j.audience.AskWrite(ctx, *q.Write)
		} else {
			a = j.audience.Ask(ctx, egress.Question{Target: target, Request: q.Request, Why: q.Why, Longest: q.Longest})
		}
		j.order(order{Answer: &answer{q.Number, a}})
	})
}

// order may find that the keeper has ended, which the next reply then shows.
func (j *remoteJob) order(o order) { _ = backend.Send(j.keeper, o) }

func (j *remoteJob) Terminal() *terminal.PTY    { return j.terminal }
func (j *remoteJob) Withheld() backend.Withheld { return j.withheld }

func (j *remoteJob) Signal(s backend.Signal) error {
	if j.ended.Load() {
		return os.ErrProcessDone
	}
	return backend.Send(j.keeper, order{Signal: &s})
}

func (j *remoteJob) Wait(stopped func(syscall.Signal)) launch.Outcome {
	defer j.ended.Store(true)
	for {
		switch r, _, err := j.next(); {
		case err != nil:
			return launch.Outcome{Failure: backend.FailureOf(err)}
		case r.Ended != nil:
			return *r.Ended
		default:
			stopped(r.Stopped)
		}
	}
}

func (j *remoteJob) Finish(context.Context) error {
	if j.withdraw != nil {
		j.withdraw()
		j.asking.Wait()
	}
	if j.terminal != nil {
		j.terminal.Close()
	}
	j.keeper.Close()
	return nil
}
