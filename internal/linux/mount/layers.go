package mount

import (
	"maps"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/profile"
)

// Layers is what init needs to know of a workspace's private directories, beyond the overlays among the mounts.
type Layers struct {
	// Dir is the zero value if there are none.
	Dir layer.Dir
	// Temp are the layers that are no tool's store.
	Temp []string
	// Linked are those of them that have links to the host's entries, in place of an overlay.
	Linked []string
	// Own are the directories that the host lacks, and that the sandbox starts with.
	Own []string
}

// WithLayers returns the plan for a sandbox that has the layers. Without the gate
// nothing can make a directory later, so each that may be needed is there from the start.
func (p Plan) WithLayers(policy *profile.Policy, layers []layer.Layer, gated bool) Plan {
	if len(layers) == 0 {
		return p
	}
	set, home := policy.Files.Rules, policy.Places.Home
	p.Layers.Dir, p.Hiding.Dirs = layer.DirOf(policy.Places), maps.Clone(p.Hiding.Dirs)
	for _, l := range layers {
		switch l.Kind {
		case layer.Temp:
			p.Layers.Temp = append(p.Layers.Temp, l.Path)
			if l.Linked {
				p.Layers.Linked = append(p.Layers.Linked, l.Path)
			}
		case layer.Own: // only a mirror can show a name that the host does not have
			p.Hiding.addDirs(set, fspath.Parent(l.Path), home, false)
			if !gated {
				p.Layers.Own = append(p.Layers.Own, l.Path)
			}
		case layer.Parent:
			p.Hiding.addDirs(set, l.Path, home, false)
		}
	}
	for _, l := range layers {
		if dir, ok := p.Hiding.Dirs[l.Path]; ok && l.Linked { // the host's directory is at the alias, where it must be controlled
			p.Hiding.Dirs[p.Layers.Dir.Alias(l.Path)], p.Hiding.Rules = dir, readRules(layer.Apply(policy, layers).Files.Rules)
		}
	}
	maps.DeleteFunc(p.Hiding.Dirs, func(dir string, _ HidingDir) bool {
		return slices.ContainsFunc(layers, func(l layer.Layer) bool { return l.Overlaid() && l.Covers(dir) })
	})
	return p
}

// AllowsLinks reports whether the hidden paths stay closed if dir is a linked layer. Without mirrors
// none can lie in a directory that the host has there, since Landlock opens all beneath a writable place.
func (h Hiding) AllowsLinks(dir string, mirrors bool) bool {
	for other := range h.Dirs {
		if !mirrors && other != dir && fspath.Within(other, dir) && fspath.Exists(other) {
			return false
		}
	}
	return true
}
