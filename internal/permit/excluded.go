package permit

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/shell"
	"sbx/profile"
)

// Excluded returns the entries of excludedCommands under which a whole line runs
// outside the sandbox, or nil. The error says why a line that they cover must stay inside.
// env is a result of [profile.Policy.SafePath].
func Excluded(policy *profile.Policy, env profile.Environ, command string) ([]profile.Rule, error) {
	line := shell.Parse(command)
	rules := excludedBy(policy, line)
	if rules == nil {
		return nil, nil
	}
	for _, c := range line.Commands {
		if len(c.Words) == 0 {
			continue
		}
		name := c.Words[0].Value
		if c.Words[0].Home {
			name = policy.Places.Home + name[1:]
		}
		if _, err := policy.FindProgram(env, name); err != nil {
			return nil, err
		}
		if c.Name() == "git" {
			if dir := plantedRepo(policy); dir != "" {
				return nil, fmt.Errorf("git would obey the repository in %s, which a sandboxed command could have made", dir)
			}
		}
	}
	return rules, nil
}

// plantedRepo returns a repository, other than the workspace's, that git would find from a directory that a cd led to.
func plantedRepo(policy *profile.Policy) string {
	for dir := policy.Places.Dir; dir != policy.Places.Workspace && dir != "/"; dir = fspath.Parent(dir) {
		for _, name := range []string{"/.git", "/HEAD"} {
			if _, err := os.Lstat(dir + name); err == nil && policy.Tamperable(dir) {
				return dir
			}
		}
	}
	return ""
}

func excludedBy(policy *profile.Policy, line *shell.Line) (rules []profile.Rule) {
	entries := policy.Permissions.ExcludedCommands
	if len(entries) == 0 || line.Err != nil || line.Opaque != "" || line.Nested {
		return nil
	}
	for _, c := range line.Commands {
		if mustStay(c) {
			return nil
		}
	}
	for _, c := range line.Written() {
		core, _ := c.Core()
		i := slices.IndexFunc(entries, func(r profile.Rule) bool { return parseCommandPattern(r.Text).matches(shell.Source(core)) })
		if i < 0 {
			return nil
		}
		if !slices.Contains(rules, entries[i]) {
			rules = append(rules, entries[i])
		}
	}
	return rules
}

// mustStay is true of a command that does more than an entry that matches its words would suggest.
func mustStay(c *shell.Command) bool {
	if len(c.Words) == 0 || len(c.Redirects) > 0 || !onlySafeAssigns(c) {
		return true
	}
	if name := c.Words[0]; name.Dynamic || name.Glob || name.Home && !strings.HasPrefix(name.Value, "~/") ||
		shell.OneOf(c.Name(), "sudo doas eval xargs nohup unshare cd pushd popd source .") {
		return true
	}
	if c.Name() != "git" {
		return false
	}
	operands := shell.Values(shell.Operands(c.Words[1:], shell.GitValued))
	makes := len(operands) > 0 && shell.OneOf(operands[0], "clone init") ||
		len(operands) > 1 && shell.OneOf(operands[0]+"-"+operands[1], "worktree-add worktree-move bundle-create")
	return makes && slices.ContainsFunc(c.Words[1:], func(w shell.Word) bool {
		value := w.Value[strings.IndexByte(w.Value, '=')+1:]
		return !w.Literal() || strings.IndexAny(value, "/~") == 0 || strings.HasPrefix(w.Value, "/") || slices.Contains(strings.Split(value, "/"), "..")
	})
}
