package permit

import (
	"slices"
	"strings"

	"sbx/internal/permrule"
	"sbx/internal/shell"
	"sbx/profile"
)

// A lineJudge judges one command line.
type lineJudge struct {
	*Judge
	call Call
	line *shell.Line
	// dirs are the directories that the line's commands may run in. lost says that there may be others.
	dirs []string
	lost bool
	// leaves says that excludedCommands covers the line.
	leaves bool
}

func (j *Judge) forLine(c Call) *lineJudge {
	h := &lineJudge{Judge: j, call: c, line: shell.Parse(c.Subject)}
	h.leaves = excludedBy(j.Policy, h.line) != nil
	h.followDirs()
	return h
}

// Forbidden returns the refusal of a command line by a Bash deny rule, if there is one.
func Forbidden(policy *profile.Policy, command string) (Decision, bool) {
	j, c := &Judge{Policy: policy}, Call{Tool: "Bash", Subject: command}
	if r := j.whole(permrule.Deny, c); r != nil {
		return byRule(profile.Deny, r, ""), true
	}
	if !j.hasCommandRules(permrule.Deny) {
		return Decision{}, false
	}
	h := &lineJudge{Judge: j, call: c, line: shell.Parse(command)}
	if d, ok := h.commandRule(permrule.Deny); ok || h.line.Err == nil {
		return d, ok
	}
	return builtin(profile.Deny, "it cannot be checked against the deny rules: "+h.line.Err.Error(), ""), true
}

func isCommandRule(r profile.PermissionRule) bool { return r.Tool == string(Bash) && r.Content != "" }

func (j *Judge) hasCommandRules(list permrule.List) bool {
	return slices.ContainsFunc(j.rules(list), isCommandRule)
}

func (j *Judge) decideLine(c Call) Decision {
	h := j.forLine(c)
	d := h.decide()
	d.Excluded = h.leaves
	return d
}

func (h *lineJudge) decide() Decision {
	if d, ok := h.objection(); ok {
		return d
	}
	if h.Mode == Bypass {
		return builtin(profile.Allow, "the bypassPermissions mode", "")
	}
	if h.line.Err != nil {
		return h.review(unsettled("it cannot be parsed: "+h.line.Err.Error(), ""), h.line.Written())
	}
	if d, ok := h.protectedWrite(); ok {
		return h.review(d, h.line.Written())
	}
	if r := h.whole(permrule.Allow, h.call); r != nil {
		return byRule(profile.Allow, r, "")
	}
	d, open := h.approval()
	switch {
	case d.Allowed():
		return d
	case h.autoAllowed():
		return builtin(profile.Allow, "autoAllowBashIfSandboxed", "")
	}
	return h.review(d, open)
}

// objection returns what comes before every allow rule and every mode.
func (h *lineJudge) objection() (Decision, bool) {
	if d, ok := h.restriction(permrule.Deny); ok {
		return d, true
	}
	if h.call.Unsandboxed() && h.Policy.Permissions.NoUnsandboxed {
		d := builtin(profile.Deny, "allowUnsandboxedCommands is false", "")
		d.Hint = "run it without dangerouslyDisableSandbox"
		return d, true
	}
	if h.call.Unsandboxed() {
		return builtin(profile.Ask, "it would run OUTSIDE the sandbox", ""), true
	}
	if d, ok := h.restriction(permrule.Ask); ok {
		return d, true
	}
	if d, ok := h.criticalRemoval(); ok {
		return d, true
	}
	if h.line.Err != nil && (h.hasCommandRules(permrule.Deny) || h.hasCommandRules(permrule.Ask)) {
		return builtin(profile.Ask, "it cannot be checked against the rules: "+h.line.Err.Error(), ""), true
	}
	return Decision{}, false
}

// restriction returns the deny or ask rule that the call meets.
func (h *lineJudge) restriction(list permrule.List) (Decision, bool) {
	r := find(h.rules(list), func(r profile.PermissionRule) bool {
		bareAsk := list == permrule.Ask && r.Tool == string(Bash) && r.Content == ""
		return coversWhole(r, h.call, list) && (!bareAsk || !h.autoAllowed())
	})
	if r != nil {
		return byRule(profile.Verdict(list), r, ""), true
	}
	if d, ok := h.commandRule(list); ok {
		return d, true
	}
	return h.fileRule(list)
}

func (h *lineJudge) commandRule(list permrule.List) (Decision, bool) {
	single := slices.Clone(h.line.Statements)
	for _, c := range h.line.Commands {
		single = append(single, spellings(c)...)
	}
	all := slices.Concat([]string{strings.TrimSpace(h.line.Text)}, h.line.Lists, single)
	for _, r := range h.rules(list) {
		if !isCommandRule(r) {
			continue
		}
		p, texts := parseCommandPattern(r.Content), all
		// Unless the rule is about several commands, its wildcard must not run from one into the next.
		if h.line.Err == nil && p[0] != "" && !strings.ContainsAny(r.Content, "|&;\n") {
			texts = single
		}
		// The last match is the narrowest.
		for _, text := range slices.Backward(texts) {
			if p.matches(text) {
				return byRule(profile.Verdict(list), &r.Rule, text), true
			}
		}
	}
	return Decision{}, false
}
