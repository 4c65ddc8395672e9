package hook

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"time"

	"sbx/internal/permit"
	"sbx/profile"
)

const (
	// Patience is how long the hook may take, a reviewer's and a checkpoint's time apart.
	Patience = 20 * time.Second
	// agentTimeout is what the agent is told to wait. An agent lets a call
	// through if its hook is late, so the hook must give up first.
	agentTimeout = 10 * time.Minute
)

// A Hook answers one event. Any error of its must block the call.
type Hook struct {
	Agent Agent
	Env   profile.Environ
	// Self is the real path of the sbx binary.
	Self string
	// Allow is told how long from now the hook may take.
	Allow func(time.Duration)
	// OnPrompt is called for each of the person's prompts.
	OnPrompt func(policy *profile.Policy, prompt string) error
}

// Answer reads an event. The reply is nil if there is nothing to say.
func (h *Hook) Answer(input io.Reader) (*Reply, error) {
	e, err := h.Agent.read(input)
	if err != nil {
		return nil, err
	}
	places, err := profile.Locate(h.Env, "/", "")
	if err != nil {
		return nil, err
	}
	talk := conversationOf(places, h.Agent, cmp.Or(e.Conversation, e.Session))
	policy, err := h.load(e, talk)
	if err != nil {
		return nil, err
	}
	if _, prompt := h.Agent.events(); e.Name == prompt {
		return h.prompted(e, policy, talk)
	}
	o, err := h.decide(e, policy, talk)
	if err != nil {
		return nil, err
	}
	return h.Agent.reply(o), nil
}

// load reads the project's settings, wherever the agent's shell has got to.
func (h *Hook) load(e *Event, talk conversation) (*profile.Policy, error) {
	workspace := h.Agent.project(e, h.Env)
	if workspace == "" {
		err := talk.update(func(r *record) {
			r.Workspace = cmp.Or(r.Workspace, profile.RealPath(e.Dir))
			workspace = r.Workspace
		})
		if err != nil {
			return nil, err
		}
	}
	if !filepath.IsAbs(workspace) {
		return nil, fmt.Errorf("the project directory %q is not an absolute path", workspace)
	}
	dir := e.Dir
	if claudeName(e.Tool) == "Bash" {
		dir = h.Agent.shellDir(e)
	}
	opts := profile.Options{Env: h.Env, Dir: dir, Workspace: workspace}
	if _, err := profile.Locate(h.Env, dir, ""); err != nil {
		opts.Dir = workspace // a command has removed it, and the agent has yet to notice
	}
	return profile.Load(opts)
}

func (h *Hook) prompted(e *Event, policy *profile.Policy, talk conversation) (*Reply, error) {
	h.Allow(agentTimeout - Patience)
	// A person has spoken, so the refusals before are not in a row with those after.
	if err := errors.Join(talk.update(func(r *record) { r.InARow = 0 }), h.OnPrompt(policy, e.Prompt)); err != nil || h.Agent != Cursor {
		return nil, err
	}
	return &Reply{Continue: true}, nil
}

// mode also reports whether it is the one that the agent itself is in.
func (h *Hook) mode(e *Event, policy *profile.Policy) (mode permit.Mode, agents bool, err error) {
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
		maps.Copy(e.Input, permit.With("command", h.unwrap(command, policy)))
	}
	calls, err := h.Agent.calls(e, policy)
	if err != nil {
		return outcome{}, err
	}
	if reviewer := policy.Permissions.Reviewer; reviewer != nil {
		h.Allow(min(Patience+reviewer.Timeout*time.Duration(len(calls)), agentTimeout-Patience))
	}
	judge := &permit.Judge{Policy: policy, Mode: mode, Env: h.Env, AgentFiles: h.Agent.ownFiles(e, h.Env, policy.Places)}
	d, err := strictest(judge, calls, talk, e.CallID)
	if err != nil {
		return outcome{}, err
	}
	isShell := calls[0].Kind() == permit.Bash
	// The agent's own flow is left to settle what sbx has nothing against. A
	// command is the exception: once it is wrapped, the agent cannot judge it.
	leave := d.Unsettled && (d.Verdict == profile.Ask || agentsMode) && (!isShell || h.Agent == Gemini)
	if d.Unsettled {
		d.Hint = cmp.Or(trustHint(policy), d.Hint)
	}
	var o outcome
	if !leave && (isShell || !d.Allowed()) {
		o = h.spell(d, policy)
	}
	if isShell && o.verdict != profile.Deny && (!calls[0].Unsandboxed() || o.verdict != profile.Ask) {
		line, err := h.wrap(calls[0].Subject, policy, e)
		if err != nil {
			return outcome{}, err
		}
		o.input = maps.Clone(e.Input)
		maps.Copy(o.input, permit.With("command", line))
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
	rank := func(d permit.Decision) int {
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
	for i, c := range calls {
		if one := judge.Decide(c); i == 0 || rank(one) > rank(d) {
			if d = one; len(calls) > 1 {
				d.Part = cmp.Or(d.Part, c.Subject)
			}
		}
	}
	if !counts {
		return d, nil
	}
	return d, talk.update(func(r *record) {
		// A hook that is installed in two files runs twice.
		if before := r.Tally; callID == "" || callID != r.LastCall {
			if r.Count(d.Verdict, d.Reviewed); r.Tally != before {
				r.LastCall = callID
			}
		}
	})
}
