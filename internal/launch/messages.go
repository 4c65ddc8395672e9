package launch

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/recent"
	"sbx/internal/report"
	"sbx/internal/suspect"
	"sbx/profile"
)

// An Audience is whoever waits for a command. sbx.Cmd documents the fields, of which any may be nil.
type Audience struct {
	Messages io.Writer
	Observe  func(report.Event)
	Ask      egress.AskFunc
	// AskWrite is asked about a write that would be refused. It may answer No, ForRun, Always or Unanswered.
	AskWrite func(context.Context, WriteQuestion) egress.Answer
	// Shown returns the last of what the command has written to its terminal.
	Shown func() string
	// Ready, if set, must return before the command starts. After that, Hurry is done once the audience wants it over.
	Ready func()
	Hurry context.Context
}

// A messenger tells one command's audience what happens, one thing at a time.
type messenger struct {
	Audience
	// printer is nil if refusals are not to be printed.
	printer *report.Printer
	mu      sync.Mutex
	// declined are the writes that its person has not approved.
	declined []profile.Grant
	// guessed has the secrets that its sandbox's commands have been told of on a mere guess.
	guessed *sync.Map
}

func newMessenger(policy *profile.Policy, r Request, a Audience) *messenger {
	m := &messenger{Audience: a, guessed: new(sync.Map)}
	if a.Messages != nil && !r.Quiet {
		m.printer = report.NewPrinter(a.Messages, policy.IgnoreViolations, r.Command.Args)
		m.printer.Shown = func(e report.Event) {
			if g, ok := e.Fix(policy); ok {
				recent.Note(policy.Places, g)
			}
		}
	}
	return m
}

func (m *messenger) notify(n profile.Notice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Messages != nil {
		report.Line(m.Messages, n.Text, n.Hint)
	}
}

func (m *messenger) observe(e report.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Observe != nil {
		m.Observe(e)
	}
	if m.printer != nil {
		m.printer.Print(e)
	}
}

// failed prints what was held back in case the command could do without it.
func (m *messenger) failed(failure suspect.Failure) {
	if m.printer != nil {
		suspects := failure.Suspects()
		withheld := failure.Withheld(m.guessed)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.printer.Failed(suspects)
		for _, w := range withheld {
			if w.Variable != "" {
				recent.Note(failure.Policy.Places, profile.Grant{Kind: profile.GrantEnv, Target: w.Variable})
			}
			report.Line(m.Messages, w.Text, w.Hint)
		}
	}
}

// A Router brings what happens in sandboxes to the commands that it concerns. The zero Router is for kept sandboxes.
type Router struct {
	// sole is the one command of a sandbox that is not kept, and hears all.
	sole *messenger
	// Saved, if set, is told that a person's answer has changed the settings. It must not wait.
	Saved func()

	mu      sync.Mutex
	last    backend.ID
	running map[backend.ID]*messenger
	// waiting is what concerns no running command, for the next that starts or ends.
	waiting []message
	guessed sync.Map
}

// A message is a notice or an event.
type message struct {
	notice profile.Notice
	event  *report.Event
}

// maxWaiting bounds what a background process can pile up.
const maxWaiting = 100

func (m message) deliver(to *messenger) {
	if m.event != nil {
		to.observe(*m.event)
	} else {
		to.notify(m.notice)
	}
}

func (m message) repeats(other message) bool {
	return m.notice == other.notice && (m.event == nil || m.event.String() == other.event.String())
}

func (r *Router) route(id backend.ID, m message) {
	r.mu.Lock()
	to := cmp.Or(r.sole, r.running[id])
	if to == nil && (m.event == nil || !m.event.Allowed()) && !slices.ContainsFunc(r.waiting, m.repeats) && (m.event == nil || len(r.waiting) < maxWaiting) {
		r.waiting = append(r.waiting, m)
	}
	r.mu.Unlock()
	if to != nil {
		m.deliver(to)
	}
}

// Notify has a notice for the next command.
func (r *Router) Notify(n profile.Notice) { r.tell(backend.Nobody, n) }

func (r *Router) tell(id backend.ID, n profile.Notice) { r.route(id, message{notice: n}) }

func (r *Router) observe(id backend.ID, e report.Event) { r.route(id, message{event: &e}) }

// Flush delivers what is waiting to a command that did not get as far as starting.
func (r *Router) Flush(a Audience) { r.flush(&messenger{Audience: a}) }

func (r *Router) flush(to *messenger) {
	r.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	if to.printer == nil && to.Observe == nil { // the refusals wait for a command that would show them
		r.waiting = slices.DeleteFunc(slices.Clone(waiting), func(m message) bool { return m.event == nil })
	}
	r.mu.Unlock()
	for _, m := range waiting {
		m.deliver(to)
	}
}

func (r *Router) join(m *messenger) backend.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last++; r.running == nil {
		r.running = map[backend.ID]*messenger{}
	}
	r.running[r.last], m.guessed = m, &r.guessed
	return r.last
}

func (r *Router) leave(id backend.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, id)
}

// newest returns the running command that started last, of those whose audience has what wanted looks for, or nil.
func (r *Router) newest(wanted func(Audience) bool) (found *messenger) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var newest backend.ID
	for id, m := range r.running {
		if id > newest && wanted(m.Audience) {
			newest, found = id, m
		}
	}
	return found
}

func asks(a Audience) bool { return a.Ask != nil }

func (r *Router) canAsk() bool { return r.sole != nil || r.newest(asks) != nil }

func (r *Router) hasAsker() bool {
	return r.sole != nil && asks(r.sole.Audience) || r.newest(asks) != nil
}

// ask puts a question to the person who last started a command. They answer for the background too.
func (r *Router) ask(ctx context.Context, q egress.Question) egress.Answer {
	if m := cmp.Or(r.sole, r.newest(asks)); m != nil {
		return m.Ask(ctx, q)
	}
	return egress.Unanswered
}
