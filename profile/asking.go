package profile

import "sbx/internal/rules"

// AfterYes returns p as it is for one access that a person has approved: with no protected paths and no ask entries.
// It opens nothing that no rule grants, and lifts no deny.
func (p *Policy) AfterYes() *Policy {
	after := *p
	after.Files.Rules, after.searchLater = rules.NewRuleSet(), false // a search would only protect more
	for _, r := range p.Files.Rules.All() {
		if r.Effect != rules.Protect && r.Key != AskEntry {
			unguarded := *r
			unguarded.Guard = rules.GuardNothing
			after.Files.Rules.Add(&unguarded)
		}
	}
	return &after
}
