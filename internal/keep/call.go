package keep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/launch"
	"sbx/internal/permit"
	"sbx/internal/report"
	"sbx/internal/shortcut"
	"sbx/profile"
)

// A caller is a client that runs a command, as its keeper sees it.
type caller struct {
	outbox
	// These have its orders.
	ready, screened, seen chan struct{}
	answers               chan answer
	shown                 chan string
	signals               chan backend.Signal
	// gone is closed when it has.
	gone chan struct{}
	// asking is held while a question is out, and asked counts them.
	asking sync.Mutex
	asked  int
	// unseen counts the texts that it has yet to show, and missed the events that there was no room for.
	unseen, missed atomic.Int64
}

// runCall serves a client that has greeted.
func (k *keeper) runCall(client *backend.Channel) {
	call, fds, err := backend.Receive[call](client)
	if err != nil {
		closeAll(fds)
		return
	}
	if call.ShortcutKey != "" {
		k.addShortcut(call)
	}
	k.run(newCaller(client, nil), call, fds)
}

// runShortcut serves a client that has taken one. If it gets no verdict, it starts up and makes its own call.
func (k *keeper) runShortcut(client *backend.Channel, text string, fds []int) {
	call, known := k.shortcuts.find(text)
	if !known || len(fds) != 4 || !k.isBound() || backend.Send(client, emptyVerdict) != nil {
		closeAll(fds)
		return
	}
	c := newCaller(client, &bell{fd: fds[3]})
	defer c.bell.ring(shortcut.Attend)
	c.ready <- struct{}{}
	k.run(c, call, fds[:3])
}

func newCaller(client *backend.Channel, b *bell) *caller {
	return &caller{
		outbox: outbox{to: client, bell: b}, ready: make(chan struct{}, 1), screened: make(chan struct{}, 1), seen: make(chan struct{}, 1),
		answers: make(chan answer, 2), shown: make(chan string, 1), signals: make(chan backend.Signal, 16), gone: make(chan struct{}),
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		syscall.Close(fd)
	}
}

// run serves one command, from the call to its end. It takes over the descriptors of its streams.
func (k *keeper) run(c *caller, call call, fds []int) {
	var streams [3]*os.File
	for i, fd := range fds[:min(len(fds), len(streams))] {
		streams[i] = os.NewFile(uintptr(fd), "stream")
	}
	go c.listen()
	job, err := launch.Job(nil), errors.New("the sandbox's keeper has too many open files")
	if len(fds) == len(streams) {
		job, err = k.start(c, call, streams)
	}
	for _, f := range streams {
		f.Close()
	}
	if err != nil {
		c.send(reply{Failed: backend.FailureOf(err)})
		<-c.gone
		return
	}
	withheld := job.Withheld()
	if pty := job.Terminal(); pty != nil {
		c.send(reply{Running: &withheld}, int(pty.Master.Fd()), int(pty.Probe.Fd()))
	} else {
		c.send(reply{Running: &withheld})
	}
	go c.forward(job)
	outcome := job.Wait(func(sig syscall.Signal) { c.post(reply{Stopped: sig}) })
	if missed := c.missed.Load(); missed > 0 {
		outcome.Failure = &backend.Failure{Text: fmt.Sprintf("the command was killed, since sbx had stopped taking its reports; %d are missing", missed)}
	}
	c.send(reply{Ended: &outcome})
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
		audience.Messages, audience.Shown = c, c.askShown
	}
	if call.Observe {
		audience.Observe = c.observe
	}
	if call.Ask {
		audience.Ask = c.ask
	}
	if call.AskWrite {
		audience.AskWrite = c.askWrite
	}
	want := wish{settings, r}
	place, err := k.group.reserve(want)
	if err == nil && call.Screen && permit.Screens(place.policy, r.Command.Args) {
		// That may take long, and change the files.
		k.group.release(place, nil)
		if c.send(reply{Screen: true}); !c.await(c.screened) {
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

// observe ends a command whose client has fallen too far behind, since nothing that it does may go unreported.
func (c *caller) observe(e report.Event) {
	if !c.post(reply{Event: &e}) && c.missed.Add(1) == 1 {
		go func() {
			select {
			case c.signals <- backend.Kill:
			case <-c.gone:
			}
		}()
	}
}

// listen never waits for anything else, so that it is sure to see the client go.
func (c *caller) listen() {
	defer close(c.gone)
	for {
		switch o, _, err := backend.Receive[order](c.to); {
		case err != nil:
			return
		case o.Ready:
			offer(c.ready, struct{}{})
		case o.Screened:
			offer(c.screened, struct{}{})
		case o.Seen:
			if c.unseen.Add(-1) == 0 {
				offer(c.seen, struct{}{})
			}
		case o.Answer != nil:
			offer(c.answers, *o.Answer)
		case o.Shown != nil:
			offer(c.shown, *o.Shown)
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
	select {
	case <-c.seen: // an earlier one's, which came late
	default:
	}
	// A client that is behind has been stopped, and is waited for only once.
	if behind := c.unseen.Add(1) > 1; !c.post(reply{Text: string(text)}) {
		c.unseen.Add(-1)
	} else if !behind {
		select {
		case <-c.seen:
		case <-c.gone:
		case <-time.After(patience):
		}
	}
	return len(text), nil
}

// askShown asks the client, which alone reads the command's terminal.
func (c *caller) askShown() (shown string) {
	if c.post(reply{WantsShown: true}) {
		select {
		case shown = <-c.shown:
		case <-c.gone:
		case <-time.After(patience):
		}
	}
	return shown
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
	c.post(reply{Question: &q})
	for {
		select {
		case a := <-c.answers:
			if a.Number == c.asked { // and not late, for one that was withdrawn
				return a.Answer
			}
		case <-ctx.Done():
			c.post(reply{Withdrawn: true})
			return egress.Unanswered
		case <-c.gone:
			return egress.Unanswered
		}
	}
}
