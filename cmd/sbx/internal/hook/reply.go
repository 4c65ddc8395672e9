package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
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
	// outside says that the input's command is sbx's own, and is to run with no sandbox after a yes.
	outside bool
	// note is for the model, and message for the person.
	note, message string
}

// A Reply is the hook's output.
type Reply []byte

func encode[T any](reply T) Reply {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(reply) // it holds text, and JSON that has been parsed
	return out.Bytes()
}

// A claudeOutput is a reply in Claude Code's format, which other agents have taken up.
type claudeOutput struct {
	Specific specific `json:"hookSpecificOutput"`
	Message  string   `json:"systemMessage,omitempty"`
}

type specific struct {
	Event        string          `json:"hookEventName"`
	Decision     profile.Verdict `json:"permissionDecision,omitempty"`
	Reason       string          `json:"permissionDecisionReason,omitempty"`
	UpdatedInput permit.Input    `json:"updatedInput,omitempty"`
	Context      string          `json:"additionalContext,omitempty"`
}

func (o outcome) isSilent() bool { return o.verdict == "" && o.input == nil && o.note == "" }

func claudeReply(event string, o outcome) Reply {
	if o.isSilent() {
		return nil
	}
	return encode(claudeOutput{specific{event, o.verdict, o.reason, o.input, o.note}, o.message})
}

// spell words a decision.
func (h *Hook) spell(d permit.Decision, policy *profile.Policy) outcome {
	o := outcome{verdict: d.Verdict, reason: "sbx: " + d.Why()}
	if d.Verdict == profile.Deny {
		o.reason = "sbx refused this call: " + d.Why()
	}
	if d.Verdict == profile.Ask && !h.Agent.asks {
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
