package permit

import (
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/permrule"
	"sbx/internal/rules"
	"sbx/profile"
)

// pathRule returns the rule of a list, for Read or Edit, that covers t. An
// allow rule must cover the path both as given and as resolved.
func (j *Judge) pathRule(list permrule.List, kind Kind, t target) *profile.Rule {
	var patterns []pathPattern
	for _, r := range j.rules(list) {
		if r.Tool == string(kind) && r.Content != "" {
			patterns = append(patterns, newPathPattern(r, list))
		}
	}
	if list == permrule.Allow {
		if covering(patterns, t.given()) == nil {
			return nil
		}
		return covering(patterns, t.real())
	}
	for _, path := range t {
		if r := covering(patterns, path); r != nil {
			return r
		}
	}
	return nil
}

// A pathPattern is a Read or Edit rule, as gitignore would match it.
type pathPattern struct {
	profile.PermissionRule
	// spellings are the rule's pattern and, unless it allows, the same with its links followed.
	spellings []rules.Pattern
	fold      bool
}

func newPathPattern(r profile.PermissionRule, list permrule.List) pathPattern {
	p, pattern := pathPattern{PermissionRule: r, fold: foldsCase && list != permrule.Allow}, r.Matched()
	if list != permrule.Allow {
		p.spellings = []rules.Pattern{pattern, {Base: fspath.RealPath(pattern.Base), Glob: pattern.Glob}}
	} else if !p.Path.Escapes {
		p.spellings = []rules.Pattern{pattern}
	}
	return p
}

// matches reports whether the pattern names path itself.
func (p pathPattern) matches(path string) bool {
	return slices.ContainsFunc(p.spellings, func(s rules.Pattern) bool {
		if !p.fold {
			return s.Matches(path)
		}
		lower := rules.Pattern{Base: strings.ToLower(s.Base)}
		for _, component := range s.Glob {
			lower.Glob = append(lower.Glob, strings.ToLower(component))
		}
		return lower.Matches(strings.ToLower(path))
	})
}

// covering goes down to path as gitignore does: a directory that is matched stays so, whatever "!" says of its contents.
func covering(patterns []pathPattern, path string) *profile.Rule {
	for end := 1; end <= len(path) && len(patterns) > 0; end++ {
		if end > 1 && end < len(path) && path[end] != '/' {
			continue
		}
		for i, p := range patterns {
			carves := func(later pathPattern) bool { return later.Carves(p.PermissionRule) && later.matches(path[:end]) }
			if !p.Path.Negated && p.matches(path[:end]) && !slices.ContainsFunc(patterns[i+1:], carves) {
				return &patterns[i].Rule
			}
		}
	}
	return nil
}
