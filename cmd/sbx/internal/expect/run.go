package expect

import (
	"context"
	"os"
	"slices"
	"strings"

	"sbx"
	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/profile"
)

// byCommandRules judges a run line that sbx run would not put in the sandbox at all.
func (s Suite) byCommandRules(e Expectation) (Result, bool) {
	line := shell.Join(e.args)
	if d, forbidden := permit.Forbidden(s.Policy, line); forbidden {
		return judge(e, attempt{refused, "sbx run refuses it"}, d.Decision), true
	}
	// With an error it stays inside.
	if rules, _ := permit.Excluded(s.Policy, s.Policy.SafePath(os.Environ()), line); rules != nil {
		return judge(e, attempt{untried, "it would run outside the sandbox"}, profile.Decision{Verdict: profile.Allow, Rule: rules[0]}), true
	}
	return Result{}, false
}

func (s Suite) run(ctx context.Context, e Expectation) (Result, error) {
	if r, ok := s.byCommandRules(e); ok {
		return r, nil
	}
	r := Result{Expectation: e, Status: Failed, Detail: "succeeded"}
	cmd := s.command(ctx, e.args...)
	var output tail
	cmd.Stdout, cmd.Stderr = &output, &output
	var admitted *sbx.Event
	cmd.Observe = func(event sbx.Event) {
		if event.Allowed() {
			admitted = &event
		} else if r.Rule == nil {
			r.Rule, r.Hint = &event.Rule, event.Hint
		}
	}
	err := cmd.Run()
	if err != nil && !commandFailed(err) {
		return r, err
	}
	got := profile.Allow
	if err != nil {
		got, r.Detail = profile.Deny, "failed: "+err.Error()
	}
	if got == profile.Deny && e.Want == profile.Deny {
		switch {
		case sbx.ExitCode(err) == sbx.ExitNotFound || r.Rule == nil && saysMissing(string(output)):
			got = unproven
			r.Detail += "; something is missing on this machine, which proves no refusal"
		case r.Rule == nil && admitted != nil: // as on a runner with no internet
			got, r.Rule = unproven, &admitted.Rule
			r.Detail += "; the sandbox refused nothing, and allowed " + admitted.Target
		}
	}
	if got == e.Want {
		r.Status, r.Hint = Passed, ""
	} else {
		r.Output = string(output)
	}
	return r, nil
}

func saysMissing(output string) bool {
	output = strings.ToLower(output)
	return strings.Contains(output, "no such file") || strings.Contains(output, "cannot find module")
}

const maxOutput = 4 << 10

// tail keeps the last bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-maxOutput))
	return len(p), nil
}
