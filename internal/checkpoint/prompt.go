package checkpoint

import (
	"errors"
	"fmt"
	"time"

	"sbx/internal/text"
	"sbx/profile"
)

// promptTime is how long the workspace is read for a prompt. The prompt waits at most twice as long.
const promptTime = 8 * time.Second

// AtPrompt records the workspace before an agent acts on a prompt. It never
// fails the prompt: it returns a note for the person and the model that says
// what a rewind could not bring back, or "" if the checkpoint is whole.
//
// What does not fit the time or the size limit is not recorded at all: read
// once the agent is at work, it would not be the state at the prompt. The next
// prompt goes on from there. The process should end soon after this returns.
func AtPrompt(policy *profile.Policy, prompt string) (note string) {
	return text.Escape(atPrompt(policy, prompt, promptTime))
}

func atPrompt(policy *profile.Policy, prompt string, allowed time.Duration) string {
	type outcome struct {
		Checkpoint
		err error
	}
	// Locks and disks can take any time, so the work runs apart. It reads nothing past its deadline.
	recorded, ended := make(chan outcome, 1), make(chan struct{})
	limit := budget{allowed: allowed, deadline: time.Now().Add(allowed)}
	go func() {
		defer close(ended)
		s, err := Open(policy, nil)
		if err != nil {
			recorded <- outcome{err: err}
			return
		}
		defer s.Close()
		c, err := s.record(prompt, limit)
		if recorded <- (outcome{c, err}); err == nil {
			_ = s.pruneIfDue() // a later checkpoint tries again
		}
	}()
	select {
	case <-ended:
	case <-time.After(2 * allowed):
	}
	o := outcome{err: errLate}
	select {
	case o = <-recorded:
	default:
	}
	switch {
	case errors.Is(o.err, ErrTooBroad): // such a workspace is also read-only
		return ""
	case o.err != nil:
		return fmt.Sprintf("sbx: this prompt has no checkpoint, so `sbx rewind` cannot come back to it: %v. To try again, run `sbx checkpoint` in a terminal.", o.err)
	case o.NotCovered != "":
		return fmt.Sprintf("sbx: checkpoint %d does not cover %s, for lack of time or room, so `sbx rewind` cannot undo changes there. "+
			"`sbx checkpoint`, in a terminal, records the rest or says why not.", o.ID, o.NotCovered)
	}
	return ""
}
