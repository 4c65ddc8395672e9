package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/backend"
	"sbx/internal/egress"
	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

// A WriteQuestion is about a write that waits, and would be refused.
type WriteQuestion struct {
	// Path is what the command tries to write, and Opens what a yes would open.
	Path, Opens, Caution string
	Why                  profile.Rule
	// AlsoReads says that a yes opens it to reads too.
	AlsoReads bool
	// Kept says that the sandbox outlasts the run, so that [egress.ForRun] stands for keptYes.
	Kept bool
}

// keptYes is how long the shorter yes holds in a kept sandbox. One that ended with the command would take its servers with it.
const keptYes = time.Hour

// An opener is a back end's sandbox whose refused writes wait until they have been observed, and are then tried again.
type opener interface {
	// CanOpen reports whether Update would put all of the policy in force.
	CanOpen(*profile.Policy) bool
}

// observeFiles returns what passes on the back end's refusals, but for the writes that a person approves.
// stop withdraws a question, and must be called before the back end's sandbox is closed.
func (s *Sandbox) observeFiles() (observe func(backend.ID, report.Event), stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	observe = func(id backend.ID, e report.Event) {
		if !s.approve(ctx, s.router.audienceOf(id), e) {
			s.router.observe(id, e)
		}
	}
	return observe, func() {
		s.mu.Lock() // not in the middle of a grant
		defer s.mu.Unlock()
		cancel()
	}
}

func (r *Router) audienceOf(id backend.ID) *messenger {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.sole, r.running[id])
}

// approve asks about a refused write, if it looks as if it matters and a yes could let it through. It reports whether one has.
func (s *Sandbox) approve(ctx context.Context, m *messenger, e report.Event) bool {
	if m == nil || m.AskWrite == nil || m.printer == nil || m.printer.Ignores(e) || e.Op != report.Write || e.Weight() != report.Major || e.Rule.Key != profile.Ungranted && e.Rule.Key != profile.AskEntry {
		return false
	}
	o, ok := s.opening(e)
	if !ok || slices.Contains(m.declined, o.Grant) {
		return false
	}
	kept := s.router.sole == nil
	answer := m.AskWrite(ctx, WriteQuestion{Path: e.Target, Opens: o.Target, Caution: o.Caution, Why: e.Rule, AlsoReads: o.AlsoReads, Kept: kept})
	if answer != egress.ForRun && answer != egress.Always {
		m.declined = append(m.declined, o.Grant) // the back end reports one refusal at a time
		return false
	}
	if err := s.grant(ctx, o, answer == egress.Always, kept); err != nil {
		m.notify(profile.Notice{Text: fmt.Sprintf("could not allow %v: %v", o.Grant, err)})
		return false
	}
	return true
}

// opening returns what would let a refused write through while its command runs.
func (s *Sandbox) opening(e report.Event) (o profile.Opening, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	live, isLive := s.Sandbox.(opener)
	g, ok := e.Fix(s.policy)
	if !isLive || !ok || s.policy.Network.NoPrompts != nil {
		return o, false
	}
	g.Target = strings.TrimSuffix(g.Target, "/") // the command is about to make the directory itself
	o, err := s.policy.Open(g)
	if err != nil || o.Now.Allowed() {
		return o, false
	}
	opened, err := s.policy.With(o)
	return o, err == nil && live.CanOpen(opened)
}

func (s *Sandbox) grant(ctx context.Context, o profile.Opening, always, kept bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return errors.New("the sandbox has ended")
	}
	opened, err := s.policy.With(o)       // the settings may have changed while the question waited
	if err == nil && s.policy.Expired() { // With has left that out, and so nobody else would close it
		err = errors.New("another grant has just run out")
	} else if err == nil && always {
		err = opened.Places.Save(o, time.Time{})
	} else if err == nil && kept {
		err = opened.Places.Save(o, time.Now().Add(keptYes))
	}
	if err != nil {
		return err
	}
	if s.router.Saved != nil {
		defer s.router.Saved()
	}
	if err := s.Sandbox.Update(opened); err != nil {
		return err
	}
	s.policy = opened
	return nil
}

// askWrite puts a question about a write on the terminal.
func askWrite(ctx context.Context, user *terminal.Terminal, q WriteQuestion) egress.Answer {
	answers := map[string]egress.Answer{"y": egress.ForRun, "yes": egress.ForRun, "a": egress.Always, "always": egress.Always, "n": egress.No, "no": egress.No}
	shorter, key, word := "for this [r]un", "r", "run"
	if q.Kept {
		shorter, key, word = "for an [h]our", "h", "hour"
	}
	answers[key], answers[word] = egress.ForRun, egress.ForRun
	question := text.Escape(fmt.Sprintf("sbx: the command wants to write %s (%v)", q.Path, q.Why)) + "\n"
	if q.Caution != "" {
		question += "sbx: " + q.Caution + "\n"
	}
	deeds := "writes to "
	if q.AlsoReads {
		deeds = "reads of and writes to "
	}
	question += "sbx: allow " + deeds + text.Escape(q.Opens) + " " + shorter + ", [a]lways in this workspace, or [n]o? "
	line, err := user.Ask(ctx, question, func(line string) bool { _, ok := answers[line]; return ok })
	if errors.Is(err, terminal.ErrNobody) {
		return egress.Unanswered
	}
	return answers[line]
}
