package rules

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"

	"github.com/bmatcuk/doublestar/v4"
)

// A Pattern covers the paths that it matches, and all that lies beneath them.
type Pattern struct {
	// Base is absolute and literal, whatever characters it holds.
	Base string `json:"base"`
	// Glob holds the components after Base, from the first with a wildcard.
	// "**" stands for any number of components. Any other matches a name that
	// equals it and, if [IsGlob], one that fits its *, ? and [..].
	Glob []string `json:"glob,omitempty"`
}

// ParsePattern reads a sandbox path. "/x" and "//x" are absolute, "~/x" is
// under home and the rest are under anchor. Only text can hold wildcards. A
// trailing "/" or "/**" changes nothing.
func ParsePattern(text, anchor, home string) (Pattern, error) {
	rest := text
	switch {
	case strings.TrimSpace(text) == "":
		return Pattern{}, errors.New("empty path")
	case strings.ContainsRune(text, 0):
		return Pattern{}, fmt.Errorf("path %q holds a NUL", text)
	case text == "~" || strings.HasPrefix(text, "~/"):
		anchor, rest = home, text[1:]
	case strings.HasPrefix(text, "/"):
		anchor = "/"
	}
	parts := slices.DeleteFunc(strings.Split(rest, "/"), func(s string) bool { return s == "" || s == "." })
	for len(parts) > 0 && parts[len(parts)-1] == "**" {
		parts = parts[:len(parts)-1]
	}
	first := slices.IndexFunc(parts, IsGlob)
	if first < 0 {
		return Pattern{Base: filepath.Join(anchor, strings.Join(parts, "/"))}, nil
	}
	if slices.Contains(parts[first:], "..") {
		return Pattern{}, fmt.Errorf(`path %q has ".." after a wildcard`, text)
	}
	return Pattern{Base: filepath.Join(anchor, strings.Join(parts[:first], "/")), Glob: parts[first:]}, nil
}

// IsGlob reports whether one path component has a working wildcard. A name
// such as "[user-id]", whose range runs backwards, is only a name.
func IsGlob(component string) bool {
	if !strings.Contains(component, "[") {
		return strings.ContainsAny(component, "*?")
	}
	inClass := false
	runes := []rune(component)
	for i, r := range runes {
		switch {
		case r == '[' || r == ']':
			inClass = r == '['
		case inClass && r == '-' && i+1 < len(runes) && runes[i-1] != '[' && runes[i+1] != ']' && runes[i-1] > runes[i+1]:
			return false
		}
	}
	return doublestar.ValidatePattern(escapeBraces(component))
}

// Alternatives expands the first "{a,b}" in a glob, as a shell would. It returns nil if there is none.
func Alternatives(glob string) (globs []string) {
	open := -1
	for i, r := range glob {
		if r == '{' {
			open = i
		} else if r == '}' && open >= 0 && strings.Contains(glob[open:i], ",") {
			for choice := range strings.SplitSeq(glob[open+1:i], ",") {
				globs = append(globs, glob[:open]+strings.TrimSpace(choice)+glob[i+1:])
			}
			return slices.DeleteFunc(globs, func(s string) bool { return s == "" })
		} else if r == '}' {
			open = -1
		}
	}
	return nil
}

// escapeBraces makes ordinary the characters that only doublestar finds special.
func escapeBraces(s string) string {
	if !strings.ContainsAny(s, `{}\`) {
		return s
	}
	return strings.NewReplacer(`\`, `\\`, `{`, `\{`, `}`, `\}`).Replace(s)
}

// MatchName reports whether name fits one component of a glob. It is sbx's one matcher of file names: a [nameIndex] only saves calls of it.
func MatchName(component, name string) bool {
	return component == name || IsGlob(component) && doublestar.MatchUnvalidated(escapeBraces(component), name)
}

func (p Pattern) String() string {
	return filepath.Join(p.Base, strings.Join(p.Glob, "/"))
}

// Equal reports whether both are written alike.
func (p Pattern) Equal(other Pattern) bool {
	return p.Base == other.Base && slices.Equal(p.Glob, other.Glob)
}

// Covers reports whether the pattern matches a clean, absolute path or one of
// its parents. It does not look at the file system.
func (p Pattern) Covers(path string) bool { return p.depth(path) >= 0 }

// Matches reports whether the pattern matches path itself.
func (p Pattern) Matches(path string) bool { return p.depth(path) == len(path) }

// MatchPath reports whether a path fits a glob, both of them relative or both absolute.
func MatchPath(glob, path string) bool {
	return Pattern{Base: "/", Glob: strings.Split(strings.Trim(glob, "/"), "/")}.Matches("/" + strings.Trim(path, "/"))
}

// depth returns the length of the longest prefix of path that the pattern
// matches, or -1. Of two rules, the one with the greater depth is narrower.
func (p Pattern) depth(path string) int {
	if !fspath.Within(path, p.Base) {
		return -1
	}
	if len(p.Glob) == 0 {
		return len(p.Base)
	}
	depth, _ := p.match(path)
	return depth
}

// progress says, for each i, whether path fits Glob[:i]. It is nil if path is
// not beneath Base, or there is no Glob.
func (p Pattern) progress(path string) []bool {
	if len(p.Glob) == 0 || !fspath.Within(path, p.Base) {
		return nil
	}
	_, live := p.match(path)
	return live
}

// Rests returns each end of the glob that a path in dir may have to fit, from there on.
func (p Pattern) Rests(dir string) (globs [][]string) {
	for i, fits := range p.progress(dir) {
		if fits && i < len(p.Glob) {
			globs = append(globs, p.Glob[i:])
		}
	}
	return globs
}

func (p Pattern) match(path string) (depth int, live []bool) {
	depth, end := -1, len(strings.TrimSuffix(p.Base, "/"))
	both := make([]bool, 2*(len(p.Glob)+1))
	live, next := both[:len(both)/2], both[len(both)/2:]
	live[0] = true
	for name := range strings.SplitSeq(path[end:], "/") {
		if name == "" {
			continue
		}
		end += 1 + len(name)
		clear(next)
		for i, component := range p.Glob {
			switch {
			case !live[i]:
			case component == "**":
				next[i], live[i+1] = true, true
			case MatchName(component, name):
				next[i+1] = true
			}
		}
		live, next = next, live
		if live[len(p.Glob)] {
			depth = end
		}
	}
	return depth, live
}

// A PathRule is a rule about the paths that its Pattern covers.
type PathRule struct {
	Rule
	Pattern
	// Unless holds the rule's negations. As in gitignore, one takes back the match of a path
	// that it matches itself, and so opens nothing in a directory that stays matched.
	Unless []Pattern
}

func (r *PathRule) spares(matched string) bool {
	return slices.ContainsFunc(r.Unless, func(p Pattern) bool { return p.Matches(matched) })
}

// NewPathRule parses rule.Text as a sandbox path; see [ParsePattern].
func NewPathRule(rule Rule, anchor, home string) (PathRule, error) {
	pattern, err := ParsePattern(rule.Text, anchor, home)
	return PathRule{Rule: rule, Pattern: pattern}, err
}

func (r PathRule) String() string { return r.Rule.String() }

// Literal returns a rule about one path, whatever characters that holds.
func Literal(rule Rule, path string) PathRule {
	return PathRule{Rule: rule, Pattern: Pattern{Base: path}}
}
