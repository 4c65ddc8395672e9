package profile

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/rules"
	"sbx/internal/settings"
)

const (
	settingAllowWrite = "filesystem.allowWrite"
	settingDenyWrite  = "filesystem.denyWrite"
	settingAllowRead  = "filesystem.allowRead"
	settingDenyRead   = "filesystem.denyRead"
	settingUnprotect  = "filesystem.unprotect"
	settingAddDirs    = "permissions.additionalDirectories"
	settingSockets    = "network.allowUnixSockets"

	settingApprovedReads  = "filesystem.approvedReads"
	settingApprovedWrites = "filesystem.approvedWrites"
)

// filesystemKeys collects the keys under "filesystem".
func (c *collector) filesystemKeys(f *settings.Filesystem) {
	c.pathList(settingAllowWrite, f.AllowWrite)
	c.pathList(settingDenyWrite, f.DenyWrite)
	c.pathList(settingAllowRead, f.AllowRead)
	c.pathList(settingDenyRead, f.DenyRead)
	c.pathList(settingUnprotect, f.Unprotect)
	c.pathList(settingApprovedReads, f.ApprovedReads)
	c.pathList(settingApprovedWrites, f.ApprovedWrites)
	for _, v := range f.Allow {
		for _, path := range v.Value.Path {
			c.sandboxPath(settingAllowWrite, c.rule("filesystem.allow", path, v.Line))
		}
	}
	for _, v := range f.Deny {
		c.closePaths(c.rule("filesystem.deny", "", v.Line), v.Value)
	}
	// These are closed like denies, but for what a person has approved.
	for _, v := range f.Ask {
		rule := c.rule(AskEntry, "", v.Line)
		rule.Reason = v.Value.Reason
		c.closePaths(rule, v.Value.PathDeny)
	}

	c.adminSwitch("filesystem.allowManagedReadPathsOnly", f.AllowManagedReadPathsOnly, lockReadPaths)
	c.ownToggle("filesystem.disabled", f.Disabled, lockFileRules|scrubbable, &c.Files.Disabled)
	c.ownToggle("filesystem.placeholders", f.Placeholders, lockFileRules, &c.Isolation.Placeholders)
	c.allowGitConfig(f.AllowGitConfig)
	c.managedSection("filesystem", *f, lockFileRules)
}

func (c *collector) allowGitConfig(v settings.Bool) {
	rule := c.rule("filesystem.allowGitConfig", strconv.FormatBool(v.Value), v.Line)
	c.set("filesystem.allowGitConfig", rule.Text, v.Line, trustedOnly|lockFileRules, func() {
		if !v.Value {
			return
		}
		dir := filepath.Join(c.Places.Workspace, ".git")
		if repo, ok := git.Find(c.Places.Workspace); ok && repo.CommonDir != "" {
			dir = repo.CommonDir
		}
		c.Files.Unprotect = append(c.Files.Unprotect, rules.PathRule{Rule: rule, Pattern: rules.Pattern{Base: filepath.Join(dir, "config")}})
	})
}

func (c *collector) closePaths(rule Rule, deny settings.PathDeny) {
	for _, path := range deny.Path {
		rule.Text = path
		c.sandboxPath(settingDenyWrite, rule)
		if deny.Access == "" {
			c.sandboxPath(settingDenyRead, rule)
		}
	}
}

func (c *collector) pathList(setting string, values []settings.String) {
	for _, v := range values {
		c.sandboxPath(setting, c.rule(setting, v.Value, v.Line))
	}
}

// sandboxPath adds rule.Text, in the syntax of sandbox paths, to a list. It returns an entry for each reading.
func (c *collector) sandboxPath(setting string, rule Rule) []*Entry {
	r, err := rules.NewPathRule(rule, c.anchor, c.Places.Home)
	if err != nil {
		c.fail(rule, err, "")
	}
	readings := []rules.Pattern{r.Pattern}
	switch setting {
	case settingDenyRead, settingDenyWrite:
		readings = c.pathReadings(rule)
	case settingUnprotect: // protected names are a project's, so beside a user's file it would mean nothing
		if p, _ := rules.ParsePattern(rule.Text, cmp.Or(c.alsoAt, c.anchor), c.Places.Home); !p.Equal(r.Pattern) && fspath.Within(p.Base, c.alsoAt) {
			readings = append(readings, p)
		}
	}
	meant := rule.Text
	if setting == settingDenyRead || setting == settingDenyWrite {
		all := c.spellings(rule, meant)
		meant = all[len(all)-1]
	}
	switch {
	case meant != strings.TrimSpace(meant):
		c.warn(rule, "the spaces around it are part of the name", "")
	case strings.HasPrefix(meant, "$"), strings.HasPrefix(meant, "~") && meant != "~" && !strings.HasPrefix(meant, "~/"):
		c.warn(rule, "nothing is expanded, so it means "+r.Pattern.String(), "write ~/ for your home directory, or ./ before a name that starts like this")
	}
	var entries []*Entry
	for _, r.Pattern = range readings {
		entries = append(entries, c.joinPaths(setting, r))
	}
	return entries
}

// joinPaths adds a rule to a list of paths, with that list's limits.
func (c *collector) joinPaths(setting string, r rules.PathRule) *Entry {
	e := c.join(setting, r.Rule, 0, nil)
	e.Path, e.paths = r.Pattern.String(), &r.Pattern
	var rules *[]rules.PathRule
	switch setting {
	case settingAllowWrite:
		rules, e.limits = &c.Files.AllowWrite, widens|lockAdmin|lockReads|lockWorkspace
	case settingAddDirs:
		rules, e.limits = &c.Files.WorkingDirs, widens|lockAdmin|lockReads
	case settingAllowRead:
		rules, e.limits = &c.Files.AllowRead, widens|lockAdminReads|lockReads|lockWorkspace|lockReadPaths
	case settingSockets:
		rules, e.limits = &c.Files.UnixSockets, widens|lockAdmin
	case settingUnprotect:
		rules, e.limits = &c.Files.Unprotect, trustedOnly|lockFileRules
	case settingApprovedReads:
		rules, e.limits = &c.Files.ApprovedReads, trustedOnly|lockReadPaths
	case settingApprovedWrites:
		rules, e.limits = &c.Files.ApprovedWrites, trustedOnly|lockReadPaths
	case settingDenyWrite:
		rules = &c.Files.DenyWrite
	case settingDenyRead:
		rules, e.engages = &c.Files.DenyRead, c.ifAdmin(lockReads)
	}
	if c.closesOwnWorktree(r.Pattern) {
		e.ignoreQuietly("it would close the whole of this linked worktree")
	}
	e.apply = func() { *rules = append(*rules, r) }
	return e
}
