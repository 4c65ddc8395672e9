package bwrap

import (
	"sbx/internal/linux/confine"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/profile"
)

// searchedFor returns the policy with all that must be known before a command starts.
// With no gate, only a mount protects a name, so every one must have been found.
func searchedFor(mode confine.Mode, policy *profile.Policy) (*profile.Policy, error) {
	if mode.Gated() {
		return policy, nil
	}
	return policy.Searched(rules.CoversAll)
}

func (p *planner) finishSearch(mode confine.Mode) error {
	searched, err := searchedFor(mode, p.Policy)
	if searched == p.Policy {
		return err
	}
	p.Policy, p.points = searched, reserve.Points(searched)
	return nil
}
