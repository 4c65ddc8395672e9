package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/permrule"
	"sbx/internal/rules"
	"sbx/internal/settings"
	"sbx/netproxy/hostport"
)

// Permissions holds what decides whether an agent may use a tool at all. The
// rules' effect on the sandbox is already in Files and Network.
type Permissions struct {
	// Each list is in the order written, from the lowest scope to the highest.
	Allow, Ask, Deny []PermissionRule
	// DefaultMode is "" if no file sets it.
	DefaultMode string
	// Each of these is the rule that turns the restriction on, or nil.
	NoBypassMode, NoAutoMode, NoWritesOutside *Rule

	WebFetchAllowsSkipAsk bool
	AutoAllowSandboxed    bool
	// NoUnsandboxed refuses every request to run outside the sandbox.
	NoUnsandboxed    bool
	ExcludedCommands []Rule
	// Reviewer is nil for the built-in one.
	Reviewer *Reviewer
}

// A Reviewer is a program that judges calls in auto mode.
type Reviewer struct {
	Rule
	Command []string
	Timeout time.Duration
}

// A PermissionRule is Tool or Tool(Content). A deny or ask that can be read in several ways is one for each.
type PermissionRule struct {
	Rule
	Tool, Content string
	// For a rule about a path, Path is the content as parsed, and Top and Deep as compiled.
	Path      permrule.Path
	Top, Deep rules.Pattern
	// toolsOnly marks a reading that does not bind the sandbox.
	toolsOnly bool
}

// permissionKeys collects the keys under "permissions", and their neighbours.
func (c *collector) permissionKeys(file *settings.File) {
	s, permissions := &file.Permissions, &c.Permissions
	c.permissionRules(permrule.Allow, s.Allow, &permissions.Allow)
	c.permissionRules(permrule.Ask, s.Ask, &permissions.Ask)
	c.permissionRules(permrule.Deny, s.Deny, &permissions.Deny)
	c.pathList(settingAddDirs, s.AdditionalDirectories)
	c.adminSwitch("allowManagedPermissionRulesOnly", file.AllowManagedPermissionRulesOnly, lockRules)

	c.defaultMode(s.DefaultMode)
	c.reviewer(s.Reviewer.Value, s.Reviewer.Line)
	disable := func(setting string, v settings.String, by **Rule) {
		if rule := c.rule(setting, v.Value, v.Line); v.IsSet() {
			c.join(setting, rule, 0, func() { *by = &rule })
		}
	}
	disable("permissions.disableBypassPermissionsMode", s.DisableBypassPermissionsMode, &permissions.NoBypassMode)
	disable("permissions.disableAutoMode", s.DisableAutoMode, &permissions.NoAutoMode)
	disable("disableAutoMode", file.DisableAutoMode, &permissions.NoAutoMode)
	c.latch("permissions.blockReadsOutsideWorkingDirectories", s.BlockReadsOutsideWorkingDirectories, 0, &c.Files.WorkspaceOnlyReads).engages = lockWorkspace
	c.latch("permissions.blockWritesOutsideWorkingDirectories", s.BlockWritesOutsideWorkingDirectories, 0, &permissions.NoWritesOutside)
	c.latch("permissions.denyInsteadOfPrompting", s.DenyInsteadOfPrompting, c.notFromRepo(), &c.Network.NoPrompts)
	c.toggle("permissions.webFetchAllowRulesSkipAsk", s.WebFetchAllowRulesSkipAsk, true, managedOnly, &permissions.WebFetchAllowsSkipAsk).limits = managedOnly

	c.unused("permissions.blockReadsExemptPaths", s.BlockReadsExemptPaths.Line)
	c.unused("permissions.workingDirectoriesAsGiven", s.WorkingDirectoriesAsGiven.Line)
	c.unused("permissions.workingDirectoriesExclude", s.WorkingDirectoriesExclude.Line)
}

func (c *collector) defaultMode(v settings.String) {
	mode, limits := v.Value, approves
	switch mode {
	case "manual":
		mode = "default"
	case "auto", "bypassPermissions":
		limits = trustedOnly
	case "plan", "dontAsk":
		limits = 0
	}
	// The mode does not change the sandbox, so a run need not hear of it.
	c.set("permissions.defaultMode", mode, v.Line, limits, func() { c.Permissions.DefaultMode = mode }).quiet = true
}

func (c *collector) reviewer(v settings.Reviewer, line int) {
	const defaultSeconds = 30
	r := &Reviewer{Timeout: time.Duration(cmp.Or(v.TimeoutSeconds.Value, defaultSeconds)) * time.Second}
	for _, word := range v.Command {
		r.Command = append(r.Command, fspath.ExpandHome(word.Value, c.Places.Home))
	}
	e := c.set("permissions.reviewer", strings.Join(r.Command, " "), line, trustedOnly|lockRules, func() { c.Permissions.Reviewer = r })
	r.Rule = e.Rule
	if line != 0 && len(r.Command) == 0 {
		c.fail(e.Rule, errors.New("it names no program"), `write {"command": ["/path/to/program"]}`)
	}
}

func (c *collector) permissionRules(list permrule.List, values []settings.String, rules *[]PermissionRule) {
	setting, limits := "permissions."+string(list), lockRules
	if list == permrule.Allow {
		limits |= approves
	}
	var all, negations []PermissionRule
	for _, v := range values {
		if list == permrule.Ask && permrule.IsPrompt(v.Value) {
			continue
		}
		rule := c.rule(setting, v.Value, v.Line)
		parsed, err := permrule.Parse(v.Value, list)
		if err != nil {
			c.malformed(setting, rule, list, err)
			continue
		}
		if pattern, ok := strings.CutPrefix(parsed.Content, "command:"); ok && parsed.Tool == "Bash" && pattern != "*" && list == permrule.Allow {
			c.join(setting, rule, 0, nil).Ignored = "the command is not a parameter; write Bash(" + pattern + ")"
			continue
		}
		readings := slices.DeleteFunc(c.ruleReadings(rule, parsed, list), func(r PermissionRule) bool {
			return r.Content != "" && (c.closesOwnWorktree(r.Top) || r.Path.AnyDepth && c.closesOwnWorktree(r.Deep))
		})
		c.join(setting, rule, limits, func() { *rules = append(*rules, readings...) }).quiet = true
		if all = append(all, readings...); len(readings) > 0 && readings[0].Path.Negated {
			negations = append(negations, readings...)
		}
	}
	first := len(c.Entries)
	for i, r := range all {
		switch {
		case r.Path.Negated:
			negations = negations[1:] // which leaves the later ones
		case list == permrule.Ask || r.Content == "" || r.toolsOnly:
		case r.Tool == permrule.Read || r.Tool == permrule.Edit || i == 0 || r.Rule != all[i-1].Rule:
			c.feedSandbox(r, negations, list)
		}
	}
	for _, e := range c.Entries[first:] {
		e.limits |= lockRules
	}
}

// malformed skips an allow rule, which leaves things closed. Skipping any other would not.
func (c *collector) malformed(setting string, rule Rule, list permrule.List, err error) {
	switch {
	case errors.Is(err, permrule.ErrURL):
		_, content, _ := strings.Cut(strings.TrimSuffix(rule.Text, ")"), "(")
		rule.Text = redacted(rule.Text)
		c.fail(rule, err, fmt.Sprintf("write WebFetch(domain:%s)", hostOfURL(strings.TrimPrefix(content, "domain:"))))
	case list == permrule.Allow:
		c.join(setting, rule, 0, nil).Ignored = "not a valid rule: " + err.Error()
	default:
		c.fail(rule, fmt.Errorf("not a valid rule: %w", err), "a rule is Tool or Tool(content), such as Read(.env)")
	}
}

// feedSandbox adds an allow or deny rule's effect on the sandbox, if it has any.
func (c *collector) feedSandbox(r PermissionRule, negations []PermissionRule, list permrule.List) {
	rule, deny, parsed := r.Rule, list == permrule.Deny, permrule.Rule{Tool: r.Tool, Content: r.Content}
	switch domain, isDomain := parsed.Domain(); {
	case isDomain:
		if _, err := hostport.ParsePattern(domain); err != nil && strings.Contains(domain, "*") {
			c.join("permissions."+string(list), rule, 0, nil).ignoreQuietly(`the sandbox takes only "*" and a leading "*." from a rule`)
		} else if err != nil && !deny && hostOfURL(domain) == "" {
			c.malformed("permissions.allow", rule, list, err)
		} else if deny {
			c.denyHost(rule, domain)
		} else {
			c.allowHost(settingAllowHosts, rule, domain, allowHostLimits)
		}
	case parsed.Tool == permrule.Read && deny:
		c.rulePaths(settingDenyRead, r, r.exceptions(negations))
	case parsed.Tool == permrule.Edit && deny:
		c.rulePaths(settingDenyWrite, r, r.exceptions(negations))
	case parsed.Tool == permrule.Edit:
		c.rulePaths(settingAllowWrite, r, nil)
	case deny && slices.Contains([]string{"Write", "MultiEdit", "NotebookEdit"}, parsed.Tool):
		c.join(settingDenyWrite, rule, 0, nil).Ignored = "it stops only the agent's tool of that name; only Edit(...) rules guard a path against commands"
	}
}

func (c *collector) rulePaths(setting string, r PermissionRule, unless []rules.Pattern) {
	switch {
	case len(unless) > 0 && r.namesContents():
		c.joinPaths(setting, rules.PathRule{Rule: r.Rule, Pattern: r.Matched(), Unless: unless})
		return
	case r.Path.Escapes && setting == settingAllowWrite:
		c.join(setting, r.Rule, 0, nil).Ignored = `an allow rule cannot hold ".."`
		return
	case strings.ContainsRune(r.Content, 0):
		c.fail(r.Rule, errors.New("the path holds a NUL"), "")
	}
	// A glob binds only what exists, so the plain name is what keeps it from being created.
	if !r.Path.AnyDepth || setting == settingDenyWrite && len(r.Top.Glob) == 0 {
		c.joinPaths(setting, rules.PathRule{Rule: r.Rule, Pattern: r.Top, Unless: unless})
	}
	if r.Path.AnyDepth {
		c.joinPaths(setting, rules.PathRule{Rule: r.Rule, Pattern: r.Deep, Unless: unless})
	}
}
