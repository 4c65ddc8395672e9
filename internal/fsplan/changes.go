package fsplan

import (
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// A Change is a path whose access differs between two lists of points.
type Change struct {
	Path     string
	From, To rules.Access
	// Point is the later list's, or nil if it has none at Path.
	Point *Point
}

// Closes reports whether the change allows less than before.
func (c Change) Closes() bool { return c.To == rules.Hidden || c.From == rules.Writable }

// Changes compares what two lists of points enforce, parents first. It leaves out paths that have no point any more and do not exist.
func Changes(old, now []Point) (changes []Change) {
	var paths []string
	for _, p := range slices.Concat(old, now) {
		paths = append(paths, p.Path)
	}
	slices.SortFunc(paths, fspath.Compare)
	for _, path := range slices.Compact(paths) {
		from, to := nearest(old, path), nearest(now, path)
		c := Change{Path: path, From: from.Access, To: to.Access}
		if c.From == c.To {
			continue
		} else if to.Path == path {
			c.Point = to
		} else if _, err := inputs.Lstat(path); fspath.IsAbsent(err) {
			continue
		}
		changes = append(changes, c)
	}
	return changes
}

// nearest returns the point at path, or else the one that it inherits from. "/" has one.
func nearest(points []Point, path string) *Point {
	for ; ; path = fspath.Parent(path) {
		if i, found := slices.BinarySearchFunc(points, path, func(p Point, path string) int { return fspath.Compare(p.Path, path) }); found || path == "/" {
			return &points[i]
		}
	}
}
