package profile

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"sbx/internal/fspath"
)

// A collector turns each source into entries, which then pass the same checks
// of scope, lock and trust, whatever their key. It keeps the first error.
type collector struct {
	*Policy
	*source
	err error
}

// merge fills the policy from its sources.
func (p *Policy) merge() error {
	c := &collector{Policy: p}
	for _, s := range p.sources {
		c.collect(s)
	}
	if c.err != nil {
		return c.err
	}
	if p.withdrawn != nil {
		p.Entries = slices.DeleteFunc(p.Entries, p.withdrawn)
	}
	p.judge()
	p.Entries = slices.DeleteFunc(p.Entries, func(e *Entry) bool { return e.section })
	for _, e := range p.Entries {
		if e.Ignored == "" && e.apply != nil {
			e.apply()
		}
	}
	p.Credentials.dropDeniedMasks(&p.Files)
	p.Network.dropNeedlessDownloads()
	p.noteIgnored()
	return nil
}

func (c *collector) collect(s *source) {
	c.source = s
	if s.srt {
		c.srtDefaults()
		c.srtFileKeys(s.srtKeys)
		c.srtNetworkKeys(&s.srtKeys.Network)
	}
	c.sandboxKeys(&s.Sandbox.Sandbox)
	c.filesystemKeys(&s.Sandbox.Filesystem)
	c.networkKeys(&s.Sandbox.Network)
	c.downloadKeys(s.downloads)
	c.credentialKeys(&s.Sandbox.Credentials)
	c.checkpointKeys(&s.Sandbox.Checkpoints)
	c.permissionKeys(&s.File)

	nested := c.temporaryKeys()
	for _, name := range s.Sandbox.Presets {
		rule := c.rule("presets", name.Value, name.Line)
		file, err := readPreset(name.Value)
		if err != nil {
			c.fail(rule, err, presetHint(name.Value))
			continue
		}
		nested = append(nested, &source{File: file.File, anchor: s.anchor, preset: &rule, downloads: file.Downloads})
	}
	for _, dir := range slices.Sorted(maps.Keys(s.Sandbox.Workspaces)) {
		section, path := s.Sandbox.Workspaces[dir], fspath.ExpandHome(dir, c.Places.Home)
		switch {
		case s.scope.IsRepo():
			c.add("workspaces", dir, section.Line, trustedOnly, nil)
		case !filepath.IsAbs(path):
			c.fail(c.rule("workspaces", dir, section.Line), errors.New("the path is not absolute"), "")
		case filepath.Clean(path) == c.Places.Workspace:
			inner := &source{anchor: c.Places.Workspace, saved: s.scope == ScopeUser && s.name == c.Places.userFile()}
			inner.Sandbox.Sandbox = section.Value
			nested = append(nested, inner)
		case fspath.RealPath(path) == c.Places.Workspace:
			// A command might have pointed the link here, to gain what the section opens.
			c.fail(c.rule("workspaces", dir, section.Line), errors.New("it reaches this workspace through a link"), "write "+strconv.Quote(c.Places.Workspace))
		}
	}
	for _, inner := range nested {
		inner.scope, inner.name, inner.omitted, inner.above = s.scope, s.name, s.omitted, s.above
		c.collect(inner)
	}
}

func (c *collector) warn(rule Rule, text, hint string) {
	c.remark(rule.File, Notice{locate(rule) + ": " + text, hint})
}

func (c *collector) fail(rule Rule, err error, hint string) {
	if c.err == nil {
		c.err = invalid(rule, err, hint)
	}
}

func invalid(rule Rule, err error, hint string) error {
	return &Error{fmt.Errorf("%s: %w", locate(rule), err), hint}
}

// locate reads like `settings.json:3: denyRead "~/x"`.
func locate(rule Rule) string {
	s := rule.Key
	if rule.Text != "" {
		s += fmt.Sprintf(" %.200q", rule.Text)
	}
	if rule.File != "" {
		s = rule.Origin.String() + ": " + s
	}
	return s
}
