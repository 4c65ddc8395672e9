package profile

import (
	"slices"

	"sbx/internal/wellknown"
)

// signIns returns the sign-in files of the agents whose presets the user has named. A repository's say does not count.
func (p *Policy) signIns() (files []wellknown.MixedFile) {
	for _, s := range wellknown.SignIns {
		if slices.ContainsFunc(p.Entries, func(e *Entry) bool {
			return e.source != nil && e.source.preset != nil && e.source.preset.Text == s.Preset && e.Ignored == "" && !e.Scope.IsRepo()
		}) {
			files = append(files, s.MixedFile)
		}
	}
	return files
}
