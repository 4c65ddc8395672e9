package profile

import (
	"path/filepath"
	"slices"
	"strings"
)

// An Environ is a list of NAME=value pairs, in which the last of a name counts.
type Environ []string

// Lookup returns a variable's value and whether it is set.
func (e Environ) Lookup(name string) (string, bool) {
	for _, pair := range slices.Backward(e) {
		if k, v, _ := strings.Cut(pair, "="); k == name {
			return v, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func (e Environ) Get(name string) string {
	v, _ := e.Lookup(name)
	return v
}

// Without returns a copy of e that lacks the named variables.
func (e Environ) Without(names ...string) Environ {
	return slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		k, _, _ := strings.Cut(pair, "=")
		return slices.Contains(names, k)
	})
}

// With returns a copy of e in which each of the names has the value.
func (e Environ) With(value string, names ...string) Environ {
	e = e.Without(names...)
	for _, name := range names {
		e = append(e, name+"="+value)
	}
	return e
}

// dir returns the variable if it holds an absolute path, or else the fallback.
func (e Environ) dir(name, fallback string) string {
	if v := e.Get(name); filepath.IsAbs(v) {
		return filepath.Clean(v)
	}
	return fallback
}
