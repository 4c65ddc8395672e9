package permit

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"sbx/internal/shell"
	"sbx/profile"
)

// safeVariables change how a program reports or what it builds, never what it runs.
const safeVariables = "NODE_ENV LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_TIME TZ TERM COLORTERM NO_COLOR FORCE_COLOR " +
	"GOOS GOARCH CGO_ENABLED GO111MODULE RUST_BACKTRACE RUST_LOG PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE"

func onlySafeAssigns(c *shell.Command) bool {
	return !slices.ContainsFunc(c.Assigns, func(a shell.Assign) bool {
		// A script's own variables are in lower case, as are few that programs read.
		own := len(c.Words) == 0 && a.Name == strings.ToLower(a.Name) && !strings.HasSuffix(a.Name, "_proxy") && !strings.HasPrefix(a.Name, "npm_")
		return !own && !shell.OneOf(a.Name, safeVariables)
	})
}

// needsExactRule is true of commands that run whatever their arguments say. appended is as for [shell.Command.Core].
func needsExactRule(words []shell.Word, appended bool) bool {
	if len(words) == 0 {
		return false
	}
	name := path.Base(words[0].Value)
	return shell.OneOf(name, "watch setsid ionice flock eval") ||
		name == "find" && (appended || shell.FindActs(shell.Values(words)) || slices.ContainsFunc(words, func(w shell.Word) bool { return w.Dynamic }))
}

// suspended reports whether an allow rule is one that auto mode sets aside, because it lets any code run.
func (j *Judge) suspended(r profile.PermissionRule) bool {
	if j.Mode != Auto || !shell.OneOf(r.Tool, "Bash PowerShell Agent Monitor") {
		return false
	}
	p := parseCommandPattern(r.Content)
	if r.Content == "" || r.Tool == "Agent" || r.Tool == "Monitor" {
		return true
	} else if p.exact() {
		return false
	}
	words := slices.DeleteFunc(strings.Fields(p[0]), func(word string) bool { return word[0] == '-' })
	if len(words) == 0 {
		return true
	}
	name := strings.TrimRight(path.Base(words[0]), "0123456789.")
	if shell.OneOf(name, "npm pnpm yarn bun deno uv poetry pipx bundle") {
		return len(words) == 1 || len(words) == 2 && shell.OneOf(words[1], "run run-script exec dlx x eval")
	}
	return len(words) == 1 && shell.OneOf(name, shell.Shells+" fish python node tsx ruby perl php lua npx bunx uvx eval exec env xargs sudo ssh")
}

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
	for dir := policy.Places.Dir; dir != policy.Places.Workspace && dir != "/"; dir = profile.Parent(dir) {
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
