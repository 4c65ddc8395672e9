package doctor

import (
	"os"

	"sbx/cmd/sbx/internal/hook"
	"sbx/profile"
)

// agents checks each agent that has sbx's hook, as it would start in this workspace.
func (r *Result) agents(policy *profile.Policy, env profile.Environ) {
	self, _ := os.Executable() // then only a program named sbx counts as this one
	for _, found := range hook.Examine(policy, env, self) {
		name, file := "agent "+string(found.Agent), policy.Places.Tilde(found.File)
		switch {
		case found.Err != nil:
			r.fail(name, found.Err)
		case !found.Rewrites:
			r.add(name, OK, "sbx is its shell, and judges its calls ("+file+")", "")
		case found.Agent == hook.Claude:
			r.add(name, Limited, "commands are rewritten: they have no aliases, and another hook would stop them ("+file+")", "run `sbx hook install claude` again")
		default:
			r.add(name, OK, "commands are rewritten, and no other hook can undo that ("+file+")", "")
		}
	}
}
