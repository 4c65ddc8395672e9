package checkpoint

import (
	"errors"
	"fmt"

	"sbx/internal/text"
	"sbx/profile"
)

// AtPrompt records the workspace before an agent acts on a prompt. It never
// fails the prompt: it returns a note for the person and the model that says
// what a rewind could not bring back, or "" if the checkpoint is whole.
func AtPrompt(policy *profile.Policy, prompt string) (note string) {
	_, err := Record(policy, prompt, nil)
	if err == nil || errors.Is(err, ErrTooBroad) { // a workspace that is too broad to record is also read-only
		return ""
	}
	return text.Escape(fmt.Sprintf("sbx: this prompt has no checkpoint, so `sbx rewind` cannot come back to it: %v.", err))
}
