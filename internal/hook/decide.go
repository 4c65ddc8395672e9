package hook

import (
	"cmp"
	"time"

	"sbx/internal/permit"
	"sbx/profile"
)

// mode also reports whether it is the one that the agent itself is in.
func (h *Hook) mode(e *Event, policy *profile.Policy) (mode permit.Mode, agentsOwn bool, err error) {
	if e.Mode != "" {
		if mode, err = permit.ParseMode(e.Mode); err != nil {
			return "", false, err
		}
		if mode.ForbiddenBy(&policy.Permissions) != nil {
			return permit.Default, false, nil
		}
		// Only Claude Code has read defaultMode for itself.
		if h.Agent == Claude || mode != permit.Default {
			return mode, true, nil
		}
	}
	mode, err = permit.ChooseMode(policy, "")
	if h.Agent == Claude && (mode == permit.Bypass || mode == permit.Auto) {
		mode = permit.Default // it has not said that it would approve as much
	}
	return mode, false, err
}

func (h *Hook) decide(e *Event, policy *profile.Policy, talk conversation) (outcome, error) {
	if e.Tool == "PowerShell" {
		return outcome{verdict: profile.Deny, reason: "sbx: PowerShell commands cannot be put in the sandbox; use Bash"}, nil
	}
	mode, agentsMode, err := h.mode(e, policy)
	if err != nil {
		return outcome{}, err
	}
	if command := e.Input.Text("command"); command != "" && (claudeName(e.Tool) == "Bash" || e.Tool == "Monitor") {
		e.Input = e.Input.With("command", h.unwrap(command, policy))
	}
	calls, err := h.Agent.calls(e, policy)
	if err != nil {
		return outcome{}, err
	}
	if reviewer := policy.Permissions.Reviewer; reviewer != nil {
		h.SetPatience(min(Patience+reviewer.Timeout*time.Duration(len(calls)), agentTimeout-Patience))
	}
	judge := &permit.Judge{Policy: policy, Mode: mode, Env: h.Env, AgentFiles: h.Agent.ownFiles(e, h.Env, policy.Places)}
	d, err := strictest(judge, calls, talk, e.CallID)
	if err != nil {
		return outcome{}, err
	}
	isShell := calls[0].Kind() == permit.Bash
	// The agent's own flow is left to settle what sbx has nothing against. A
	// command is the exception: once it is wrapped, the agent cannot judge it.
	deferred := d.Unsettled && (d.Verdict == profile.Ask || agentsMode) && (!isShell || h.Agent == Gemini)
	if d.Unsettled {
		d.Hint = cmp.Or(trustHint(policy), d.Hint)
	}
	var o outcome
	if !deferred && (isShell || !d.Allowed()) {
		o = h.spell(d, policy)
	}
	asksToLeave := calls[0].Unsandboxed() && o.verdict == profile.Ask
	if isShell && o.verdict != profile.Deny && !asksToLeave {
		line, err := h.wrap(calls[0].Subject, policy, e)
		if err != nil {
			return outcome{}, err
		}
		o.input = e.Input.With("command", line)
	}
	return o, nil
}

// strictest judges the calls of one event, and in auto mode keeps the count of refusals.
func strictest(judge *permit.Judge, calls []permit.Call, talk conversation, callID string) (d permit.Decision, err error) {
	counts := judge.Mode == permit.Auto
	if counts {
		r, err := talk.read()
		if err != nil {
			return d, err
		}
		judge.Tally = r.Tally
	}
	for i, c := range calls {
		one := judge.Decide(c)
		if len(calls) > 1 {
			one.Part = cmp.Or(one.Part, c.Subject)
		}
		if i == 0 || strictness(one) > strictness(d) {
			d = one
		}
	}
	if !counts {
		return d, nil
	}
	return d, talk.update(func(r *record) {
		if callID != "" && callID == r.LastCall {
			return // a hook that is installed in two files runs twice
		}
		before := r.Tally
		r.Count(d.Verdict, d.Reviewed)
		if r.Tally != before {
			r.LastCall = callID
		}
	})
}

func strictness(d permit.Decision) int {
	switch {
	case d.Allowed():
		return 0
	case d.Unsettled:
		return 1
	case d.Verdict == profile.Ask:
		return 2
	}
	return 3
}
