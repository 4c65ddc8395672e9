package sweep

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/rules"
)

// A glob is the part of an import's name from its first wildcard on. Amp imports every file that fits.
type glob struct {
	parts []string
	// inexact says that the name has a range or a group, as in "{1..9}" or "@(a|b)", and may so lead to more than parts do.
	inexact bool
	// wide says that it is the end of one whose matches cannot all be read.
	wide bool
}

func (g glob) in(dir string) rules.Pattern { return rules.Pattern{Base: dir, Glob: g.parts} }

const (
	// maxMatches bounds the unchanged files that are read for one glob.
	maxMatches = 1000
	// maxChoices bounds the names that the braces in one come to.
	maxChoices = 64
)

// choices returns what the braces in a name stand for or, if that is too much, the name.
func choices(name string) (names []string) {
	for pending := []string{name}; len(pending) > 0; pending = pending[1:] {
		more := rules.Alternatives(pending[0])
		if more == nil {
			names = append(names, pending[0])
		} else if pending = append(pending, more...); len(names)+len(pending) > maxChoices {
			return []string{name}
		}
	}
	return names
}

// globOf returns a glob with no parts unless the name is a whole one. after is the text that follows the name.
func globOf(name, after, dir, home string) (base string, g glob) {
	after = strings.TrimLeft(after, "._-")
	if !strings.ContainsAny(name, "*?[{(") || after != "" && strings.Contains("*[{", after[:1]) {
		return "", glob{}
	}
	hasList := strings.Contains(name, "}") && (strings.Contains(name, ",") || strings.Contains(name, ".."))
	parts := slices.CompactFunc(strings.Split(filepath.Clean(name), "/"), func(a, b string) bool { return a == "**" && b == a })
	for i, part := range parts {
		hasGroup := slices.ContainsFunc([]string{"@(", "!(", "+(", "*(", "?("}, func(opening string) bool { return strings.Contains(part, opening) })
		if hasGroup || hasList && strings.Contains(part, "{") {
			parts[i], g.inexact = "*", true
			if strings.Count(part, "{") > strings.Count(part, "}") { // there is a "/" between the braces
				parts = append(parts[:i], "**")
				break
			}
		}
	}
	if parts[len(parts)-1] == "**" { // which a Pattern would take for the directory itself
		parts = append(parts, "*")
	}
	pattern, _ := rules.ParsePattern(strings.Join(parts, "/"), dir, home) // a clean name fails only for a NUL, which no file's has
	g.parts = pattern.Glob
	return pattern.Base, g
}

// expand returns a step for each match of s's glob in dir. If it may have missed some, it adds a Disclosure.
// That undoes a command's glob. The user's stays, so the links and the changed files among its matches are still followed.
func (l Loader) expand(s step, dir string, found *Loading) (steps []step) {
	// Beyond the writable paths a walk could take in the whole machine, and from inside it would miss what is hidden.
	walks := l.Policy.Files.Rules.Granted(dir) || len(s.glob.parts) == 1 && !l.inside
	var matches []rules.Match
	if walks {
		matches = s.glob.matches(dir)
	} else {
		for _, project := range l.Policy.ProjectDirs() {
			for _, rest := range s.glob.in(dir).Rests(project) {
				steps = append(steps, step{project, s.from, s.hops, s.depth, glob{parts: rest, wide: true}})
			}
		}
	}
	tooMany := len(matches) > maxMatches
	if !s.glob.wide && (!walks || tooMany || s.glob.inexact) {
		found.Disclosures = append(found.Disclosures, Disclosure{s.from, "any file that fits " + s.glob.in(dir).String(), s.hops})
	}
	for _, m := range matches {
		next := step{path: m.Path, from: s.from, hops: s.hops, depth: s.depth}
		if len(m.Rest) > 0 {
			next.glob = glob{parts: m.Rest, wide: s.glob.wide}
		}
		if !tooMany && !s.glob.wide || m.Derive || !l.since.IsZero() && changedSince(m.Path, l.since) {
			steps = append(steps, next)
		}
	}
	return steps
}

// matches includes each link on the way, with the rest of the glob.
func (g glob) matches(dir string) []rules.Match {
	walk := func(parts []string) []rules.Match {
		return rules.Walk(&rules.FileRule{PathRule: rules.PathRule{Pattern: glob{parts: parts}.in(dir)}, Effect: rules.GrantRead})
	}
	matches := walk(g.parts)
	// In a rule, "**" goes through no link. In an agent's library it may.
	for i, part := range g.parts {
		if part != "**" {
			continue
		}
		for _, m := range walk(append(g.parts[:i+1:i+1], "*")) {
			if m.Derive && len(m.Rest) == 0 {
				m.Rest = g.parts[i:]
				matches = append(matches, m)
			}
		}
	}
	return matches
}
