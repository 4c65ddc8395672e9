package profile

import (
	"slices"

	"sbx/internal/rules"
)

// Gaps returns the paths and patterns that an entry denies, and that other entries open again. If in doubt about a glob, it lists it.
func (p *Policy) Gaps(e *Entry) (gaps []string) {
	effect, denies := map[string]rules.Effect{settingDenyRead: rules.DenyRead, settingDenyWrite: rules.DenyWrite}[e.Setting]
	if !denies {
		return nil
	}
	set := p.Files.Rules
	own := slices.DeleteFunc(slices.Clone(set.All()), func(r *rules.FileRule) bool { return r.Rule != e.Rule || r.Effect != effect })
	if len(own) == 0 { // it has been approved whole, or file rules are disabled
		return []string{e.Path}
	}
	for _, deny := range own {
		for _, path := range deny.Except {
			if !slices.Contains(append(p.Places.roots(), p.Places.Temp, p.Places.Cache), path) {
				gaps = append(gaps, path)
			}
		}
		for _, spared := range deny.Unless {
			gaps = append(gaps, spared.String())
		}
		for _, grant := range set.All() {
			if effect != rules.DenyRead || grant.Effect != rules.GrantRead || grant.Scope == ScopeBuiltin || !deny.Reopenable(grant) {
				continue
			}
			opens := deny.Covers(grant.Base) && set.Read(grant.Base).Allowed()
			if len(grant.Glob) > 0 {
				opens = deny.Covers(grant.Base) || deny.Reaches(grant.Base) && len(deny.Glob) > 0 || grant.Reaches(deny.Base)
			}
			if opens {
				gaps = append(gaps, grant.Pattern.String())
			}
		}
	}
	return gaps
}
