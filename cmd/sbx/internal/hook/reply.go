package hook

import (
	"cmp"
	"fmt"

	"sbx/internal/permit"
	"sbx/internal/text"
	"sbx/profile"
)

// An outcome is what the hook tells the agent.
type outcome struct {
	// verdict is "" to leave the decision to the agent.
	verdict profile.Verdict
	reason  string
	// input, if set, replaces the call's.
	input permit.Input
	// note is for the model.
	note string
}

// A Reply is the hook's output. Each agent reads some of the fields.
type Reply struct {
	Specific *specific `json:"hookSpecificOutput,omitempty"`
	// Message is shown to the person.
	Message string `json:"systemMessage,omitempty"`

	// Gemini CLI.
	Decision profile.Verdict `json:"decision,omitempty"`
	Reason   string          `json:"reason,omitempty"`

	// Cursor.
	Permission   profile.Verdict `json:"permission,omitempty"`
	UserMessage  string          `json:"user_message,omitempty"`
	AgentMessage string          `json:"agent_message,omitempty"`
	UpdatedInput permit.Input    `json:"updated_input,omitempty"`
	Continue     bool            `json:"continue,omitempty"`
}

type specific struct {
	Event        string          `json:"hookEventName"`
	Decision     profile.Verdict `json:"permissionDecision,omitempty"`
	Reason       string          `json:"permissionDecisionReason,omitempty"`
	UpdatedInput permit.Input    `json:"updatedInput,omitempty"`
	ToolInput    permit.Input    `json:"tool_input,omitempty"`
	// Context is shown to the model.
	Context string `json:"additionalContext,omitempty"`
}

// promptReply lets a prompt go on, with a note if there is one. Cursor has no way to give that to the model.
func (a Agent) promptReply(note string) *Reply {
	_, event := a.events()
	switch {
	case a == Cursor:
		return &Reply{Continue: true, UserMessage: note}
	case note == "":
		return nil
	}
	return &Reply{Message: note, Specific: &specific{Event: event, Context: note}}
}

// reply returns nil if there is nothing to say.
func (a Agent) reply(o outcome) *Reply {
	event, _ := a.events()
	switch {
	case a == Cursor && o.verdict == profile.Deny:
		return &Reply{Permission: o.verdict, UserMessage: o.reason, AgentMessage: o.reason}
	case a == Cursor:
		return &Reply{Permission: o.verdict, UpdatedInput: o.input} // it takes no output for a failure
	case o.verdict == "" && o.input == nil && o.note == "":
		return nil
	case a == Gemini && o.verdict == profile.Deny:
		return &Reply{Decision: o.verdict, Reason: o.reason}
	case a == Gemini:
		return &Reply{Specific: &specific{Event: event, ToolInput: o.input}}
	case a == Codex && o.verdict == profile.Allow:
		o.reason = ""
	}
	return &Reply{Specific: &specific{Event: event, Decision: o.verdict, Reason: o.reason, UpdatedInput: o.input, Context: o.note}}
}

// spell words a decision. Only Claude Code is known to honour "ask".
func (h *Hook) spell(d permit.Decision, policy *profile.Policy) outcome {
	o := outcome{verdict: d.Verdict, reason: "sbx: " + d.Why()}
	if d.Verdict == profile.Deny {
		o.reason = "sbx refused this call: " + d.Why()
	}
	if d.Verdict == profile.Ask && h.Agent != Claude {
		o.verdict, o.reason = profile.Deny, fmt.Sprintf("sbx refused this call: %s. It needs a person's yes, which a hook cannot ask for in %s", d.Why(), h.Agent)
		if d.Personal {
			d.Hint = d.Lasting
		} else if d.Unsettled && policy.Permissions.AutoAllowSandboxed {
			d.Hint = cmp.Or(d.Hint, "add an allow rule: autoAllowBashIfSandboxed does not cover this line")
		} else if d.Unsettled {
			d.Hint = cmp.Or(d.Hint, `add an allow rule, or set "autoAllowBashIfSandboxed": true`)
		}
	}
	if d.Hint != "" {
		o.reason += ". Hint for the user: " + d.Hint
	}
	o.reason = text.Escape(o.reason)
	return o
}
