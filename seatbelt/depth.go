package seatbelt

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

const (
	// maxReopenLevels is how far below its match a grant with "**" re-opens
	// what a deny with "**" hides. Deeper paths stay hidden.
	maxReopenLevels = 8
	// maxVariants bounds the globs that one with several "**" is spread into.
	maxVariants = 200
)

// reopened matches the paths, among those that hide covers, where grant is the
// narrower rule. A filter cannot say how deep it matched, so depth goes into the globs.
func (w *writer) reopened(hide, grant *rules.FileRule) filter {
	h, g := w.spelled(hide.Pattern), w.spelled(grant.Pattern)
	tie := 0 // how much deeper than the deny the grant must match
	if !hide.Yields(grant) {
		tie = 1
	}
	switch {
	case !overlap(h, g):
		return ""
	case isFixed(h):
		return w.matchesFrom(g, levels(h)+tie, narrow)
	case isFixed(g) && levels(g) < levels(h)+tie:
		return ""
	case isFixed(g):
		return w.match(g, narrow).unless(w.matchesFrom(h, levels(g)-tie+1, wide))
	}
	// Neither has a fixed depth, so count from the path's end.
	var choices []filter
	for below := range maxReopenLevels + 1 {
		var nearer filter
		if within := below - 1 + tie; within >= 0 {
			nearer = w.bounded("regex", regex(h, wide, strings.Repeat("("+oneLevel+")?", within)+"$"))
		}
		choices = append(choices, w.bounded("regex", regex(g, narrow, strings.Repeat(oneLevel, below)+"$")).unless(nearer))
	}
	return anyOf(choices...)
}

// overlap reports whether two patterns could cover one path.
func overlap(a, b rules.Pattern) bool {
	x, y := fold(a.Base), fold(b.Base)
	return fspath.Within(x, y) || fspath.Within(y, x)
}

func isFixed(p rules.Pattern) bool { return !slices.Contains(p.Glob, "**") }

// levels returns how many components the shortest match has.
func levels(p rules.Pattern) int {
	n := strings.Count(strings.TrimSuffix(p.Base, "/"), "/")
	for _, component := range p.Glob {
		if component != "**" {
			n++
		}
	}
	return n
}

// matchesFrom covers what p does by a match of at least depth components.
func (w *writer) matchesFrom(p rules.Pattern, depth int, r reach) filter {
	globs := [][]string{p.Glob}
	// Each round gives one "**" one more level that it must match.
	for range depth - levels(p) {
		var longer [][]string
		for _, glob := range globs {
			for i, component := range glob {
				if component == "**" {
					longer = append(longer, slices.Insert(slices.Clone(glob), i, "*"))
				}
			}
		}
		slices.SortFunc(longer, slices.Compare)
		globs = slices.CompactFunc(longer, slices.Equal)
		if len(globs) > maxVariants {
			w.fail(fmt.Errorf(`%v has too many "**" for Seatbelt to tell which rule is the narrower`, p))
			return ""
		}
	}
	var choices []filter
	for _, glob := range globs {
		choices = append(choices, w.match(rules.Pattern{Base: p.Base, Glob: glob}, r))
	}
	return anyOf(choices...)
}
