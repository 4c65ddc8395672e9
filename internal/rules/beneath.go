package rules

import (
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
)

// These tell whoever guards names as they are made which directories need care.

func (s *RuleSet) anyDeny(holds func(*FileRule) bool) bool {
	return slices.ContainsFunc(s.rules, func(r *FileRule) bool { return !r.Effect.Grants() && holds(r) })
}

// Reaches reports whether p could match something in dir.
func (p Pattern) Reaches(dir string) bool {
	return fspath.Within(p.Base, dir) || slices.Contains(p.progress(dir), true)
}

// DeniesBeneath reports whether a deny or a Guard could cover something in dir.
// A layer counts, since the host's own files may be mounted in it.
func (s *RuleSet) DeniesBeneath(dir string) bool {
	guard, _ := s.guardAt(dir)
	return guard >= GuardRepos || s.Layered(dir) || s.anyDeny(func(r *FileRule) bool { return r.Reaches(dir) })
}

// LiftsBeneath reports whether the user has taken sbx's own protection off anything in dir.
func (s *RuleSet) LiftsBeneath(dir string) bool {
	_, grant := s.guardAt(dir)
	return grant != nil && slices.ContainsFunc(grant.Lifted, func(p Pattern) bool { return p.Covers(dir) || p.Reaches(dir) })
}

// differs reports whether p could cover a name beneath one directory and not the same name beneath the other.
func (p Pattern) differs(a, b string) bool {
	if fspath.Within(p.Base, a) || fspath.Within(p.Base, b) {
		return true
	}
	inA, inB := p.progress(a), p.progress(b)
	return !slices.Equal(inA, inB) && (slices.Contains(inA, true) || slices.Contains(inB, true))
}

// DiffersBeneath reports whether some name could be judged otherwise beneath a
// than beneath b, both of which are writable. If not, a directory can move from
// one to the other whatever it holds.
func (s *RuleSet) DiffersBeneath(a, b string) bool {
	guardA, grant := s.guardAt(a)
	guardB, _ := s.guardAt(b)
	switch {
	case guardA != guardB:
		return true
	case filepath.Base(a) != filepath.Base(b) && (s.leadsToName(a) || s.leadsToName(b)):
		return true
	case s.GitWritesThrough(a) != s.GitWritesThrough(b), (filepath.Base(a) == ".git") != (filepath.Base(b) == ".git"), isGitDirName(a) != isGitDirName(b):
		return true
	case grant != nil && slices.ContainsFunc(grant.Lifted, func(p Pattern) bool { return p.Covers(a) != p.Covers(b) || p.differs(a, b) }):
		return true
	}
	return slices.ContainsFunc(s.rules, func(r *FileRule) bool {
		return (!r.Effect.Grants() || r.Guard != GuardNothing) && r.differs(a, b)
	})
}

// LeadsThrough reports whether a link at path is forbidden: it would be on the way to what a deny or a Guard covers, or git would write through it.
func (s *RuleSet) LeadsThrough(path string) bool {
	return s.leadsToName(path) || s.GitWritesThrough(path) || s.anyDeny(func(r *FileRule) bool {
		if fspath.Within(r.Base, path) {
			return true
		}
		for i, live := range r.progress(path) {
			if live && i > 0 && r.Glob[i-1] != "**" && MatchName(r.Glob[i-1], filepath.Base(path)) {
				return true
			}
		}
		return false
	})
}

// Mentions reports whether a deny, or anything that a Guard closes, ends in a component that matches name.
func (s *RuleSet) Mentions(name string) bool {
	if slices.Contains(GitParts, name) || slices.ContainsFunc(ProtectedNames, func(n ProtectedName) bool { return n.Reach&InSandbox != 0 && filepath.Base(n.Path) == name }) {
		return true
	}
	return s.anyDeny(func(r *FileRule) bool {
		if len(r.Glob) > 0 {
			return MatchName(r.Glob[len(r.Glob)-1], name)
		}
		return filepath.Base(r.Base) == name
	})
}

// grantedBut reports whether path is granted, and denied by none but the rules that excused accepts.
func (s *RuleSet) grantedBut(path string, excused func(*FileRule) bool) bool {
	for r := range s.covering(path) {
		if !r.Effect.Grants() && !excused(r) {
			return false
		}
	}
	return s.Granted(path) && s.protectedName(path) == ""
}

// Removable reports whether path is granted, and denied only by rules that let it be removed.
func (s *RuleSet) Removable(path string) bool {
	return s.grantedBut(path, func(r *FileRule) bool { return r.Removable })
}

// OnlyProtected reports whether path is granted, and no setting denies it.
func (s *RuleSet) OnlyProtected(path string) bool {
	return s.grantedBut(path, func(r *FileRule) bool { return r.Effect == Protect })
}

// Layered reports whether what the command writes at path, if it may, goes to a layer.
func (s *RuleSet) Layered(path string) bool {
	grant := s.granted(path)
	return grant != nil && grant.Layer
}

// Unruled reports whether path is read-only for no other reason than that nothing grants it.
func (s *RuleSet) Unruled(path string) bool {
	for r := range s.covering(path) {
		if r.Effect == GrantWrite || r.Effect == DenyWrite || r.Effect == Protect {
			return false
		}
	}
	return s.Access(path) == ReadOnly
}
