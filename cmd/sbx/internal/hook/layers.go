package hook

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"sbx/cmd/sbx/internal/view"
	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/profile"
)

// A detour sends one of the agent's own tools, which run outside, to the file that its commands see in a layer.
type detour struct {
	*view.View
	// field is the parameter that has the path, and path is where that leads for a command.
	field, path string
	edits       bool
	// policy is the one to judge the call by.
	policy *profile.Policy
}

// detour returns nil if the tool is to have the host's file, under the rules for that.
func (h *Hook) detour(e *Event, policy *profile.Policy) (*detour, error) {
	call, err := permit.NewCall(e.Tool, e.Input)
	if err != nil || !h.Agent.takesPath || leavesItsDir(call) {
		return nil, nil
	}
	v := view.ForTool(policy, h.Env, call)
	if v == nil {
		return nil, nil
	}
	d := &detour{View: v, field: permit.MainField(e.Tool), edits: call.Kind() == permit.Edit}
	if d.path, d.policy, err = v.Follow(call); err != nil {
		v.Close()
		return nil, err
	}
	_, exists := v.Own(d.path)
	needed := exists || v.Removed(d.path) || d.path != fspath.Absolute(policy.Places.Dir, call.Subject)
	if d.edits {
		agents := slices.ContainsFunc(h.Agent.own(e, h.Env, policy.Places), func(p rules.Pattern) bool { return p.Covers(d.path) })
		// If the agent kept another hook's rewrite, the host's file would be written.
		files, err := h.Agent.settings(policy, h.Env)
		needed = (needed || !agents) && err == nil && len(h.rivals(slices.Concat(files, h.otherSources(policy.Places)), e.Tool)) == 0
	}
	if !needed {
		v.Close()
		return nil, nil
	}
	return d, nil
}

// leavesItsDir reports whether a search's pattern could lead out of any directory that it was sent to.
func leavesItsDir(call permit.Call) bool {
	pattern := cmp.Or(call.Input.Text("pattern"), call.Input.Text("glob_pattern"))
	return call.Tool == "Glob" && (strings.Contains(pattern, "..") || strings.HasPrefix(pattern, "/"))
}

// take adds the new path to the outcome of a call that has not been refused.
func (d *detour) take(e *Event, o outcome) (outcome, error) {
	own, exists := d.Own(d.path)
	host, err := os.Stat(d.path)
	// Claude Code checks an edit against the file at the model's path before it asks the hook, and again at the new path.
	advice := fmt.Sprintf("sbx keeps this workspace's %s at %s. Use that path with the Edit tool. Sandboxed commands find the file at either. "+
		"One that runs outside the sandbox finds it only at the second: keep files that both need in the sandbox's $TMPDIR, %s.", d.path, own, d.policy.Places.Temp)
	switch {
	case own == "" || !d.edits && !exists && !d.Removed(d.path):
		own = d.path
	case d.edits:
		if err := d.Ready(d.path, e.Tool != "Write"); err != nil {
			return o, fmt.Errorf("cannot make the workspace's own %s: %w", d.path, err)
		} else if e.Tool != "Write" && !exists && fspath.Exists(own) {
			return outcome{verdict: profile.Deny, reason: text.Escape(advice + " Read it at the second path first.")}, nil
		}
		o.note = advice
	case !exists:
		return outcome{verdict: profile.Deny, reason: text.Escape("sbx: a command has removed " + d.path)}, nil
	case err == nil && host.IsDir():
		// No one directory out here has the files of both.
		o.note = fmt.Sprintf("The files that commands have written in %s are not included. They are in %s.", d.path, own)
		own = d.path
	case e.Tool == "Read" && d.IsTemp(d.path):
		o.note = advice
	}
	o.input = e.Input.With(d.field, own)
	return o, nil
}
