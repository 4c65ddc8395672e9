package permit

import (
	"fmt"

	"sbx/profile"
)

// A Mode says what happens to the calls that no rule settles.
type Mode string

// The modes.
const (
	Default     Mode = "default"
	AcceptEdits Mode = "acceptEdits"
	Plan        Mode = "plan"
	Auto        Mode = "auto"
	DontAsk     Mode = "dontAsk"
	Bypass      Mode = "bypassPermissions"
)

// Modes lists the modes, for messages.
const Modes = "default, acceptEdits, plan, auto, dontAsk, bypassPermissions"

// ParseMode reads a mode's name.
func ParseMode(name string) (Mode, error) {
	switch m := Mode(name); m {
	case "manual":
		return Default, nil
	case Default, AcceptEdits, Plan, Auto, DontAsk, Bypass:
		return m, nil
	}
	return "", fmt.Errorf("unknown permission mode %.80q: the modes are %s", name, Modes)
}

// ForbiddenBy returns the rule that forbids the mode, or nil.
func (m Mode) ForbiddenBy(p *profile.Permissions) *profile.Rule {
	switch m {
	case Bypass:
		return p.NoBypassMode
	case Auto:
		return p.NoAutoMode
	}
	return nil
}

// ChooseMode returns the mode that was asked for, or else that of the settings.
func ChooseMode(policy *profile.Policy, asked Mode) (Mode, error) {
	if by := asked.ForbiddenBy(&policy.Permissions); by != nil {
		return "", fmt.Errorf("the %s mode is forbidden by %v", asked, by)
	} else if asked != "" {
		return asked, nil
	}
	if m := Mode(policy.Permissions.DefaultMode); m != "" && m.ForbiddenBy(&policy.Permissions) == nil {
		return m, nil
	}
	return Default, nil
}
