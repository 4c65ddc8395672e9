package hook

import (
	"encoding/json"
	"slices"

	"github.com/tailscale/hujson"

	"sbx/internal/fspath"
	"sbx/internal/jsonfile"
	"sbx/internal/permit"
	"sbx/internal/permrule"
	"sbx/profile"
)

// The ask rules that keep Claude Code from dropping the hook's question: see [permrule.Prompts].

func addPrompts(doc *jsonfile.Document) error {
	for _, rule := range permrule.Prompts() {
		if err := doc.Append([]string{"permissions", "ask"}, hujson.String(rule)); err != nil {
			return err
		}
	}
	return nil
}

func removePrompts(doc *jsonfile.Document) {
	permissions, ask := doc.Find("permissions"), doc.Find("permissions", "ask")
	if jsonfile.DeleteFunc(ask, func(v *hujson.Value) bool { return permrule.IsPrompt(jsonfile.Literal(v)) }) &&
		jsonfile.DeleteFunc(permissions, func(v *hujson.Value) bool { return v == ask }) {
		jsonfile.DeleteFunc(doc.Find(), func(v *hujson.Value) bool { return v == permissions })
	}
}

// isPrompted reports whether one of those rules is sure to be in force for an edit of the file at real.
// Claude Code may have been told to leave out some settings files, so each that could have brought the hook must have the rule.
func (h *Hook) isPrompted(c permit.Call, real string, policy *profile.Policy) (prompted bool) {
	files, err := h.Agent.settings(policy, h.Env)
	if err != nil || c.Kind() != permit.Edit {
		return false
	}
	for _, f := range files {
		var permissions struct{ Ask []string }
		_ = json.Unmarshal(f.Permissions, &permissions) // then it has no rule
		hasHook := slices.ContainsFunc(f.on(h.Agent.toolEvent), func(e entry) bool { agent, _ := ownHook(e.Command, h.Self); return agent == h.Agent.Name })
		hasRule := permrule.HasPrompt(permissions.Ask, real) && permrule.HasPrompt(permissions.Ask, fspath.Absolute(policy.Places.Dir, c.Subject))
		if string(f.AllowManagedPermissionRulesOnly) == "true" || hasHook && !hasRule {
			return false
		}
		prompted = prompted || hasHook
	}
	return prompted
}
