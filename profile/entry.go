package profile

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/rules"
	"sbx/internal/settings"
	"sbx/netproxy/hostport"
)

// An Entry is one value from the settings, and what became of it.
type Entry struct {
	// Setting is the key that the value joins, such as "filesystem.denyRead".
	// A Read rule joins that one too, and then Rule.Key says "permissions.deny".
	Setting string `json:"setting"`
	Rule
	// Path is what a path comes to, once anchored.
	Path string `json:"path,omitempty"`
	// Ignored is why the entry does not count, or "" if it does.
	Ignored string `json:"ignored,omitempty"`

	source *source
	// limits are what can set the entry aside, and engages the locks that it turns on.
	limits, engages limit
	// single says that the highest scope's value replaces the others.
	single bool
	// quiet keeps the reason for ignoring the entry off stderr.
	quiet bool
	// harmless is an entry of a widening kind that opens nothing, given the rest.
	harmless bool
	// untrusted says that nothing but a lack of trust sets the entry aside.
	untrusted bool
	// section is no value, but stands for a section whose mere use engages a lock.
	section bool
	// download is part of a preset, and trust in the preset covers it.
	download bool
	paths    *rules.Pattern
	hosts    *hostport.Pattern
	apply    func()
}

// rule names a value as its author would know it.
func (c *collector) rule(setting, text string, line int) Rule {
	if c.preset != nil {
		return Rule{Key: "preset " + c.preset.Text, Text: text, Origin: c.preset.Origin}
	}
	key := setting
	if section, last, ok := strings.Cut(setting, "."); ok && section != "credentials" && !slices.Contains([]string{"allow", "ask", "deny"}, last) {
		key = last
	}
	if c.isFlags() {
		key = flagFor(key)
	}
	return Rule{Key: key, Text: text, Origin: Origin{Scope: c.scope, File: c.name, Line: line}}
}

// join records that a rule adds to a setting.
func (c *collector) join(setting string, rule Rule, limits limit, apply func()) *Entry {
	e := &Entry{Setting: setting, Rule: rule, source: c.source, limits: limits, apply: apply}
	c.Entries = append(c.Entries, e)
	return e
}

func (c *collector) add(setting, text string, line int, limits limit, apply func()) *Entry {
	return c.join(setting, c.rule(setting, text, line), limits, apply)
}

// set records a scalar. For one that the file lacks, it returns a spare Entry.
func (c *collector) set(setting, text string, line int, limits limit, apply func()) *Entry {
	if line == 0 {
		return new(Entry)
	}
	e := c.add(setting, text, line, limits, apply)
	e.single = true
	return e
}

// toggle records a boolean. Only the value that opens something has the limits.
func (c *collector) toggle(setting string, v settings.Bool, opens bool, limits limit, opened *bool) *Entry {
	if v.Value != opens {
		limits = 0
	}
	return c.set(setting, strconv.FormatBool(v.Value), v.Line, limits, func() { *opened = v.Value == opens })
}

// ownToggle records a boolean that opens something when true, and that a repository may not set either way.
func (c *collector) ownToggle(setting string, v settings.Bool, limits limit, opened *bool) {
	e := c.toggle(setting, v, true, trustedOnly|limits, opened)
	e.limits |= c.notFromRepo()
}

// latch records a boolean that no other scope can turn off again.
func (c *collector) latch(setting string, v settings.Bool, limits limit, by **Rule) *Entry {
	if !v.Value {
		return new(Entry)
	}
	rule := c.rule(setting, "true", v.Line)
	return c.join(setting, rule, limits, func() { *by = &rule })
}

// adminSwitch records a boolean of managed settings that turns on locks.
func (c *collector) adminSwitch(setting string, v settings.Bool, locks limit) *Entry {
	e := c.set(setting, strconv.FormatBool(v.Value), v.Line, managedOnly, nil)
	if v.Value {
		e.engages = locks
	}
	return e
}

func (c *collector) texts(setting string, values []settings.String, limits limit, list *[]string) {
	for _, v := range values {
		c.add(setting, v.Value, v.Line, limits, func() {
			if !slices.Contains(*list, v.Value) {
				*list = append(*list, v.Value)
			}
		})
	}
}

func (c *collector) unused(setting string, line int) {
	if line != 0 {
		c.add(setting, "", line, 0, nil).ignoreQuietly("it has no meaning for sbx")
	}
}

// managedSection engages a lock if managed settings have any key in a section.
func (c *collector) managedSection(name string, section any, lock limit) {
	if c.scope == ScopeManaged && !reflect.ValueOf(section).IsZero() {
		e := c.add(name, "", 0, 0, nil)
		e.section, e.engages = true, lock
	}
}

func (e *Entry) ignoreQuietly(why string) { e.Ignored, e.quiet = why, true }

// ifAdmin returns the locks if the source is one whose denies lock a repository's allows.
func (c *collector) ifAdmin(locks limit) limit {
	if c.scope == ScopeManaged || c.scope == ScopeFlag {
		return locks
	}
	return 0
}

func (c *collector) ifManaged(locks limit) limit {
	if c.scope == ScopeManaged {
		return locks
	}
	return 0
}

// notFromRepo is trustedOnly for a value that opens nothing, and so still
// counts from the user's files beside an srt file.
func (c *collector) notFromRepo() limit {
	if c.scope.IsRepo() {
		return trustedOnly
	}
	return 0
}
