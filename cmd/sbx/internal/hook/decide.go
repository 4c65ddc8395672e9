package hook

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/permit"
	"sbx/profile"
)

// mode also reports whether it is the one that the agent itself is in.
func (h *Hook) mode(e *Event, policy *profile.Policy) (mode permit.Mode, agentsOwn bool, err error) {
	if e.Mode != "" {
		// Agents gain modes, and an unknown one must not stop all work.
		if mode, err = permit.ParseMode(e.Mode); err != nil || mode.ForbiddenBy(&policy.Permissions) != nil {
			return permit.Default, false, nil
		}
		if h.Agent.readsDefaultMode || mode != permit.Default {
			return mode, true, nil
		}
	}
	mode, err = permit.ChooseMode(policy, "")
	if h.Agent.readsDefaultMode && (mode == permit.Bypass || mode == permit.Auto) {
		mode = permit.Default // it has not said that it would approve as much
	}
	return mode, false, err
}

func (h *Hook) decide(e *Event, policy *profile.Policy, talk conversation) (outcome, error) {
	if e.known.as == runsOutside || h.Agent.isUnknownShell(e) {
		return refusal(e.Tool + " cannot be put in the sandbox; use " + h.Agent.tools[0].name), nil
	} else if e.isCommand() && len(object(e.Input, "env")) > 0 { // they would reach the agent's shell, which is outside
		return refusal(`set variables in the command itself, and not with "env"`), nil
	}
	mode, agentsMode, err := h.mode(e, policy)
	if err != nil {
		return outcome{}, err
	}
	given := e.Input.Text("command")
	if !h.Agent.letsOut {
		delete(e.Input, "dangerouslyDisableSandbox")
	}
	if e.isCommand() {
		e.Input = e.Input.With("command", h.unwrap(given, policy))
	}
	byLink := e.unlink(policy.Places)
	layers := h.referrer(e, policy)
	defer layers.close()
	redirected := h.redirected(e, layers)
	if redirected != nil {
		e.Input = redirected
	}
	calls, err := h.Agent.calls(e, policy)
	if err != nil {
		return outcome{}, err
	}
	if why := h.disclosing(e, calls, policy); why != "" {
		return refusal(why), nil
	}
	referred, policy, err := layers.refer(calls)
	if err != nil {
		return refusal(err.Error()), nil
	} else if byLink != "" && (redirected != nil || referred != nil) { // it would lead past the layer
		return refusal("use the file's own path"), nil
	}
	isCommand := calls[0].Kind() == permit.Bash
	if isCommand {
		if err := h.checkEnforcement(e, policy); err != nil {
			return outcome{}, err
		}
	}
	if reviewer := policy.Permissions.Reviewer; reviewer != nil {
		h.SetPatience(min(Patience+reviewer.Timeout*time.Duration(len(calls)), h.Agent.patience()))
	}
	judge := &permit.Judge{Policy: policy, Mode: mode, Env: h.Env, AgentFiles: layers.own, Vet: vetter(editorOf(e, talk), policy, referred)}
	grep := h.searchOf(e, calls, policy)
	if grep != nil && referred == nil {
		judge.Skips, judge.NarrowsGrep = grep.skipper(), grep.narrows && redirected == nil
	}
	d, err := strictest(judge, calls, talk, e.CallID)
	if err != nil {
		return outcome{}, err
	}
	if grep != nil && d.Verdict == profile.Deny && d.Hidden != nil {
		return h.inShell(grep, h.spell(d, policy)), nil
	} else if grep != nil && d.Verdict != profile.Deny && grep.hasOption() {
		return h.inShell(grep, refusal(h.Agent.title+` would take a pattern or path that starts with "-" for an option`)), nil
	}
	// The agent's own flow is left to settle what sbx has nothing against. But it cannot judge a wrapped
	// command, does not know that an excluded one has no sandbox, and in other modes might ask nobody.
	route := routeOf(calls[0], d)
	asksAPerson := agentsMode && mode != permit.Auto && mode != permit.Plan
	agentCanJudge := !isCommand || h.Agent.settlesCommands || h.isShell() && route == Sandboxed && asksAPerson
	deferred := d.Unsettled && (d.Verdict == profile.Ask || agentsMode) && agentCanJudge
	if d.Unsettled {
		d.Hint = cmp.Or(trustHint(policy), d.Hint)
	}
	d, link := h.keepPersonal(d, calls[0], e, agentsMode, policy)
	var o outcome
	// The agent's own rules would be about a layer's path, or a link's, and not the one that the user knows.
	hasLayersPath := redirected != nil || referred != nil && h.Agent.checksEditsFirst && h.keepsRewrite(e, policy)
	if !deferred && (isCommand || hasLayersPath || byLink != "" || !d.Allowed()) {
		o = h.spell(d, policy)
	}
	if link != "" && byLink == "" {
		return h.throughLink(o, link, e, policy), nil
	}
	if (redirected != nil || referred != nil) && o.verdict != profile.Deny {
		if o.input = redirected; referred == nil && h.dropsRewrite(o) {
			return refusal("a link that a command has made leads to " + calls[0].Subject + "; use that path"), nil
		}
		return h.follow(referred, e, o, policy)
	}
	if len(d.Without) > 0 && o.verdict != profile.Deny {
		return h.narrowed(grep, o, d), nil
	} else if !isCommand || o.verdict == profile.Deny {
		return o, nil
	}
	command := calls[0].Subject
	switch {
	case h.isShell() && route != Sandboxed:
		command, err = h.handOver(route, command, o.verdict == profile.Ask, policy, talk)
	case h.isShell() && command == given, route == Unsandboxed:
		return o, nil
	case h.hasSbxShell(e, policy):
		return o, nil
	case !h.isShell():
		command, err = h.wrap(command, policy, e)
	}
	o.input = e.Input.With("command", command)
	return o, err
}

// checkEnforcement fails unless a command that the hook lets through is sure to meet the sandbox.
func (h *Hook) checkEnforcement(e *Event, policy *profile.Policy) error {
	// Every sandbox protects the binary that started it, unless a setting lifts that.
	if replaceable(policy, h.Self) {
		return fmt.Errorf("a sandboxed command could replace %s", h.Self)
	}
	if h.isShell() {
		if link := h.Env.Get(PrefixVariable); link != h.Self && policy.Tamperable(link) && replaceable(policy, filepath.Dir(link)) {
			return &profile.Error{Err: fmt.Errorf("a sandboxed command could replace %s", link), Hint: "run `sbx hook install " + h.Agent.Name + "` again"}
		}
		return nil
	}
	switch {
	case h.hasSbxShell(e, policy), h.Agent.blocksOnly:
		return nil
	case h.Agent.shell != nil:
		return h.Agent.otherShell(h.Agent.shell(e, h.Env))
	}
	files, err := h.Agent.settings(policy, h.Env)
	if err != nil {
		return fmt.Errorf("looking for other hooks: %w", err)
	}
	return h.checkRewrite(policy.Places, files, e.Tool)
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
	var without, hidden []string
	for i, c := range calls {
		one := judge.Decide(c)
		without, hidden = append(without, one.Without...), append(hidden, one.Hidden...)
		if len(calls) > 1 {
			one.Part = cmp.Or(one.Part, c.Subject)
		}
		if i == 0 || strictness(one) > strictness(d) {
			d = one
		}
	}
	if d.Verdict != profile.Deny {
		d.Hidden = hidden
	}
	slices.Sort(without)
	if d.Without = slices.Compact(without); !counts {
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
