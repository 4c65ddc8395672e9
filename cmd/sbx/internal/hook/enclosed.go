package hook

import (
	"strings"

	"sbx/cmd/sbx/internal/ownhome"
	"sbx/internal/permit"
	"sbx/profile"
)

// HomesOf returns the directories that the agent of that name needs when it runs wholly inside a sandbox, or nil.
func HomesOf(name string) []ownhome.Home {
	if a := named(name); a != nil {
		return a.homes
	}
	return nil
}

// judgeEnclosed is for an agent that is itself in a sandbox. That confines its commands and tools, by
// flags that the hook cannot see, and hides sbx's state. So only the permission rules are left to apply.
func (h *Hook) judgeEnclosed(e *Event, policy *profile.Policy) (outcome, error) {
	mode, _, err := h.mode(e, policy)
	if err != nil {
		return outcome{}, err
	}
	delete(e.Input, "dangerouslyDisableSandbox") // nothing can leave
	calls, err := h.Agent.calls(e, policy)
	if err != nil {
		return outcome{}, err
	}
	d, err := strictest(&permit.Judge{Policy: policy, Mode: mode, Env: h.Env}, calls, "", e.CallID)
	isCommand := calls[0].Kind() == permit.Bash
	switch {
	case err != nil || d.Unsettled:
	case d.Allowed() && isCommand && h.Agent.asks, !d.Allowed() && (isCommand || strings.HasPrefix(d.Rule.Key, "permissions.")):
		return h.spell(d, policy), nil
	}
	return outcome{}, err
}
