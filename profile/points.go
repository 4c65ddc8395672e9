package profile

import (
	"fmt"
	"maps"
	"os"
	"slices"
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
	Kind   Kind
	Access Access
	// Outer is the access that the path would inherit.
	Outer Access
	Setup Setup
	// Masked marks a Hidden file whose rule is a MaskFile.
	Masked bool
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

func (b *builder) collectPoints() error {
	b.closeUnreachable()
	b.mark(b.Places.Dir, SetupNone)
	var points []Point
	listed := map[string]bool{}
	var open []int // the points above the current path
	for _, path := range slices.SortedFunc(maps.Keys(b.points), ComparePaths) {
		for len(open) > 0 && !Within(path, points[open[len(open)-1]].Path) {
			open = open[:len(open)-1]
		}
		p := Point{Path: path, Kind: b.fs.kind(path), Access: b.rules.Access(path), Setup: b.points[path]}
		p.Masked = p.Kind == File && slices.ContainsFunc(b.rules.byBase[path], func(r *FileRule) bool { return r.Effect == MaskFile })
		if len(open) > 0 {
			p.Outer = points[open[len(open)-1]].Access
		}
		if !b.matters(p) {
			continue
		}
		if p.Kind == Link {
			p.Target, _ = os.Readlink(path) // a link that has just gone leads nowhere
		}
		if p.Outer == Hidden && p.Kind != Absent {
			top := len(open) - 1
			for points[open[top]].Outer == Hidden {
				top--
			}
			points[open[top]].listWayTo(p, listed)
		}
		open = append(open, len(points))
		points = append(points, p)
	}
	if len(points) > maxPoints {
		return &Error{
			fmt.Errorf("the file rules match %d separate paths, and the limit is %d", len(points), maxPoints),
			"name the directories that hold them, in place of a glob for the files",
		}
	}
	b.Files.Points = points
	return nil
}

// Recheck returns the points with the kinds that their paths have now. Writable ones are left as they are.
func Recheck(points []Point) []Point {
	points, fs := slices.Clone(points), resolver{}
	for i := range points {
		p := &points[i]
		if _, links := fs.resolve(Parent(p.Path)); len(links) > 0 && p.Outer == Writable && p.Access != Writable {
			// A parent has become a link, and that is the name to hold in place.
			*p = Point{Path: links[0], Access: ReadOnly, Outer: Writable, Setup: p.Setup}
		}
		kind := fs.kind(p.Path)
		if kind == p.Kind || kind == Unreachable || p.Access == Writable {
			continue
		}
		p.Kind, p.Target, p.Passed = kind, "", nil
		if kind == Link {
			p.Target, _ = os.Readlink(p.Path) // a link that has just gone leads nowhere
			if p.Outer == ReadOnly {
				p.Kind = Absent // there is nothing to hold in place
			}
		}
	}
	return points
}

func (b *builder) matters(p Point) bool {
	switch {
	case p.Path == "/" || p.Setup == SetupPrivate || p.Masked:
		return true
	case p.Access == p.Outer:
		// The command needs somewhere to stand, even if it cannot look around.
		return p.Path == b.Places.Dir && p.Access == Hidden
	case p.Kind == Unreachable:
		return false
	case p.Kind == Absent:
		return p.Outer == Writable && p.Setup >= SetupReserve || p.Access == Writable && p.Setup == SetupCreate
	case p.Kind == Link:
		return p.Outer == Writable || p.Outer == Hidden
	}
	return true
}

// closeUnreachable widens each deny that lies beneath a directory which the
// user cannot search. A command that owns that directory could open it.
func (b *builder) closeUnreachable() {
	for _, r := range b.rules.All() {
		if r.Effect.Grants() || b.fs.kind(r.Base) != Unreachable {
			continue
		}
		dir := r.Base
		for dir != "/" && b.fs.kind(dir) == Unreachable {
			dir = Parent(dir)
		}
		if b.rules.Granted(dir) {
			b.rules.add(&FileRule{PathRule: literal(r.Rule, dir), Effect: DenyWrite})
			b.mark(dir, SetupNone)
		}
	}
}

// listWayTo adds to top.Passed. It leaves out sbx's own directories, which may hold many.
func (top *Point) listWayTo(p Point, listed map[string]bool) {
	dir := Parent(p.Path)
	if p.Access == Hidden && p.Kind == Dir && p.Setup != SetupPrivate {
		dir = p.Path // the working directory
	} else if p.Setup == SetupPrivate {
		dir = top.Path
	}
	for ; top.Setup != SetupPrivate && Within(dir, top.Path) && !listed[dir]; dir = Parent(dir) {
		listed[dir] = true
		f, err := openDir(dir)
		if err != nil {
			continue
		}
		names, _ := f.Readdirnames(max(1, maxPassed-len(top.Passed)))
		f.Close()
		for _, name := range names {
			top.Passed = append(top.Passed, child(dir, name))
		}
	}
}
