package allow

import (
	"fmt"
	"time"

	"sbx/internal/recent"
)

// A Choice is something that waits for a yes.
type Choice struct {
	Request Request
	// Note says where it comes from.
	Note string
}

func (c Choice) String() string { return c.Request.String() + "  (" + c.Note + ")" }

// choice returns the Choice of another request in r's workspace.
func (r *Request) choice(kind, target, note string) Choice {
	return Choice{Request{Kind: kind, Target: target, Dir: r.Dir, Workspace: r.Workspace, Env: r.Env}, note}
}

const maxRefusals = 15

// Choices returns what each kind has pending, and then the recent refusals that a grant would mend, newest first.
func (r *Request) Choices() (choices []Choice, err error) {
	for _, k := range kinds() {
		if k.pending != nil {
			more, err := k.pending(r)
			if err != nil {
				return nil, err
			}
			choices = append(choices, more...)
		}
	}
	policy, err := r.policy()
	if err != nil {
		return nil, err
	}
	most := len(choices) + maxRefusals
	for _, refusal := range recent.List(policy.Places) {
		if len(choices) == most {
			break
		} else if policy.CheckGrant(refusal.Grant).Allowed() {
			continue
		} else if _, err := policy.Open(refusal.Grant); err == nil {
			note := fmt.Sprintf("refused %s ago", spellSpan(age(refusal.Time)))
			choices = append(choices, r.choice(string(refusal.Kind), refusal.Target, note))
		}
	}
	return choices, nil
}

// age is how long ago t was, in whole units of the largest that fits.
func age(t time.Time) time.Duration {
	since := time.Since(t)
	for _, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if since >= unit {
			return since.Truncate(unit)
		}
	}
	return max(0, since.Truncate(time.Second))
}

// proposeChoices prints the commands to choose from, for where nobody can pick.
func proposeChoices(r *Request) (Proposal, error) {
	choices, err := r.Choices()
	if len(choices) == 0 {
		return says("Nothing is waiting for a yes."), err
	}
	lines := []string{"Waiting for a yes:"}
	for _, c := range choices {
		lines = append(lines, "  "+c.String())
	}
	return says(lines...), nil
}
