package launch

import (
	"context"
	"errors"
	"fmt"

	"sbx/internal/egress"
	"sbx/internal/terminal"
	"sbx/internal/text"
)

// ask puts a question about a connection on the terminal.
func ask(ctx context.Context, user *terminal.Terminal, q egress.Question) egress.Answer {
	action, choices := "connect to", "[o]nce"
	if q.Request != "" {
		action = "send " + q.Request + " to"
	}
	answers := map[string]egress.Answer{"o": egress.Once, "once": egress.Once, "y": egress.Once, "yes": egress.Once, "n": egress.No, "no": egress.No}
	if q.Longest >= egress.ForRun {
		choices, answers["r"], answers["run"] = choices+", for this [r]un", egress.ForRun, egress.ForRun
		if q.Request != "" {
			choices += " with all else that the entry asks about there"
		}
	}
	if q.Longest == egress.Always {
		choices, answers["a"], answers["always"] = choices+", [a]lways in this workspace", egress.Always, egress.Always
	}
	question := text.Escape(fmt.Sprintf("sbx: the command wants to %s %v (%v)", action, q.Target, q.Why.Rule)) + "\nsbx: allow it " + choices + ", or [n]o? "
	line, err := user.Ask(ctx, question, func(line string) bool { _, ok := answers[line]; return ok })
	if errors.Is(err, terminal.ErrNobody) {
		return egress.Unanswered
	}
	return answers[line]
}
