// Package fsplan finds the paths at which a command's access changes. A back end mounts or reserves those.
package fsplan

import (
	"fmt"
	"maps"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// A Setup is what a Point needs if it does not exist when the command starts.
type Setup uint8

// The set-ups, in rising precedence.
const (
	SetupNone Setup = iota
	// SetupCreate is a writable directory that the user asked for.
	SetupCreate
	// SetupReserve is a name that the command must not create.
	SetupReserve
	// SetupSweep is one too, but a placeholder there would upset git.
	SetupSweep
	// SetupPrivate is one of sbx's own directories.
	SetupPrivate
)

// A Point is a path at which the command's access differs from that to its
// parent. Between points, access is inherited.
type Point struct {
	Path   string
	Kind   fspath.Kind
	Access rules.Access
	// Outer is the access that the path would inherit.
	Outer rules.Access
	Setup Setup
	// Masked marks a Hidden file whose rule is a MaskFile.
	Masked bool
	// Layer marks the top of an overlay, in which the command's writes are private.
	Layer bool
	// Source is the host's directory to show at Path, if that is not Path itself.
	Source string
	// Reserved marks an Absent path that a launcher has made a placeholder for.
	Reserved bool
	// Target is where a Link leads.
	Target string
	// Passed are the entries of a Hidden directory, and of those in it, that lie on the way to a point beneath.
	Passed []string
}

const (
	// maxPoints keeps the mounts, with those that pin their parents, under the kernel's 100,000.
	maxPoints = 30000
	// maxPassed bounds Point.Passed. A path that is left out only fails with another error.
	maxPassed = 500
)

// Marks are the paths that rules name or globs have matched, each with what it needs if it is absent.
type Marks map[string]Setup

// Add marks path.
func (m Marks) Add(path string, setup Setup) { m[path] = max(m[path], setup) }

// Points returns those of the marks at which access changes, parents first. dir is the command's directory.
func (m Marks) Points(set *rules.RuleSet, fs fspath.Resolver, dir string) ([]Point, error) {
	m.Add(dir, SetupNone)
	var points []Point
	listed := map[string]bool{}
	var open []int // the points above the current path
	for _, path := range slices.SortedFunc(maps.Keys(m), fspath.Compare) {
		for len(open) > 0 && !fspath.Within(path, points[open[len(open)-1]].Path) {
			open = open[:len(open)-1]
		}
		p := Point{Path: path, Kind: fs.Kind(path), Access: set.Access(path), Setup: m[path]}
		p.Masked = p.Kind == fspath.File && slices.ContainsFunc(set.At(path), func(r *rules.FileRule) bool { return r.Effect == rules.MaskFile })
		if len(open) > 0 {
			p.Outer = points[open[len(open)-1]].Access
		}
		if !p.matters(dir) {
			continue
		}
		if p.Kind == fspath.Link {
			p.Target, _ = inputs.Readlink(path) // a link that has just gone leads nowhere
		}
		if p.Outer == rules.Hidden && p.Kind != fspath.Absent {
			top := len(open) - 1
			for points[open[top]].Outer == rules.Hidden {
				top--
			}
			if !slices.ContainsFunc(set.At(points[open[top]].Path), (*rules.FileRule).HidesNames) {
				points[open[top]].listWayTo(p, listed)
			}
		}
		open = append(open, len(points))
		points = append(points, p)
	}
	if len(points) > maxPoints {
		return nil, fmt.Errorf("the file rules match %d separate paths, and the limit is %d", len(points), maxPoints)
	}
	return points, nil
}

// Recheck returns the points with the kinds that their paths have now. Writable ones are left as they are.
func Recheck(points []Point) []Point {
	points, fs := slices.Clone(points), fspath.Resolver{}
	for i := range points {
		p := &points[i]
		if _, links := fs.Resolve(fspath.Parent(p.Path)); len(links) > 0 && p.Outer == rules.Writable && p.Access != rules.Writable {
			// A parent has become a link, and that is the name to hold in place.
			*p = Point{Path: links[0], Access: rules.ReadOnly, Outer: rules.Writable, Setup: p.Setup}
		}
		kind := fs.Kind(p.Path)
		if kind == p.Kind || kind == fspath.Unreachable || p.Access == rules.Writable {
			continue
		}
		p.Kind, p.Target, p.Passed = kind, "", nil
		if kind == fspath.Link {
			p.Target, _ = inputs.Readlink(p.Path) // a link that has just gone leads nowhere
			if p.Outer == rules.ReadOnly {
				p.Kind = fspath.Absent // there is nothing to hold in place
			}
		}
	}
	return points
}

func (p Point) matters(dir string) bool {
	switch {
	case p.Path == "/" || p.Setup == SetupPrivate || p.Masked:
		return true
	case p.Access == p.Outer:
		// The command needs somewhere to stand, even if it cannot look around.
		return p.Path == dir && p.Access == rules.Hidden
	case p.Kind == fspath.Unreachable:
		return false
	case p.Kind == fspath.Absent:
		return p.Outer == rules.Writable && p.Setup >= SetupReserve || p.Access == rules.Writable && p.Setup == SetupCreate
	case p.Kind == fspath.Link:
		return p.Outer == rules.Writable || p.Outer == rules.Hidden
	}
	return true
}

// listWayTo adds to top.Passed. It leaves out sbx's own directories, which may hold many.
func (top *Point) listWayTo(p Point, listed map[string]bool) {
	dir := fspath.Parent(p.Path)
	if p.Access == rules.Hidden && p.Kind == fspath.Dir && p.Setup != SetupPrivate {
		dir = p.Path // the working directory
	} else if p.Setup == SetupPrivate {
		dir = top.Path
	}
	for ; top.Setup != SetupPrivate && fspath.Within(dir, top.Path) && !listed[dir]; dir = fspath.Parent(dir) {
		listed[dir] = true
		f, err := fspath.OpenDir(dir)
		if err != nil {
			continue
		}
		names, _ := f.Readdirnames(max(1, maxPassed-len(top.Passed)))
		f.Close()
		for _, name := range names {
			top.Passed = append(top.Passed, fspath.Child(dir, name))
		}
	}
}
