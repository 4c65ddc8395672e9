package bwrap

import (
	"maps"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/mount"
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

// unguardedCopy returns a new frozen file whose directory would have a mirror in a new sandbox, or "". Without one, the copy falls off when the file is replaced.
func (s *sandbox) unguardedCopy(policy *profile.Policy) string {
	for path := range policy.Files.Frozen {
		dir := fspath.Parent(path)
		if _, known := s.planner.Policy.Files.Frozen[path]; known {
			continue
		} else if _, has := s.planner.hiding.Dirs[dir]; has {
			continue
		} else if _, needs := mount.NewHiding(policy).Dirs[dir]; needs {
			return path
		}
	}
	return ""
}

// prepareCopies comes before init takes on the policy, which must find each new file in its layer.
// It returns whether any file has been deleted. One that comes back is kept out of the layers.
func (s *sandbox) prepareCopies(old, policy *profile.Policy) (anyDeleted bool) {
	var deleted []string
	anyNew := false
	for path, now := range policy.Files.Frozen {
		was, known := old.Files.Frozen[path]
		if existed := known && !was.Absent; existed && now.Absent {
			deleted = append(deleted, path)
		} else if !existed && !now.Absent {
			anyNew = true
		}
	}
	if anyNew || len(deleted) > 0 {
		s.planner.layers.Refresh(deleted...)
		s.planner.layers.Await()
	}
	return len(deleted) > 0
}
