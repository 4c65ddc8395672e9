package hook

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sbx/cmd/sbx/internal/allow"
	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// A model's `sbx allow` never runs as a command. The hook works out what it would open, and has the agent ask
// in those words. It leaves the shell a pass with the request and a digest of the words. If the person says yes,
// the shell gets the pass's text, and carries out the request itself, provided that it still means the same.
// Another agent's shell is outside the sandbox, and gets `sbx allow` itself with that digest. The model
// gains nothing by sending the same line, since that too becomes a question.

// maxQuestion is what an agent's dialog can be trusted to show whole.
const maxQuestion = 6000

// allowing answers a command that calls `sbx allow`. For any other call, taken is false.
func (h *Hook) allowing(e *Event, policy *profile.Policy, talk conversation) (o outcome, taken bool, err error) {
	command := e.Input.Text("command")
	if h.Agent.isQuestion(e) {
		command = h.Agent.questions.allowIn(e.Input)
	} else if !e.isCommand() {
		return o, false, nil
	}
	words, alone := h.allowWords(command)
	if words == nil {
		return o, false, nil
	}
	r, err := allow.Parse(words[1:])
	switch d, forbidden := permit.Forbidden(policy, command); {
	case errors.Is(err, pflag.ErrHelp):
		return o, false, nil
	case forbidden:
		return h.spell(d, policy), true, nil
	case !alone || e.known.as == "Monitor":
		return refusal("sbx allow works only as a whole command of the shell tool. Run exactly one, with plain words and nothing before or after it"), true, nil
	}
	var p allow.Proposal
	if err == nil {
		p, err = h.propose(r, policy)
	}
	if err != nil {
		return refusal(withHint(err)), true, nil
	}
	o, err = h.put(r, p, e, policy, talk)
	return o, true, err
}

func refusal(why string) outcome {
	return outcome{verdict: profile.Deny, reason: text.Escape("sbx refused this call: " + why)}
}

// allowWords returns the arguments of the line's first `sbx allow`, or nil, and whether the line is nothing else.
func (h *Hook) allowWords(command string) (words []string, alone bool) {
	line := shell.Parse(command)
	for _, c := range line.Commands {
		if allow.IsCall(c, h.Self) {
			// Models add that to most commands, and here it changes nothing.
			whole := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(command), " 2>&1"))
			plain := !slices.ContainsFunc(c.Words, func(w shell.Word) bool { return w.Dynamic })
			return c.Args(), line.Err == nil && plain && c.Via == nil && slices.Equal(strings.Fields(shell.Source(c.Words)), strings.Fields(whole))
		}
	}
	return nil, false
}

// propose ties a request to the conversation's workspace.
func (h *Hook) propose(r *allow.Request, policy *profile.Policy) (allow.Proposal, error) {
	r.Env, r.Dir = h.Env, policy.Places.Dir
	if r.Workspace != "" {
		if places, err := r.Places(); err != nil || places.Workspace != policy.Places.Workspace {
			return allow.Proposal{}, errors.New("an agent can ask only about its own workspace, " + policy.Places.Workspace)
		}
	}
	r.Workspace = policy.Places.Workspace
	return r.Propose()
}

// put has the agent ask about a proposal, or else gives the model the line for its user.
func (h *Hook) put(r *allow.Request, p allow.Proposal, e *Event, policy *profile.Policy, talk conversation) (outcome, error) {
	asks, byHand := len(p.Summary) > 0, "`"+r.String()+" --workspace "+text.Quote(r.Workspace)+"`"
	if !asks && !h.isShell() { // it would only print, and no sandbox could read what it needs
		var answer strings.Builder
		err := p.Do(&answer)
		return outcome{verdict: profile.Deny, reason: "sbx has answered in place of the command:\n" + answer.String()}, err
	}
	if why := h.whyNobodyIsAsked(e, policy, len(p.Text())); asks && why != "" {
		return refusal(fmt.Sprintf("it needs a person's yes, and %s. Ask the user to run this in a terminal of their own: %s", why, byHand)), nil
	}
	if err := h.checkEnforcement(e, policy); err != nil {
		return outcome{}, err
	}
	if h.Agent.questions != nil {
		return h.putQuestion(r, p, e, talk, byHand)
	} else if !h.isShell() {
		return h.putLine(r, p, e, byHand), nil
	}
	h.outwaitRivals(policy)
	command, err := talk.issue(pass{Route: Allowing, Command: r.String(), Request: r, Digest: p.Digest(), Asker: e.Subagent, Call: e.CallID}, true)
	// Nothing of the model's is left in the call, not even its description, which the agent shows with the question.
	o := outcome{verdict: profile.Allow, reason: "sbx: it changes nothing", input: permit.With("command", command)}
	if asks {
		o.verdict, o.input = profile.Ask, o.input.With("description", "sbx: "+text.Escape(p.Summary[0]))
		o.reason = question(p, byHand)
	}
	return o, err
}

func question(p allow.Proposal, byHand string) string {
	return "sbx: " + p.Text() + "\nIf nobody can be asked here, the user can run " + text.Escape(byHand) + " in a terminal."
}

// putLine asks about the line that carries out a proposal.
func (h *Hook) putLine(r *allow.Request, p allow.Proposal, e *Event, byHand string) outcome {
	line := text.Quote(h.Self) + strings.TrimPrefix(r.String(), "sbx") + " --workspace " + text.Quote(r.Workspace) + " --approved " + p.Digest()
	if strings.ContainsFunc(line, isUntypable) {
		return refusal("it names a path that cannot be given safely to this agent's shell. Ask the user to run this in a terminal of their own: " + byHand)
	}
	// The tool may insist on the parameters that describe a call, but the model's words are no part of the question.
	input := e.Input.With("command", line)
	for _, name := range []string{"description", "explanation", "goal"} {
		if input[name] != nil {
			input = input.With(name, "sbx: "+text.Escape(p.Summary[0]))
		}
	}
	return outcome{verdict: profile.Ask, reason: question(p, byHand), input: input, outside: true}
}

// whyNobodyIsAsked says why a question of that length might not reach a person, or returns "".
func (h *Hook) whyNobodyIsAsked(e *Event, policy *profile.Policy, length int) string {
	switch {
	case !h.Agent.asks && h.Agent.questions == nil:
		return "a hook cannot ask for one in " + h.Agent.Name
	case h.Agent.takesPrefix && !h.isShell():
		return "sbx can ask for one only as " + h.Agent.title + "'s shell, which `sbx hook install " + h.Agent.Name + "` makes it"
	case policy.Network.NoPrompts != nil:
		return "nobody is asked because of " + policy.Network.NoPrompts.String()
	case e.Mode == string(permit.DontAsk):
		return "the dontAsk mode asks nobody"
	case length > maxQuestion:
		return "there is too much to show in a question"
	}
	return h.standIn(e, policy)
}

// standIn says which other hook could answer the agent's question in place of the person, or returns "".
func (h *Hook) standIn(e *Event, policy *profile.Policy) string {
	files, err := h.allHooks(policy)
	if err != nil {
		return "sbx cannot tell whether another hook would answer for them: " + err.Error()
	}
	for _, f := range files {
		for _, other := range f.on("PermissionRequest") {
			if other.matches(e.known) && !other.Async && !slices.Contains(h.Beside, other.name()) {
				return fmt.Sprintf("the PermissionRequest hook %q in %s could answer for them", other.name(), f.path)
			}
		}
	}
	return ""
}
