package permit

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sbx/internal/permrule"
	"sbx/internal/shell"
	"sbx/profile"
)

// approval tries the allow rules on each command, and returns those that nothing allows.
func (h *lineJudge) approval() (d Decision, open []*shell.Command) {
	written := h.line.Written()
	if h.line.Opaque != "" {
		return unsettled("no rule can vouch for a line with "+h.line.Opaque, ""), written
	}
	d = builtin(profile.Allow, "a read-only command", "")
	for _, c := range written {
		one := h.approve(c)
		if !one.Allowed() {
			open = append(open, c)
		}
		if d.Allowed() && (!one.Allowed() || d.Rule.Scope == profile.ScopeBuiltin && one.Rule.Key != "") {
			d = one
		}
	}
	// A rule may spell out a whole line, as a person's "don't ask again" does.
	if r := h.allowRule(strings.TrimSpace(h.line.Text), commandPattern.exact); r != nil && !d.Allowed() {
		return byRule(profile.Allow, r, ""), nil
	}
	return d, open
}

// approve judges one command. For a read-only one the Decision has no rule.
func (h *lineJudge) approve(c *shell.Command) Decision {
	if d, ok := h.unapprovedRedirect(c); ok {
		return d
	}
	core, appended := c.Core()
	plain := onlySafeAssigns(c)
	usable := func(p commandPattern) bool { return p.exact() || !needsExactRule(core, appended) }
	// Bash(ls*) is about a program, and not about "lsx=1 make".
	r := h.allowRule(c.String(), func(p commandPattern) bool {
		return usable(p) && (len(c.Assigns) == 0 || p[0] == "" || strings.Contains(p[0], "="))
	})
	if r == nil && plain {
		r = cmp.Or(h.allowRule(shell.Source(c.Words), usable),
			h.allowRule(shell.Source(core), func(p commandPattern) bool { return usable(p) && (!appended || p.openEnded()) }))
	}
	if r != nil {
		return byRule(profile.Allow, r, "")
	}
	work := &shell.Command{Words: core}
	switch {
	case !plain:
	case h.leaves && h.looksPastSandbox(core):
		return unsettled("it would run outside the sandbox, where nothing is hidden from it", c.String())
	case len(core) == 0, c.ReadOnly() && (work.Name() != "git" || len(h.dirs) == 1 && !h.lost):
		return Decision{Decision: profile.Decision{Verdict: profile.Allow}}
	case h.Mode == AcceptEdits && !appended && h.isFileWork(work):
		return builtin(profile.Allow, "the acceptEdits mode allows file work in a working directory", "")
	}
	return unsettled(noRule, c.String())
}

func (h *lineJudge) allowRule(text string, usable func(commandPattern) bool) *profile.Rule {
	return find(h.rules(permrule.Allow), func(r profile.PermissionRule) bool {
		if !isCommandRule(r) || h.suspended(r) {
			return false
		}
		p := parseCommandPattern(r.Content)
		return p.matches(text) && usable(p)
	})
}

// autoAllowed reports whether being sandboxed is approval enough.
func (h *lineJudge) autoAllowed() bool {
	if !h.Policy.Permissions.AutoAllowSandboxed || h.Mode == Plan || h.Mode == Auto || h.call.Tool != "Bash" ||
		h.line.Err != nil || h.line.Opaque != "" || h.leaves {
		return false
	}
	if _, ok := h.protectedWrite(); ok {
		return false
	}
	return !slices.ContainsFunc(h.line.Commands, func(c *shell.Command) bool {
		return !onlySafeAssigns(c) || c.Name() == "eval" || len(c.Words) > 0 && c.Words[0].Dynamic ||
			c.Name() == "make" && slices.ContainsFunc(c.Args(), func(arg string) bool { return strings.Contains(arg, "=") && arg[0] != '-' })
	})
}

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
