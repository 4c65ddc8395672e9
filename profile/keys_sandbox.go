package profile

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"sbx/internal/settings"
)

// sandboxKeys collects the keys directly under "sandbox".
func (c *collector) sandboxKeys(s *settings.Sandbox) {
	isolation, permissions := &c.Isolation, &c.Permissions
	c.toggle("failIfUnavailable", s.FailIfUnavailable, false, widens|lockAdmin, &isolation.RunUnconfined)
	c.toggle("enableWeakerNestedSandbox", s.EnableWeakerNestedSandbox, true, widens|lockAdmin, &isolation.WeakerNested)
	c.toggle("enableWeakerNetworkIsolation", s.EnableWeakerNetworkIsolation, true, widens|lockAdmin, &isolation.WeakerNetworkIsolation)
	c.toggle("allowNestedUserNamespaces", s.AllowNestedUserNamespaces, true, trustedOnly|scrubbable, &isolation.NestedUserNamespaces)
	c.ownToggle("allowNewRepositories", s.AllowNewRepositories, 0, &isolation.NewRepositories)
	c.ownToggle("allowAppleEvents", s.AllowAppleEvents, 0, &isolation.AppleEvents)
	c.texts("git.safeDirectories", s.Git.SafeDirectories, trustedOnly, &isolation.SafeDirectories)
	depth := s.MandatoryDenySearchDepth
	c.set("mandatoryDenySearchDepth", strconv.Itoa(depth.Value), depth.Line, trustedOnly, func() { c.Files.SearchDepth = depth.Value })
	c.backend(s.Backend)
	c.bwrapPath(s.BwrapPath)

	c.toggle("autoAllowBashIfSandboxed", s.AutoAllowBashIfSandboxed, true, approves|scrubbable, &permissions.AutoAllowSandboxed)
	c.allowUnsandboxed(s.AllowUnsandboxedCommands)
	c.adminSwitch("allowManagedExcludedCommandsOnly", s.AllowManagedExcludedCommandsOnly, lockExcluded)
	for _, v := range s.ExcludedCommands {
		rule := c.rule("excludedCommands", v.Value, v.Line)
		c.join("excludedCommands", rule, widens|lockAdmin|lockExcluded|scrubbable, func() {
			permissions.ExcludedCommands = append(permissions.ExcludedCommands, rule)
		})
	}
	for _, command := range slices.Sorted(maps.Keys(s.IgnoreViolations)) {
		for _, v := range s.IgnoreViolations[command] {
			c.add("ignoreViolations", strconv.Quote(command)+": "+v.Value, v.Line, widens|lockAdmin, func() {
				c.IgnoreViolations = append(c.IgnoreViolations, Silence{command, v.Value})
			})
		}
	}

	c.unused("enabled", s.Enabled.Line)
	c.unused("enabledPlatforms", s.EnabledPlatforms.Line)
	c.unused("limits", s.Limits.Line)
	c.unused("ripgrep", s.Ripgrep.Line)
	c.unused("socatPath", s.SocatPath.Line)
	c.unused("seccomp", s.Seccomp.Line)
	c.unused("javaAgentJarPath", s.JavaAgentJarPath.Line)
	c.unused("allowPty", s.AllowPty.Line)
	c.unused("windows", s.Windows.Line)
}

func (c *collector) allowUnsandboxed(v settings.Bool) {
	e := c.set("allowUnsandboxedCommands", strconv.FormatBool(v.Value), v.Line, 0, func() { c.Permissions.NoUnsandboxed = !v.Value })
	if v.Value {
		e.limits = lockUnsandboxed
	} else {
		e.engages = lockUnsandboxed | c.ifAdmin(adminRequired)
	}
}

func (c *collector) bwrapPath(v settings.String) {
	limits := managedOnly
	if c.srt {
		limits = 0
	}
	e := c.set("bwrapPath", v.Value, v.Line, limits, func() { c.Isolation.BwrapPath = v.Value })
	switch {
	case !v.IsSet() || filepath.IsAbs(v.Value):
	case c.srt:
		c.fail(e.Rule, errors.New("the path is not absolute"), "")
	default:
		e.Ignored = "the path is not absolute"
	}
}

// srtDefaults records where srt's meaning differs from sbx's before any key is read.
func (c *collector) srtDefaults() {
	rule := func(text string) Rule {
		return Rule{Key: "srt file", Text: text, Origin: Origin{Scope: c.scope, File: c.name}}
	}
	c.join("srt", rule("only allowWrite is writable"), 0, func() { c.Files.ReadOnlyWorkspace = true })
	c.join(settingPreset, rule("none"), 0, func() { c.Files.ShowCredentialStores = true }).single = true
	strict := rule("unlisted hosts are refused")
	c.join("srt", strict, 0, func() { c.Network.Strict = &strict })
}
