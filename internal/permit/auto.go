package permit

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sbx/internal/review"
	"sbx/internal/shell"
	"sbx/profile"
)

// What the auto mode does differently.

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

// review has the reviewer judge the open commands in auto mode. In any other, d stands.
func (h *lineJudge) review(d Decision, open []*shell.Command) Decision {
	if h.Mode != Auto {
		return d
	}
	if why := h.Tally.Spent(); why != "" {
		return builtin(profile.Ask, why, "")
	}
	if h.Policy.Permissions.Reviewer != nil {
		return h.consult(h.call)
	}
	for _, c := range h.line.Commands {
		if slices.Contains(open, c.Root()) {
			if stop, ok := review.Stops(c, h.line, h.Policy.Places.Dir); ok {
				return Decision{Decision: stop, Part: c.String(), Reviewed: true}
			}
		}
	}
	if !d.Unsettled || h.line.Err != nil || h.line.Opaque != "" {
		return d
	}
	for _, c := range open {
		if !h.isRoutine(c) {
			d.Rule, d.Part = review.Builtin("it is in neither of its tables"), cmp.Or(c.String(), d.Part)
			return d
		}
	}
	passed := byRule(profile.Allow, new(review.Builtin("file work in a working directory, or installing declared dependencies")), "")
	passed.Reviewed = true
	return passed
}

// isRoutine reports whether the built-in reviewer passes c.
func (h *lineJudge) isRoutine(c *shell.Command) bool {
	core, appended := c.Core()
	if _, redirected := h.unapprovedRedirect(c); redirected || appended || !onlySafeAssigns(c) {
		return false
	}
	return h.isFileWork(&shell.Command{Words: core}) || review.Installs(core) && h.staysInside()
}

func (j *Judge) consult(c Call) Decision {
	return Decision{Decision: review.Consult(j.Policy, j.Env, c.Tool, c.Input), Reviewed: true}
}
