package permit

import (
	"slices"

	"sbx/internal/permrule"
	"sbx/profile"
)

// Screens reports whether the settings could refuse a command line, let it out of the sandbox, or want a checkpoint before it.
func Screens(policy *profile.Policy) bool {
	return policy.Checkpoints.BeforeRun || len(policy.Permissions.ExcludedCommands) > 0 ||
		slices.ContainsFunc(policy.Permissions.Deny, func(r profile.PermissionRule) bool { return governs(r, Call{Tool: "Bash"}, permrule.Deny) })
}
