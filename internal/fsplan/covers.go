package fsplan

import (
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// WithCovers returns the points with a Source for some hidden files, which covers gives by path. One in a hidden directory gains a point.
func WithCovers(points []Point, covers map[string]string) []Point {
	if len(covers) == 0 {
		return points
	}
	points, listed := slices.Clone(points), map[string]bool{}
	for path, source := range covers {
		i, found := slices.BinarySearchFunc(points, path, func(p Point, path string) int { return fspath.Compare(p.Path, path) })
		switch top := nearest(points, path); {
		case top.Access != rules.Hidden:
		case found && top.Kind == fspath.File:
			top.Source = source
		case top.Kind == fspath.Dir && top.Outer != rules.Hidden && !found:
			p := Point{Path: path, Kind: fspath.File, Access: rules.Hidden, Outer: rules.Hidden, Source: source}
			top.Passed = slices.Clip(top.Passed)
			top.listWayTo(p, listed)
			points = slices.Insert(points, i, p)
		}
	}
	return points
}
