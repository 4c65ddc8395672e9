package egress

import (
	"context"
	"sync"

	"sbx/internal/rules"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// An Answer is a person's reply about one destination.
type Answer int

// The answers.
const (
	// No refuses it for the rest of the run.
	No Answer = iota
	// Once allows the connections that are waiting.
	Once
	// ForRun allows it for the rest of the run.
	ForRun
	// Always also saves it in the user's settings, for this workspace.
	Always
	// Unanswered refuses the connections that are waiting. The next one asks again.
	Unanswered
)

// A Question is about a connection, or a request, that the policy leaves to a person.
type Question struct {
	Target hostport.Target
	// Request is an HTTP request's method and path, or "" for a connection.
	Request string
	Why     profile.Decision
	// Longest is the longest yes on offer: Once, ForRun or Always. A longer one counts as this.
	Longest Answer
}

// An AskFunc is called for one question at a time, and must return when ctx is done.
type AskFunc func(ctx context.Context, q Question) Answer

func (ask AskFunc) put(ctx context.Context, t hostport.Target, request string, why profile.Decision) Answer {
	q := Question{t, request, why, ForRun}
	if why.Rule.EachTime {
		q.Longest = Once
	} else if why.Rule.Key == profile.Unlisted { // a saved entry would not overrule any other
		q.Longest = Always
	}
	answer := ask(ctx, q)
	if answer == Unanswered {
		return answer
	}
	return min(answer, q.Longest)
}

// settle returns what becomes of why, given the answer.
func (a Answer) settle(why profile.Decision) profile.Decision {
	switch a {
	case Once, ForRun, Always:
		return profile.Decision{Verdict: profile.Allow, Rule: rules.Builtin("allowed when asked", "")}
	case No:
		return profile.Decision{Verdict: profile.Deny, Rule: rules.Builtin("refused when asked", ""), Hint: why.Hint}
	}
	return why
}

type question struct {
	answered chan struct{}
	answer   Answer
	waiting  int
}

// An asker puts each question once, however many connections wait on it.
type asker struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	asking  sync.WaitGroup
	turn    sync.Mutex

	mu        sync.Mutex
	questions map[hostport.Target]*question
}

func (a *asker) init(options Options) {
	a.options, a.questions = options, map[hostport.Target]*question{}
	a.ctx, a.cancel = context.WithCancel(context.Background())
}

func (a *asker) close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.asking.Wait()
}

func (a *asker) decide(ctx context.Context, t hostport.Target, why profile.Decision) profile.Decision {
	a.mu.Lock()
	if a.ctx.Err() != nil {
		a.mu.Unlock()
		return why
	}
	q := a.questions[t]
	if q == nil {
		q = &question{answered: make(chan struct{})}
		a.questions[t] = q
		a.asking.Go(func() { a.ask(q, t, why) })
	}
	q.waiting++
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		q.waiting--
	}()

	select {
	case <-ctx.Done():
		return why
	case <-q.answered:
		return q.answer.settle(why)
	}
}

func (a *asker) ask(q *question, t hostport.Target, why profile.Decision) {
	defer close(q.answered)
	a.turn.Lock()
	defer a.turn.Unlock()
	a.mu.Lock()
	wanted := q.waiting > 0 && a.ctx.Err() == nil
	a.mu.Unlock()
	answer := Unanswered
	if wanted {
		answer = a.save(t, a.options.Ask.put(a.ctx, t, "", why))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if q.answer = answer; answer == Once || answer == Unanswered {
		delete(a.questions, t)
	}
}

// save puts an Always in the settings, and returns the answer that holds.
func (a *asker) save(t hostport.Target, answer Answer) Answer {
	if answer != Always {
		return answer
	}
	if err := profile.SaveAllowedHost(a.options.Policy.Places, t); err != nil {
		a.options.Notify(profile.Notice{Text: t.String() + " is allowed for this run, but could not be saved: " + err.Error()})
		return ForRun
	}
	return Always
}
