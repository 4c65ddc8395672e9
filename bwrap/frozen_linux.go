package bwrap

import (
	"maps"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/profile"
)

// frozen leaves some out if bubblewrap is to make the mounts. It would not start
// on a file that has gone, and in a layer it would follow the links that a command has made.
func (p *planner) frozen(mode confine.Mode) profile.Frozen {
	if mode.Capable {
		return p.Policy.Files.Frozen
	}
	files := p.Policy.Files.Frozen.Present()
	maps.DeleteFunc(files, func(path string, _ profile.FrozenFile) bool {
		return fspath.Resolver{}.Kind(path) != fspath.File || slices.ContainsFunc(p.layers.Layers, func(l layer.Layer) bool { return l.Covers(path) })
	})
	return files
}

// outdatedCopy returns a frozen file that has changed since the start, or "". Init makes new copies itself where it can mount and gets updates.
func (s *sandbox) outdatedCopy(policy *profile.Policy) string {
	if s.Mode.Capable && s.Mode.Gated() {
		return ""
	}
	for path, was := range s.planner.Policy.Files.Frozen {
		// Claude Code's settings change with each new allow rule. No command needs them enough to lose sight of a server.
		if now, still := policy.Files.Frozen[path]; still && now != was && (!fspath.Within(path, policy.Places.ClaudeConfig) || !s.Survey(false).Busy) {
			return path
		}
	}
	return ""
}

// forgetDeleted comes once init has taken the copies off the files that have been deleted. A layer remembers a name while that has a mount.
func (s *sandbox) forgetDeleted(old, policy *profile.Policy) {
	for path := range old.Files.Frozen.Present() {
		if policy.Files.Frozen[path].Absent {
			s.planner.layers.Refresh()
			return
		}
	}
}
