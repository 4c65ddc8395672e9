package hook

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/fspath"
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
	Agent *Agent
	Env   profile.Environ
	// Self is the real path of the sbx binary.
	Self string
	// Beside lists the commands of other hooks that, on the user's word, rewrite nothing.
	Beside []string
	// SetPatience is told how long from now the hook may take.
	SetPatience func(time.Duration)
	// OnPrompt is called for each of the person's prompts. It may return a note for them and the model.
	OnPrompt func(policy *profile.Policy, prompt string) (note string)
}

// Answer reads an event. The reply is nil if there is nothing to say.
func (h *Hook) Answer(input io.Reader) (Reply, error) {
	e, err := h.Agent.read(input)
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
	talk := conversationOf(places, h.Agent, id)
	policy, err := h.load(e, talk)
	if err == nil && h.isShell() {
		err = h.brief(e, policy, talk)
	}
	if err != nil {
		return nil, err
	}
	if e.Name == h.Agent.promptEvent {
		return h.prompted(e, policy, talk)
	}
	o, taken, err := h.allowing(e, policy, talk)
	if !taken {
		o, err = h.decide(e, policy, talk)
	}
	if err != nil {
		return nil, err
	}
	return h.Agent.reply(h.Agent.toolEvent, o), nil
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
	opts := profile.Options{Env: h.Env, Dir: dir, Workspace: workspace, ForAgent: true}
	if _, err := profile.Locate(h.Env, dir, ""); err != nil {
		opts.Dir = workspace // a command has removed it, and the agent has yet to notice
	}
	return profile.Load(opts)
}

func (h *Hook) prompted(e *Event, policy *profile.Policy, talk conversation) (Reply, error) {
	h.SetPatience(agentTimeout - Patience)
	// A person has spoken, so the refusals before are not in a row with those after.
	var first bool
	if err := talk.update(func(r *record) { first, r.Oriented, r.InARow = !r.Oriented, true, 0 }); err != nil {
		return nil, err
	}
	o := outcome{message: h.OnPrompt(policy, e.Prompt)}
	if o.note = o.message; first {
		o.note = strings.TrimSpace(orientation(policy) + "\n" + o.note)
	}
	return h.Agent.promptReply(e.Name, o), nil
}
