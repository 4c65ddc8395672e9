package landlock

import (
	"sbx/internal/rules"
	"sbx/profile"
)

// Describe returns each path at which the command's access changes, parents first, after the word for that access.
func Describe(policy *profile.Policy) (lines [][]string) {
	words := map[rules.Access]string{rules.ReadOnly: "read-only", rules.Writable: "writable", rules.Hidden: "hidden"}
	for _, p := range policy.Files.Points {
		lines = append(lines, []string{words[p.Access], p.Path})
	}
	return lines
}
