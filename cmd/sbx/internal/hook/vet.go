package hook

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"

	"sbx/internal/layer"
	"sbx/internal/vetted"
	"sbx/profile"
)

// editorOf stands for one model's calls in a conversation. A subagent's run beside those of the agent that has started it.
func editorOf(e *Event, talk conversation) vetted.Editor {
	return vetted.Editor(digest(string(talk), e.Subagent))
}

// endEdits frees commands to make any link of the files that have been edited, if the event shows that those edits are over.
func (h *Hook) endEdits(e *Event, places profile.Places, talk conversation) {
	if talk != "" && (h.Agent.isPrompt(e) || h.Agent.editsAlone && e.isCommand()) {
		vetted.EndEdits(places.Runs(), editorOf(e, talk))
	}
}

// vetter returns [permit.Judge.Vet] for an event's calls.
func vetter(editor vetted.Editor, policy *profile.Policy, referred referrals) func(path string, edits bool) error {
	if runtime.GOOS != "linux" { // no gate would read the record
		return nil
	}
	follower := vetted.Follower{Rules: policy.Files.Rules, Layers: layer.DirOf(policy.Places).Path, Readlink: os.Readlink}
	return func(path string, edits bool) (err error) {
		var opened []string
		for _, r := range referred {
			if r.path == path { // that is what commands call the file, and not what the tool opens
				opened = append(opened, r.given)
			}
		}
		if opened == nil {
			opened = []string{path}
		}
		for _, name := range opened {
			p := vetted.Path{Name: name}
			if edits {
				p.Editor = editor
			}
			err = cmp.Or(err, vetted.Record(policy.Places.Runs(), follower, p))
		}
		if _, misled := errors.AsType[*vetted.Misled](err); misled {
			return fmt.Errorf("%w, and a command could change that link; use the file's own path", err)
		}
		return err
	}
}
