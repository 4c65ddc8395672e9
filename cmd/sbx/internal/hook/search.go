package hook

import (
	"slices"
	"strings"

	"sbx/internal/text"
	"sbx/profile"
)

// narrowsGrep reports whether the call is one of Claude Code's Grep, whose "glob" can leave files out, and no other hook could undo that.
func (h *Hook) narrowsGrep(e *Event, policy *profile.Policy) bool {
	if h.Agent.Name != Claude || e.Tool != "Grep" {
		return false
	}
	files, err := h.Agent.settings(policy, h.Env)
	return err == nil && len(h.rivals(slices.Concat(files, h.otherSources(policy.Places)), e.Tool)) == 0
}

// withoutHidden adds the globs to a Grep as exclusions. They come last, where ripgrep lets them win.
func withoutHidden(e *Event, o outcome, globs []string) outcome {
	const named = 10
	o.input = e.Input.With("glob", strings.TrimSpace(e.Input.Text("glob")+" !"+strings.Join(globs, " !")))
	list := strings.Join(globs[:min(len(globs), named)], ", ")
	if len(globs) > named {
		list += " and more"
	}
	o.note = text.Escape("sbx: the settings hide some files, so this search leaves out " + list)
	return o
}
