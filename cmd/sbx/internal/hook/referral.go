package hook

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"sbx/cmd/sbx/internal/view"
	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/internal/text"
	"sbx/profile"
)

// A referral stands in for a [detour] where the hook cannot count on a rewrite. A call that would use the host's file
// in place of the one that commands see is refused, with the path of that one. A call that names that path is let through.
type referral struct {
	*view.View
	// path is where the call leads for a command, and given how it spells that.
	path, given string
	edits       bool
}

type referrals []referral

// refer points each call that a layer concerns at the path that commands know, and returns the policy to judge the calls by.
func (h *Hook) refer(e *Event, calls []permit.Call, policy *profile.Policy) (all referrals, _ *profile.Policy, err error) {
	judgedBy := policy
	for i, call := range calls {
		edits := call.Kind() == permit.Edit
		if h.Agent.takesPath && !edits || leavesItsDir(call) {
			continue
		}
		v := view.ForTool(policy, h.Env, call)
		if v == nil {
			continue
		}
		path, layered, err := v.Follow(call)
		r := referral{v, path, fspath.Absolute(policy.Places.Dir, call.Subject), edits}
		agents := slices.ContainsFunc(h.Agent.own(e, h.Env, policy.Places), func(p rules.Pattern) bool { return p.Covers(path) })
		if err == nil && !r.isNeeded(agents) {
			v.Close()
			continue
		}
		if all = append(all, r); err == nil {
			calls[i], err = permit.NewCall(call.Tool, call.Input.With(permit.MainField(call.Tool), path))
		}
		if err != nil {
			return all, nil, err
		} else if layered != policy {
			judgedBy = layered
		}
	}
	return all, judgedBy, nil
}

func (r referral) isNeeded(agentsOwn bool) bool {
	own, exists := r.Own(r.path)
	host, err := os.Stat(r.path)
	switch {
	case r.given == own || r.edits && !agentsOwn:
		return true
	case !r.edits && err == nil && host.IsDir(): // no one directory out here has the files of both
		return r.path != fspath.RealPath(r.given)
	}
	return exists || r.Removed(r.path) || r.path != fspath.RealPath(r.given)
}

func (all referrals) close() {
	for _, r := range all {
		r.Close()
	}
}

// take refuses a call that the rules have let through, unless each of its paths is the one to use.
func (all referrals) take(o outcome, policy *profile.Policy) (outcome, error) {
	var advice string
	for _, r := range all {
		own, _ := r.Own(r.path)
		if r.edits && own != "" {
			if err := r.Ready(r.path, true); err != nil {
				return o, fmt.Errorf("cannot make the workspace's own %s: %w", r.path, err)
			}
		}
		switch _, exists := r.Own(r.path); {
		case r.given == own && (r.edits || exists):
		case r.edits || exists:
			advice += fmt.Sprintf("sbx keeps this workspace's %s at %s. ", r.path, cmp.Or(own, r.path))
		case r.Removed(r.path):
			advice += "A command has removed " + r.path + ". "
		default:
			advice += fmt.Sprintf("For a command, %s is %s. ", r.given, r.path)
		}
	}
	if advice == "" {
		return o, nil
	}
	return outcome{verdict: profile.Deny, reason: text.Escape(advice + "Call the tool again with that path, or use a shell command, which finds the file at either. " +
		"Tools and commands have the same paths in the sandbox's $TMPDIR, " + policy.Places.Temp + ".")}, nil
}
