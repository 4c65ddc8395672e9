package permit

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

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
			patterns = append(patterns, j.pathPattern(r, list))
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

// A pathPattern is a Read or Edit rule, anchored.
type pathPattern struct {
	permrule.Path
	rule profile.Rule
	// bases are the directories that glob is relative to. An empty glob is the base itself.
	bases []string
	glob  string
	fold  bool
}

func (j *Judge) pathPattern(r profile.PermissionRule, list permrule.List) pathPattern {
	places := j.Policy.Places
	p := pathPattern{Path: permrule.Rule{Tool: r.Tool, Content: r.Content}.Path(list), rule: r.Rule, fold: foldsCase && list != permrule.Allow}
	base := [...]string{permrule.Current: places.Workspace, permrule.Source: r.Anchor, permrule.Home: places.Home, permrule.Root: "/"}[p.Anchor]
	parts := strings.Split(p.Glob, "/")
	if p.AnyDepth {
		parts = slices.Insert(parts, 0, "**")
	}
	for len(parts) > 0 && (p.Escapes || !rules.IsGlob(parts[0])) {
		base, parts = filepath.Join(base, parts[0]), parts[1:]
	}
	p.glob = strings.NewReplacer(`\`, `\\`, `{`, `\{`, `}`, `\}`).Replace(strings.Join(parts, "/"))
	if list != permrule.Allow {
		p.bases = []string{base, fspath.RealPath(base)}
	} else if !p.Escapes {
		p.bases = []string{base}
	}
	return p
}

// matches reports whether the pattern names path itself.
func (p pathPattern) matches(path string) bool {
	glob := p.glob
	if glob == "**" || strings.HasSuffix(glob, "/**") {
		glob += "/*" // as in gitignore, it is what the directory holds
	}
	return slices.ContainsFunc(p.bases, func(base string) bool {
		path, glob := path, glob
		if p.fold {
			path, base, glob = strings.ToLower(path), strings.ToLower(base), strings.ToLower(glob)
		}
		if !fspath.Within(path, base) || (path == base) != (glob == "") {
			return false
		}
		rest := strings.TrimPrefix(path[len(base):], "/")
		matched, _ := doublestar.Match(glob, rest) // an unusable pattern is only a name
		return matched || rest == glob || strings.HasSuffix("/"+rest, "/"+p.Glob) && p.AnyDepth
	})
}

// covering goes down to path as gitignore does: a directory that is matched stays so, whatever "!" says of its contents.
func covering(patterns []pathPattern, path string) *profile.Rule {
	for end := 1; end <= len(path) && len(patterns) > 0; end++ {
		if end > 1 && end < len(path) && path[end] != '/' {
			continue
		}
		for i, p := range patterns {
			carves := func(later pathPattern) bool {
				return later.Negated && p.Anchor == permrule.Current && later.Anchor == permrule.Current &&
					later.rule.File == p.rule.File && later.matches(path[:end])
			}
			if !p.Negated && p.matches(path[:end]) && !slices.ContainsFunc(patterns[i+1:], carves) {
				return &patterns[i].rule
			}
		}
	}
	return nil
}
