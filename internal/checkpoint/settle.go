package checkpoint

import (
	"slices"
	"time"
)

// maxPasses is how often a workspace that keeps changing is listed.
const maxPasses = 3

// capture reads a scan that has been listed into b, as a state that the workspace really had.
//
// A pass that meets nothing changed since it began has seen the workspace as it was at
// that moment. Otherwise another follows, which reads only what has changed. If the
// workspace never holds still, each repository is made whole, and the rest is named.
func (sc *scan) capture(b *batch) error {
	var previous []Entry
	for pass := 1; ; pass++ {
		if err := sc.read(b); err != nil {
			return err
		}
		// Timestamps are coarse, so what was written just before the pass looks changed as well.
		sc.changing = slices.DeleteFunc(sc.changing, func(path string) bool { return alike(lookup(previous, path), lookup(sc.roots, path)) })
		if len(sc.changing) == 0 || pass == maxPasses || !sc.hasTimeForPass() {
			break
		}
		previous = sc.roots
		if err := sc.list(); err != nil {
			return err
		}
	}
	changing := sc.changing
	if err := sc.settleRepositories(b, changing); err != nil {
		return err
	}
	for _, path := range changing {
		if !withinAny(path, sc.busyRepos) {
			sc.restless = append(sc.restless, sc.shorten(path)) // a log, say: the last reading is the best there is
		}
	}
	return sc.seal(b)
}

// hasTimeForPass reports whether another pass would end well before the deadline.
func (sc *scan) hasTimeForPass() bool {
	return sc.deadline.IsZero() || time.Until(sc.deadline) > 2*sc.listingTook+sc.allowed/4
}

// alike reports whether two passes found the same at a path. Of a directory, only the names count.
func alike(a, b *Entry) bool {
	return a != nil && b != nil && a.equals(b) &&
		slices.EqualFunc(a.children, b.children, func(a, b Entry) bool { return a.Name == b.Name && a.Kind == b.Kind && a.Target == b.Target })
}
