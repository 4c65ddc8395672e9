package profile

import (
	"path/filepath"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// listingsDir holds the records of large searches, in the state directory.
const listingsDir = "listings"

// A Walker returns what [rules.Query.Walk] would, and may keep what helps it in the state directory.
type Walker func(state string, q rules.Query) []rules.Match

// search finds what the globs match now.
func (b *builder) search(globs []*rules.FileRule) (matches []rules.Match) {
	q := rules.Query{Records: filepath.Join(b.Places.State, listingsDir)}
	for _, r := range b.rules.All() {
		if r.Effect == rules.GrantRead {
			q.Reopening = append(q.Reopening, r.Pattern)
		}
	}
	// Those that start outside the workspace have a search of their own, whose record serves every workspace.
	var inside, outside []*rules.FileRule
	for _, r := range globs {
		switch {
		case b.forCalls && r.Key == DenyRule:
			b.putOff = append(b.putOff, r)
		case fspath.Within(r.Base, b.Places.Workspace):
			inside = append(inside, r)
		default:
			outside = append(outside, r)
		}
	}
	for _, q.Globs = range [][]*rules.FileRule{inside, outside} {
		if b.walker == nil {
			matches = append(matches, q.Walk()...)
		} else {
			matches = append(matches, b.walker(b.Places.State, q)...)
		}
	}
	return matches
}

// DenyRule is the Key of the rules in permissions.deny.
const DenyRule = "permissions.deny"

// HiddenIn returns the outermost hidden paths beneath a real directory. Some may be absent.
func (p *Policy) HiddenIn(dir string) (outermost []string) {
	var hidden []string
	for _, point := range p.Files.Points {
		if point.Access == rules.Hidden && point.Path != dir && fspath.Within(point.Path, dir) {
			hidden = append(hidden, point.Path)
		}
	}
	globs := slices.DeleteFunc(slices.Clone(p.putOff), func(r *rules.FileRule) bool { return !r.Effect.Hides() })
	for _, m := range (rules.Search{From: dir}).Walk(globs...) {
		if m.Kind != fspath.Link && m.Path != dir {
			hidden = append(hidden, m.Path)
		} else if m.Path == dir { // one rule has taken all of its many entries
			entries, _ := fspath.ReadDir(dir)
			for _, e := range entries {
				hidden = append(hidden, fspath.Child(dir, e.Name()))
			}
		}
	}
	slices.SortFunc(hidden, fspath.Compare)
	for _, path := range hidden {
		if len(outermost) == 0 || !fspath.Within(path, outermost[len(outermost)-1]) {
			outermost = append(outermost, path)
		}
	}
	return outermost
}
