package keep

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/launch"
	"sbx/internal/permit"
	"sbx/internal/report"
	"sbx/profile"
)

// A caller is a client that runs a command, as its keeper sees it.
type caller struct {
	*backend.Channel
	// These have its orders.
	ready, screened, seen chan struct{}
	answers               chan answer
	signals               chan backend.Signal
	// gone is closed when it has.
	gone chan struct{}
	// asking is held while a question is out, and asked counts them.
	asking sync.Mutex
	asked  int
}

// run serves one command, from the call to its end. sameFile says that the client runs the keeper's own program file.
func (k *keeper) run(client *backend.Channel, sameFile bool) {
	call, fds, err := backend.Receive[call](client)
	var streams [3]*os.File
	for i, fd := range fds[:min(len(fds), len(streams))] {
		streams[i] = os.NewFile(uintptr(fd), "stream")
	}
	c := &caller{
		Channel: client, ready: make(chan struct{}, 1), screened: make(chan struct{}, 1), seen: make(chan struct{}, 1),
		answers: make(chan answer, 2), signals: make(chan backend.Signal, 16), gone: make(chan struct{}),
	}
	var job launch.Job
	if err == nil && len(fds) != len(streams) {
		err = errors.New("the sandbox's keeper has too many open files")
	} else if err == nil {
		go c.listen()
		call.Fresh = call.Fresh && sameFile
		job, err = k.start(c, call, streams)
	}
	for _, f := range streams {
		f.Close()
	}
	if err != nil {
		c.reply(reply{Failed: backend.FailureOf(err)})
		return
	}
	withheld := job.Withheld()
	if pty := job.Terminal(); pty != nil {
		c.reply(reply{Running: &withheld}, int(pty.Master.Fd()), int(pty.Probe.Fd()))
	} else {
		c.reply(reply{Running: &withheld})
	}
	go c.forward(job)
	outcome := job.Wait(func(sig syscall.Signal) { c.reply(reply{Stopped: sig}) })
	c.reply(reply{Ended: &outcome})
	<-c.gone                             // it reads the last of the terminal's output first
	_ = job.Finish(context.Background()) // in a kept sandbox it cannot fail
}

func (k *keeper) start(c *caller, call call, streams [3]*os.File) (launch.Job, error) {
	settings, r := call.Settings, call.Request
	// Packing makes nil of an empty list, and for these two nil means something else.
	if settings.Env = append(profile.Environ{}, settings.Env...); !call.AllSources {
		settings.SettingSources = append([]profile.Scope{}, settings.SettingSources...)
	}
	if r.Command.Traits != nil && k.Traits != nil && *r.Command.Traits == *k.Traits {
		r.Command.Traits = nil
	}
	var audience launch.Audience
	if call.Messages {
		audience.Messages = c
	}
	if call.Observe {
		audience.Observe = func(e report.Event) { c.reply(reply{Event: &e}) }
	}
	if call.Ask {
		audience.Ask = c.ask
	}
	if call.AskWrite {
		audience.AskWrite = c.askWrite
	}
	want := wish{settings, r}
	place, err := k.ahead.take(want, call.Fresh)
	if err == nil && call.Screen && permit.Screens(place.policy) {
		// That may take long, and change the files.
		k.group.release(place, nil)
		if c.reply(reply{Screen: true}); !c.await(c.screened) {
			return nil, errGone
		}
		place, err = k.group.reserve(want)
	}
	if err == nil && !c.await(c.ready) {
		k.group.release(place, nil)
		return nil, errGone
	}
	return k.group.start(place, err, r, streams, audience)
}

var errGone = errors.New("the client has gone")

func (c *caller) await(order <-chan struct{}) bool {
	select {
	case <-order:
		return true
	case <-c.gone:
		return false
	}
}

// reply may find that the client has gone. Then forward kills its command.
func (c *caller) reply(r reply, fds ...int) { _ = backend.Send(c.Channel, r, fds...) }

// listen never waits for anything else, so that it is sure to see the client go.
func (c *caller) listen() {
	defer close(c.gone)
	for {
		switch o, _, err := backend.Receive[order](c.Channel); {
		case err != nil:
			return
		case o.Ready:
			offer(c.ready, struct{}{})
		case o.Screened:
			offer(c.screened, struct{}{})
		case o.Seen:
			offer(c.seen, struct{}{})
		case o.Answer != nil:
			offer(c.answers, *o.Answer)
		case o.Signal != nil:
			offer(c.signals, *o.Signal)
		}
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

func (c *caller) forward(job launch.Job) {
	for {
		select {
		case s := <-c.signals:
			_ = job.Signal(s) // it may have ended
		case <-c.gone:
			_ = job.Signal(backend.Kill)
			return
		}
	}
}

// Write shows one of sbx's messages, and waits until it is out, so that it comes before the command's own complaint.
func (c *caller) Write(text []byte) (int, error) {
	c.reply(reply{Text: string(text)})
	select {
	case <-c.seen:
	case <-c.gone:
	case <-time.After(time.Second): // a stopped client must not hold up the refusals of all the others
	}
	return len(text), nil
}

func (c *caller) ask(ctx context.Context, q egress.Question) egress.Answer {
	return c.put(ctx, question{Target: q.Target.String(), Request: q.Request, Why: q.Why, Longest: q.Longest})
}

func (c *caller) askWrite(ctx context.Context, q launch.WriteQuestion) egress.Answer {
	return c.put(ctx, question{Write: &q})
}

func (c *caller) put(ctx context.Context, q question) egress.Answer {
	c.asking.Lock()
	defer c.asking.Unlock()
	c.asked++
	q.Number = c.asked
	c.reply(reply{Question: &q})
	for {
		select {
		case a := <-c.answers:
			if a.Number == c.asked { // and not late, for one that was withdrawn
				return a.Answer
			}
		case <-ctx.Done():
			c.reply(reply{Withdrawn: true})
			return egress.Unanswered
		case <-c.gone:
			return egress.Unanswered
		}
	}
}
