package view

import (
	"sbx/internal/layer"
	"sbx/profile"
)

// macOS has no mounts for a sandbox, and so no layers.

func possible(*profile.Policy, profile.Environ) []layer.Layer { return nil }

func mount(*profile.Policy, profile.Environ) ([]layer.Layer, map[string]string, bool, func()) {
	return nil, nil, false, func() {}
}

func copyUp(layer.Dir, string, string) error { return nil }
