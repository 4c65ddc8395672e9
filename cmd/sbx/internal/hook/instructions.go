package hook

import (
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/permit"
	"sbx/internal/rules"
	"sbx/profile"
)

// disclosingBeside returns a link to something hidden that the agent would load along with a file in a dependency
// folder, or "". Elsewhere such links are moved aside when a command ends, but those folders are too large to search.
func disclosingBeside(calls []permit.Call, policy *profile.Policy) string {
	for _, call := range calls {
		if call.Kind() != permit.Read && call.Kind() != permit.Edit {
			continue
		}
		path := fspath.Absolute(policy.Places.Dir, call.Subject)
		for _, dir := range slices.Compact([]string{path, fspath.RealPath(path)}) {
			for ; slices.ContainsFunc(strings.Split(dir, "/"), rules.IsDependencyFolder); dir = fspath.Parent(dir) {
				for _, name := range rules.Instructions {
					if links := policy.Discloses(fspath.Child(dir, name)); slices.ContainsFunc(links, policy.Files.Rules.Granted) {
						return fspath.Child(dir, name)
					}
				}
			}
		}
	}
	return ""
}
