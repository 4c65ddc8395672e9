package profile

import (
	"errors"
	"slices"

	"sbx/internal/settings"
)

// A Backend is a way to build a sandbox.
type Backend string

// The back ends. The settings can pin one of Linux's two.
const (
	Bubblewrap Backend = "bubblewrap"
	Landlock   Backend = "landlock"
	Seatbelt   Backend = "seatbelt"
)

const (
	settingBackend = "backend"
	// anyBackend leaves the choice to sbx.
	anyBackend = "auto"
)

// backend takes the key of that name. Each back end has the whole boundary, but a repository has no say in it.
func (c *collector) backend(v settings.String) {
	if v.Value == "" {
		return
	}
	e := c.add(settingBackend, v.Value, v.Line, c.notFromRepo(), func() {
		if c.Isolation.Backend = Backend(v.Value); v.Value == anyBackend {
			c.Isolation.Backend = ""
		}
	})
	// An administrator who leaves the choice open forbids nothing.
	if e.single = true; c.scope == ScopeManaged && v.Value == anyBackend {
		e.ignoreQuietly("it is the default")
	}
	if !slices.Contains([]string{anyBackend, string(Bubblewrap), string(Landlock)}, v.Value) {
		c.fail(e.Rule, errors.New("there is no such back end"), "it is auto, bubblewrap or landlock")
	}
	for _, earlier := range c.Entries {
		if c.scope == ScopeManaged && v.Value != anyBackend && earlier.Setting == settingBackend && earlier.Scope == ScopeFlag && earlier.Text != v.Value && earlier.Text != anyBackend {
			c.fail(earlier.Rule, errors.New("managed settings forbid it"), "they allow only "+v.Value)
		}
	}
}
