package sbx

import (
	"context"
	"errors"
	"fmt"

	"sbx/internal/report"
	"sbx/internal/terminal"
	"sbx/internal/text"
	"sbx/profile"
)

// say runs write, which uses Messages, when the terminal is free.
func (r *run) say(write func()) {
	locked := func() {
		r.reporting.Lock()
		defer r.reporting.Unlock()
		write()
	}
	if r.relaying {
		r.terminal.Print(locked)
	} else {
		locked()
	}
}

func (r *run) notify(n profile.Notice) {
	if r.Messages != nil {
		r.say(func() { report.Line(r.Messages, n.Text, n.Hint) })
	}
}

func (r *run) observe(e Event) {
	if r.Dedicated && e.Op == report.Connect { // by when nothing more is started from here
		r.calm.Do(calmTimers)
	}
	if r.Observe != nil {
		r.reporting.Lock()
		r.Observe(e)
		r.reporting.Unlock()
	}
	if r.printer != nil && !e.Allowed() {
		r.say(func() { r.printer.Print(e) })
	}
}

func (r *run) askOnTerminal(ctx context.Context, q Question) Answer {
	action, choices := "connect to", "[o]nce"
	if q.Request != "" {
		action = "send " + q.Request + " to"
	}
	answers := map[string]Answer{"o": Once, "once": Once, "y": Once, "yes": Once, "n": No, "no": No}
	if q.Longest >= ForRun {
		choices, answers["r"], answers["run"] = choices+", for this [r]un", ForRun, ForRun
		if q.Request != "" {
			choices += " with all else that the entry asks about there"
		}
	}
	if q.Longest == Always {
		choices, answers["a"], answers["always"] = choices+", [a]lways in this workspace", Always, Always
	}
	question := text.Escape(fmt.Sprintf("sbx: the command wants to %s %v (%v)", action, q.Target, q.Why.Rule)) + "\nsbx: allow it " + choices + ", or [n]o? "
	line, err := r.terminal.Ask(ctx, question, func(line string) bool { _, ok := answers[line]; return ok })
	if errors.Is(err, terminal.ErrNobody) {
		return Unanswered
	}
	return answers[line]
}
