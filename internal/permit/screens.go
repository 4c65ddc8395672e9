package permit

import (
	"slices"

	"sbx/internal/shell"
	"sbx/profile"
)

// Screens reports whether the settings could refuse a command, let it out of the sandbox, or want a checkpoint before it.
func Screens(policy *profile.Policy, args []string) bool {
	if policy.Checkpoints.BeforeRun {
		return true
	} else if len(policy.Permissions.Deny)+len(policy.Permissions.ExcludedCommands) == 0 {
		return false
	}
	// The rules are tried on a shell's code in place of its arguments.
	lines := []string{shell.Join(args)}
	if code, ok := shell.CodeOf(args[min(1, len(args)):]); ok {
		lines = append(lines, code)
	}
	return slices.ContainsFunc(lines, func(line string) bool {
		_, forbidden := Forbidden(policy, line)
		return forbidden || len(policy.Permissions.ExcludedCommands) > 0 && excludedBy(policy, shell.Parse(line)) != nil
	})
}
