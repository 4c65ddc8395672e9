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

// An agent's own tools run outside the sandbox, where they would use the host's file in place of the one that commands see in a layer.
// So a call goes ahead only if it names the right file. Where the agent is sure to take another input, the hook puts that path in
// first. Otherwise the refusal gives it to the model.

// A referral is a path of a call's that a layer concerns.
type referral struct {
	*view.View
	// path is where the call leads for a command, and given how it spells that.
	path, given string
	edits       bool
	// policy is the one to judge the call by.
	policy *profile.Policy
}

type referrals []*referral

// A referrer works out the referral for each path of one event, once.
type referrer struct {
	policy *profile.Policy
	env    profile.Environ
	// own are the agent's own files.
	own []rules.Pattern
	// known has the result for each tool and path.
	known map[[2]string]*referral
}

func (h *Hook) referrer(e *Event, policy *profile.Policy) *referrer {
	return &referrer{policy, h.Env, h.Agent.own(e, h.Env, policy.Places), map[[2]string]*referral{}}
}

// referral returns nil if the tool is to have the host's file, under the rules for that.
func (f *referrer) referral(call permit.Call) (*referral, error) {
	key := [2]string{call.Tool, call.Subject}
	if r, ok := f.known[key]; ok || leavesItsDir(call) {
		return r, nil
	}
	var r *referral
	if v := view.ForTool(f.policy, f.env, call); v != nil {
		path, layered, err := v.Follow(call)
		if err != nil {
			v.Close()
			return nil, err
		}
		r = &referral{v, path, fspath.Absolute(f.policy.Places.Dir, call.Subject), call.Kind() == permit.Edit, layered}
		if !r.isNeeded(slices.ContainsFunc(f.own, func(p rules.Pattern) bool { return p.Covers(path) })) {
			v.Close()
			r = nil
		}
	}
	f.known[key] = r
	return r, nil
}

func (f *referrer) close() {
	for _, r := range f.known {
		if r != nil {
			r.Close()
		}
	}
}

// leavesItsDir reports whether a search's pattern could lead out of any directory that it was sent to.
func leavesItsDir(call permit.Call) bool {
	pattern := cmp.Or(call.Input.Text("pattern"), call.Input.Text("glob_pattern"))
	return call.Tool == "Glob" && (strings.Contains(pattern, "..") || strings.HasPrefix(pattern, "/"))
}

func (r *referral) isNeeded(agentsOwn bool) bool {
	_, exists := r.Own(r.path)
	return r.AskedForOwn && r.given != r.path || r.edits && !agentsOwn || exists || r.Removed(r.path) || r.path != fspath.RealPath(r.given)
}

// target returns the path that a tool has to use, or "" if a command has removed the file.
func (r *referral) target() string {
	own, exists := r.Own(r.path)
	host, err := os.Stat(r.path)
	switch {
	case r.edits:
		return cmp.Or(own, r.path)
	case !exists && r.Removed(r.path):
		return ""
	case !exists, r.given != own && err == nil && host.IsDir(): // no one directory out here has the files of both
		return r.path
	}
	return own
}

// redirected returns the call's input with the target of each path, or nil if none differs or the agent might not take it.
// Nothing rests on its finding them all: the result is judged like any other input.
func (h *Hook) redirected(e *Event, f *referrer) permit.Input {
	// To remove the workspace's own file would only bring back the host's.
	if !h.Agent.takesPath || e.known.removes {
		return nil
	}
	var differs bool
	input := e.withPaths(func(path string) string {
		r, _ := f.referral(permit.Call{Tool: e.known.as, Subject: path, Input: e.Input}) // judging meets the error again
		if r == nil {
			return path
		}
		if target := r.target(); target != "" && target != r.given {
			path, differs = target, true
		}
		return path
	})
	if !differs || !h.keepsRewrite(e, f.policy) {
		return nil
	}
	return input
}

// refer points each call that a layer concerns at the path that commands know, and returns the policy to judge the calls by.
func (f *referrer) refer(calls []permit.Call) (all referrals, _ *profile.Policy, err error) {
	judgedBy := f.policy
	for i, call := range calls {
		r, err := f.referral(call)
		if r != nil {
			all = append(all, r)
			calls[i], err = permit.NewCall(call.Tool, call.Input.With(permit.MainField(call.Tool), r.path))
		}
		if err != nil {
			return all, nil, err
		} else if r != nil && r.policy != f.policy {
			judgedBy = r.policy
		}
	}
	return all, judgedBy, nil
}

// follow refuses a call that the rules have let through, unless each of its paths is the one to use.
func (h *Hook) follow(all referrals, e *Event, o outcome, policy *profile.Policy) (outcome, error) {
	var advice string
	for _, r := range all {
		own, existed := r.Own(r.path)
		// An agent that checks edits will not overwrite a copy that the model has not read.
		if keep := !h.Agent.checksEditsFirst || e.known.as != "Write"; r.edits && own != "" {
			if err := r.Ready(r.path, keep); err != nil {
				return o, fmt.Errorf("cannot make the workspace's own %s: %w", r.path, err)
			}
		}
		kept := fmt.Sprintf("sbx keeps this workspace's %s at %s. ", r.path, own)
		switch target := r.target(); {
		case target == "":
			advice += "A command has removed " + r.path + ". "
		case target != r.given && (r.edits || target != fspath.RealPath(r.given)), h.dropsRewrite(o):
			if target != own {
				kept = fmt.Sprintf("For a command, %s is %s. ", r.given, r.path)
			}
			advice += kept
		case target != own && existed:
			o.note = fmt.Sprintf("The files that commands have written in %s are not included. They are in %s.", r.path, own)
		case !h.Agent.checksEditsFirst || target != own || !r.IsTemp(r.path) || !r.edits && e.known.as != "Read":
		default:
			o.note = kept + "Use that path with the Edit tool. Sandboxed commands find the file at either. One that runs outside the sandbox finds it " +
				"only at the second: keep files that both need in the sandbox's $TMPDIR, " + policy.Places.Temp + "."
			if r.edits && !existed && fspath.Exists(own) {
				return outcome{verdict: profile.Deny, reason: text.Escape(o.note + " Read it at the second path first.")}, nil
			}
		}
	}
	if advice == "" {
		return o, nil
	}
	return outcome{verdict: profile.Deny, reason: text.Escape(advice + "Call the tool again with that path, or use a shell command, which finds the file at either. " +
		"Tools and commands have the same paths in the sandbox's $TMPDIR, " + policy.Places.Temp + ".")}, nil
}
