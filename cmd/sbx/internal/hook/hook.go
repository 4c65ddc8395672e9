package hook

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/sweep"
	"sbx/internal/text"
	"sbx/profile"
)

const (
	// Patience is how long the hook may take, a reviewer's and a checkpoint's time apart.
	Patience = 20 * time.Second
	// agentTimeout is what the agent is told to wait.
	agentTimeout = 10 * time.Minute
)

// A Hook answers one event. Any error of its must block the call.
type Hook struct {
	Agent *Agent
	Env   profile.Environ
	// Self is the real path of the sbx binary.
	Self string
	// Beside lists the commands of other hooks that, on the user's word, rewrite nothing.
	Beside []string
	// Enclosed says that the agent, and so the hook, runs inside a sandbox.
	Enclosed bool
	// AgentPID finds the agent's process.
	AgentPID func() int
	// SetPatience is told how long from now the hook may take.
	SetPatience func(time.Duration)
	// OnPrompt is called for each of the person's prompts. It may return a note for them and the model.
	OnPrompt func(policy *profile.Policy, prompt string) (note string)
}

// A Refusal is the reason to give an agent that reads it from standard error, after status 2.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Answer reads an event. The reply is nil if there is nothing to say.
func (h *Hook) Answer(input io.Reader) (Reply, error) {
	reply, err := h.answer(input)
	if err != nil && h.Agent.failure != nil {
		return h.Agent.failure(text.Escape("sbx: " + withHint(err))), nil
	}
	return reply, err
}

func withHint(err error) string {
	if hinted, ok := errors.AsType[*profile.Error](err); ok && hinted.Hint != "" {
		return err.Error() + ". Hint: " + hinted.Hint
	}
	return err.Error()
}

func (h *Hook) answer(input io.Reader) (Reply, error) {
	e, err := h.read(input)
	if err != nil {
		return nil, err
	}
	places, err := profile.Locate(h.Env, "/", "")
	if err != nil {
		return nil, err
	}
	id := cmp.Or(e.Conversation, e.Session)
	if h.isShell() {
		id = h.Env.Get(sessionVariable) // all that the shell has to go by
	}
	if h.Enclosed {
		id = "" // there is nowhere to keep a record
	}
	talk := conversationOf(places, h.Agent.Name, id)
	if h.Agent.isAnswer(e) {
		return h.answered(e, talk)
	}
	h.endEdits(e, places, talk)
	policy, err := h.load(e, talk)
	if err == nil && h.isShell() && !h.Enclosed {
		err = h.brief(e, policy, talk)
	}
	if err != nil {
		return nil, err
	}
	if h.Agent.isPrompt(e) {
		return h.prompted(e, policy, talk)
	}
	note, err := h.catchUp(e, policy, talk)
	if err != nil {
		return nil, err
	}
	o, err := h.judgeAll(e, policy, talk)
	if err != nil {
		return nil, err
	}
	if h.Agent.promptReply == nil && (h.Agent.reply != nil || o.verdict == profile.Deny) {
		first, err := h.orient(policy, talk)
		if err != nil {
			return nil, err
		}
		o.note = paragraphs(o.note, first)
	}
	o.note = paragraphs(o.note, note)
	switch {
	case h.Agent.reply != nil:
		return h.Agent.reply(h.Agent.toolEvent, o), nil
	case o.verdict == profile.Deny:
		return nil, Refusal(paragraphs(o.note, o.reason))
	}
	return nil, nil
}

// judgeAll judges each command of a call that has several. If one is refused, so is the call.
func (h *Hook) judgeAll(e *Event, policy *profile.Policy, talk conversation) (o outcome, err error) {
	if e.known.split == nil {
		return h.judge(e, policy, talk)
	}
	commands, err := e.known.split(e.Input)
	for i := 0; i < len(commands) && err == nil; i++ {
		one := *e
		one.Input, one.CallID = permit.With("command", commands[i]), fmt.Sprint(e.CallID, " ", i)
		if o, err = h.judge(&one, policy, talk); o.verdict == profile.Deny {
			return o, err
		}
		commands[i] = cmp.Or(o.input.Text("command"), commands[i])
	}
	return outcome{input: e.known.join(commands)}, err
}

func (h *Hook) judge(e *Event, policy *profile.Policy, talk conversation) (outcome, error) {
	if h.Enclosed {
		return h.judgeEnclosed(e, policy)
	}
	given := strings.TrimSpace(e.Input.Text("command"))
	o, taken, err := h.allowing(e, policy, talk)
	if !taken {
		o, err = h.decide(e, policy, talk)
	}
	if line := o.input.Text("command"); h.dropsRewrite(o) && line != "" && line != given {
		return outcome{verdict: profile.Deny, reason: "sbx: this command is not forbidden, but it has to go through sbx. Call the tool again, with exactly this as the command:\n" + line +
			"\nThat is a new call, and no retry of this one"}, err // goose adds a full stop, and forbids a retry
	}
	return o, err
}

// load reads the project's settings, wherever the agent's shell has got to.
func (h *Hook) load(e *Event, talk conversation) (*profile.Policy, error) {
	workspace := h.Agent.project(e, h.Env)
	if workspace == "" {
		var err error
		if workspace, err = talk.firstDir(fspath.RealPath(e.Dir)); err != nil {
			return nil, err
		}
	}
	if !filepath.IsAbs(workspace) {
		return nil, fmt.Errorf("the project directory %q is not an absolute path", workspace)
	}
	dir := e.Dir
	if e.known.as == "Bash" {
		dir = e.shellDir()
	}
	opts := profile.Options{Env: h.Env, Dir: dir, Workspace: workspace, ForAgent: true, ForCalls: !h.Agent.isPrompt(e)}
	opts.SearchLater = slices.Contains([]permit.Kind{permit.Bash, permit.Read, permit.WebFetch}, permit.Call{Tool: e.known.as}.Kind())
	if _, err := profile.Locate(h.Env, dir, ""); err != nil {
		opts.Dir = workspace // a command has removed it, and the agent has yet to notice
	}
	return profile.Load(opts)
}

func (h *Hook) prompted(e *Event, policy *profile.Policy, talk conversation) (Reply, error) {
	if e.Prompt == "" && h.Agent.promptsAfterTools {
		return nil, nil
	}
	if why := h.disclosingSkill(e, policy); why != "" && !h.Enclosed {
		return nil, errors.New(why)
	}
	message, err := h.beginTurn(e.Prompt, policy, talk)
	if err != nil || h.Agent.promptReply == nil {
		return nil, err
	}
	first, err := h.orient(policy, talk)
	if err != nil {
		return nil, err
	}
	return h.Agent.promptReply(e.Name, outcome{message: message, note: paragraphs(first, message)}), nil
}

// catchUp takes the checkpoints that a call needs and no prompt has: those of an agent
// that tells of no prompts, and of another worktree that it has moved into.
func (h *Hook) catchUp(e *Event, policy *profile.Policy, talk conversation) (note string, err error) {
	moved := policy.MovedTo()
	if h.Enclosed || h.Agent.promptEvent != "" && moved == "" {
		return "", nil
	}
	r, err := talk.read()
	if err != nil {
		return "", err
	}
	defer h.SetPatience(Patience)
	label := "before " + h.Agent.title + " began work"
	var stored []storedPrompt
	if h.Agent.storedPrompts != nil {
		stored = h.Agent.storedPrompts(e, h.Env, policy.Places)
	}
	for _, p := range stored {
		if !strings.Contains(r.Prompts, p.id) {
			e.opensTurn, label, r.Prompts = true, cmp.Or(p.text, label), r.Prompts+p.id+" "
		}
	}
	switch kind := (permit.Call{Tool: e.known.as}).Kind(); {
	case h.Agent.promptEvent == "" && (!r.Oriented || e.opensTurn):
		if note, err = h.beginTurn(label, policy, talk); err == nil {
			err = talk.update(func(kept *record) { kept.Prompts = r.Prompts })
		}
		if r.Recorded = ""; err != nil {
			return "", err
		}
	case h.Agent.storedPrompts != nil && stored == nil && kind != permit.Read && kind != permit.WebFetch:
		// With no records, any call that can change files may be the first after a prompt.
		h.SetPatience(h.Agent.patience())
		note, r.Recorded = h.OnPrompt(policy, "before "+h.Agent.title+"'s "+e.Tool), ""
	}
	if moved == "" || moved == r.Recorded {
		return note, nil
	}
	there, err := profile.Load(profile.Options{Env: h.Env, Dir: moved})
	if err != nil {
		return "", err
	}
	h.SetPatience(h.Agent.patience())
	return paragraphs(note, h.OnPrompt(there, label)), talk.update(func(r *record) { r.Recorded = moved })
}

func (h *Hook) beginTurn(prompt string, policy *profile.Policy, talk conversation) (note string, err error) {
	if h.Enclosed {
		return "", nil
	}
	h.SetPatience(h.Agent.patience())
	sweep.SearchInstructions(policy) // the user may have added some
	// A person has spoken, so the refusals before are not in a row with those after.
	if err := talk.update(func(r *record) { r.InARow, r.Recorded = 0, "" }); err != nil {
		return "", err
	}
	return h.OnPrompt(policy, prompt), nil
}

// orient returns the note about the sandbox, once in a conversation.
func (h *Hook) orient(policy *profile.Policy, talk conversation) (note string, err error) {
	var first bool
	if err = talk.update(func(r *record) { first, r.Oriented = !r.Oriented, true }); first && !h.Enclosed {
		note = orientation(policy)
	}
	return note, err
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(s string) bool { return s == "" }), "\n")
}
