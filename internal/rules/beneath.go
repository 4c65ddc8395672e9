package rules

import (
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
)

// These tell whoever guards names as they are made which directories need care.

// An outline has the denies of a set in the forms that answer these questions without a look at each.
type outline struct {
	denies tree
	// lastNames has the last component of each.
	lastNames nameIndex[bool]
	// named has those with no glob, by Base.
	named   []string
	guarded []*FileRule
}

func (s *RuleSet) outlined() *outline {
	if o := s.outline.Load(); o != nil {
		return o
	}
	o := new(outline)
	for _, r := range s.rules {
		switch {
		case r.Guard != GuardNothing:
			o.guarded = append(o.guarded, r)
			continue
		case r.Effect.Grants():
			continue
		case len(r.Glob) > 0:
			*o.lastNames.component(r.Glob[len(r.Glob)-1]) = true
		default:
			*o.lastNames.literal(filepath.Base(r.Base)) = true
			o.named = append(o.named, r.Base)
		}
		o.denies.add(r, r.Pattern)
		for _, p := range r.Unless {
			o.denies.add(r, p)
		}
	}
	slices.SortFunc(o.named, fspath.Compare)
	s.outline.Store(o)
	return o
}

// DeniedIn returns the paths at or beneath dir that a deny names with no glob, parents first.
func (s *RuleSet) DeniedIn(dir string) []string {
	named := s.outlined().named
	start, _ := slices.BinarySearchFunc(named, dir, fspath.Compare)
	end := start
	for end < len(named) && fspath.Within(named[end], dir) {
		end++
	}
	return named[start:end:end]
}

// Reaches reports whether p could match something in dir.
func (p Pattern) Reaches(dir string) bool {
	return fspath.Within(p.Base, dir) || slices.Contains(p.progress(dir), true)
}

// DeniesBeneath reports whether a deny or a Guard could cover something in dir.
// A layer counts, since the host's own files may be mounted in it.
func (s *RuleSet) DeniesBeneath(dir string) bool {
	guard, _ := s.guardAt(dir)
	return guard >= GuardRepos || s.Layered(dir) || slices.ContainsFunc(s.rules, func(r *FileRule) bool { return !r.Effect.Grants() && r.Reaches(dir) })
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
// Beyond the search at the start, there may be settings or repositories that no rule names.
func (s *RuleSet) DiffersBeneath(a, b string) bool {
	_, grant := s.guardAt(a)
	return grant != nil && grant.Coverage != CoversAll || s.RulesDiffer(a, b)
}

// RulesDiffer is DiffersBeneath for what the rules name.
func (s *RuleSet) RulesDiffer(a, b string) bool {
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
	o := s.outlined()
	inA, inB := o.denies.follow(a), o.denies.follow(b)
	return len(inA) != len(inB) || slices.ContainsFunc(inA, func(t *tree) bool { return !slices.Contains(inB, t) }) ||
		slices.ContainsFunc(o.guarded, func(r *FileRule) bool { return r.differs(a, b) })
}

// LeadsThrough reports whether a link at path is forbidden: it would be on the way to what a deny or a Guard covers, or git would write through it.
func (s *RuleSet) LeadsThrough(path string) bool {
	return s.leadsToName(path) || s.GitWritesThrough(path) ||
		slices.ContainsFunc(s.outlined().denies.follow(path), func(t *tree) bool { return !t.repeats })
}

// Mentions reports whether a deny, or anything that a Guard closes, ends in a component that matches name.
func (s *RuleSet) Mentions(name string) bool {
	if slices.Contains(GitParts, name) || slices.ContainsFunc(ProtectedNames, func(n ProtectedName) bool { return n.Reach&InSandbox != 0 && filepath.Base(n.Path) == name }) {
		return true
	}
	return len(s.outlined().lastNames.find(name, nil)) > 0
}

// grantedBut reports whether path is granted, and denied by none but the rules that excused accepts.
func (s *RuleSet) grantedBut(path string, excused func(*FileRule) bool) bool {
	for r, depth := range s.covering(path) {
		if !r.Effect.Grants() && !excused(r) && (!r.Effect.Hides() || s.reopening(path, r, depth) == nil) {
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

// LayerTop returns where the layer that path is in is mounted, or "".
func (s *RuleSet) LayerTop(path string) string {
	grant := s.granted(path)
	if grant == nil || !grant.Layer {
		return ""
	}
	for grant.Glob != nil && fspath.Parent(path) != grant.Base { // each new directory there is a layer of its own
		path = fspath.Parent(path)
	}
	if grant.Glob != nil {
		return path
	}
	return grant.Base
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
