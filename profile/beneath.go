package profile

import (
	"path/filepath"
	"slices"
)

// These tell whoever guards names as they are made which directories need care.

// Vendored is [IsVendored] for the part of path that lies beneath the writable
// place. A workspace is a project, whatever its parents are called.
func (s *RuleSet) Vendored(path string) bool {
	grant := s.granted(path)
	return grant != nil && IsVendored(path[len(grant.Base):])
}

func (s *RuleSet) anyDeny(holds func(*FileRule) bool) bool {
	return slices.ContainsFunc(s.rules, func(r *FileRule) bool { return !r.Effect.Grants() && holds(r) })
}

// DeniesBeneath reports whether a deny could cover something in dir.
func (s *RuleSet) DeniesBeneath(dir string) bool {
	return s.anyDeny(func(r *FileRule) bool {
		return Within(r.Base, dir) || slices.Contains(r.progress(dir), true)
	})
}

// StricterBeneath reports whether a deny could cover a name beneath dir that it would not cover beneath other.
func (s *RuleSet) StricterBeneath(dir, other string) bool {
	return s.anyDeny(func(r *FileRule) bool {
		if Within(r.Base, dir) {
			return true
		}
		before := r.progress(other)
		for i, live := range r.progress(dir) {
			if live && (before == nil || !before[i]) {
				return true
			}
		}
		return false
	})
}

// LeadsThrough reports whether a deny names path as a directory on the way to what it covers.
func (s *RuleSet) LeadsThrough(path string) bool {
	return s.anyDeny(func(r *FileRule) bool {
		if Within(r.Base, path) {
			return true
		}
		for i, live := range r.progress(path) {
			if live && i > 0 && r.Glob[i-1] != "**" && matchName(r.Glob[i-1], filepath.Base(path)) {
				return true
			}
		}
		return false
	})
}

// Mentions reports whether a deny ends in a component that matches name.
func (s *RuleSet) Mentions(name string) bool {
	return s.anyDeny(func(r *FileRule) bool {
		if len(r.Glob) > 0 {
			return matchName(r.Glob[len(r.Glob)-1], name)
		}
		return filepath.Base(r.Base) == name
	})
}

// Removable reports whether path is granted, and denied only by rules that let it be removed.
func (s *RuleSet) Removable(path string) bool {
	for r := range s.covering(path) {
		if !r.Effect.Grants() && !r.Removable {
			return false
		}
	}
	return s.Granted(path)
}

// Forget drops the Removable rules at and beneath a path that has been removed.
func (s *RuleSet) Forget(path string) {
	*s = *NewRuleSet(slices.DeleteFunc(s.rules, func(r *FileRule) bool { return r.Removable && Within(r.Base, path) })...)
}
