// Package bwrap is the Linux back end. It turns a Policy into a mount plan and
// the plan into bubblewrap arguments, and it holds the init process that runs
// inside the sandbox and confines the command.
package bwrap

import (
	"maps"
	"os"
	"slices"

	"sbx/profile"
)

// A Mount gives one path its access.
type Mount struct {
	Path   string
	Access profile.Access
	Kind   profile.Kind
	// Outer is the access that Path has before this mount.
	Outer profile.Access
	// Vacant marks a Hidden directory that only holds a name: it has nothing to hide.
	Vacant bool
	// Fleeting marks a path that may have gone since it was found, which needs no mount then.
	Fleeting bool
	// Skipped marks a path that gets no mount from bubblewrap. Init lets the command
	// start only if the gate or Landlock protects it all the same.
	Skipped bool
	// Shown, if not empty, is what a Hidden file reads as.
	Shown string
	// Skeleton is what a Hidden directory must hold to reach the mounts beneath it.
	Skeleton []Node
}

// A Node is one entry of a hidden directory's skeleton.
type Node struct {
	Path   string
	Kind   profile.Kind
	Target string // of a Link
}

// A Plan is the sandbox's file system, from the root down.
type Plan struct {
	// Root is the mount at "/". Mounts follow it and /proc and /dev, parents first.
	Root   Mount
	Mounts []Mount
	// Pins are the parents of protected paths, which must keep their names.
	// The kernel refuses to rename a mount point even if the mount is covered,
	// so they are mounted first and then covered: in plain sight they would
	// stop renames from one directory to another.
	Pins []Node
	// Hiding keeps the hidden paths closed while they change outside.
	Hiding Hiding
	// Files are put, read-only, in FilesDir, by name.
	Files map[string]string
	// Devices are further entries of the host's /dev.
	Devices []Node
	// HostProc reuses the host's /proc.
	HostProc bool
	// SealProc makes the machine-wide part of /proc read-only. Root owns those
	// files, and needs no capability to set kernel.core_pattern and so get out.
	SealProc bool
}

// ownDir holds what masks are made from. Its subdirectory "denied" cannot be
// entered, so a link into it fails with EACCES whatever is tried.
const (
	ownDir     = "/dev/.sbx"
	deniedPath = ownDir + "/denied/x"
	// FilesDir is where the command finds Plan.Files.
	FilesDir = ownDir + "/files"
)

// NewPlan lays out the mounts for points, which are a Policy's own or those
// after reservation. A point that is still Absent gets no mount. shown holds
// the copies of masked files, by real path; one that has none is hidden.
func NewPlan(points []profile.Point, shown map[string]string, isolation profile.Isolation) Plan {
	var mounts []Mount
	var open []int // the mounts above the current point
	pins := map[string]profile.Kind{}
	nodes := map[int]map[string]Node{}
	for _, p := range points {
		for len(open) > 0 && !profile.Within(p.Path, mounts[open[len(open)-1]].Path) {
			open = open[:len(open)-1]
		}
		if len(open) > 0 {
			outer := open[len(open)-1]
			if !mountable(p) {
				continue
			}
			p.Outer = mounts[outer].Access
			switch p.Outer {
			case profile.Writable:
				for dir := profile.Parent(p.Path); dir != mounts[outer].Path && p.Kind != profile.Absent; dir = profile.Parent(dir) {
					pins[dir] = profile.Dir
				}
				if p.Access == profile.Writable && p.Kind != profile.Absent {
					pins[p.Path] = p.Kind
				}
			case profile.Hidden:
				addNodes(nodes[outer], mounts[outer].Path, p)
			}
			if p.Kind == profile.Absent || p.Access == p.Outer && !p.Masked || p.Kind == profile.Link && p.Outer == profile.Hidden {
				continue
			}
		}
		if p.Kind == profile.Link {
			p.Access = profile.ReadOnly // what it leads to has a point of its own
		}
		if p.Access == profile.Hidden && p.Kind == profile.Dir {
			nodes[len(mounts)] = decoys(p)
		}
		open = append(open, len(mounts))
		mounts = append(mounts, Mount{
			Path: p.Path, Access: p.Access, Kind: p.Kind, Outer: p.Outer,
			Vacant: p.Reserved, Shown: shown[p.Path],
			Fleeting: p.Path != "/" && (p.Setup == profile.SetupNone || p.Setup == profile.SetupReserve && p.Outer == profile.ReadOnly),
		})
	}
	for i, skeleton := range nodes {
		mounts[i].Skeleton = slices.SortedFunc(maps.Values(skeleton), compareNodes)
	}
	plan := Plan{Root: mounts[0], Mounts: mounts[1:], HostProc: isolation.WeakerNested, SealProc: os.Getuid() == 0}
	for path, kind := range pins {
		plan.Pins = append(plan.Pins, Node{Path: path, Kind: kind})
	}
	slices.SortFunc(plan.Pins, compareNodes)
	return plan
}

func compareNodes(a, b Node) int { return profile.ComparePaths(a.Path, b.Path) }

// mountable reports whether p means the same inside, where /dev and /proc are the sandbox's own.
func mountable(p profile.Point) bool {
	switch {
	case profile.Within(p.Path, "/dev/shm"):
		return p.Path != "/dev/shm" && (p.Access == profile.Writable || p.Outer != profile.ReadOnly)
	case profile.Within(p.Path, "/dev"):
		return p.Access == profile.Hidden && slices.Contains(profile.Devices, p.Path[min(len(p.Path), len("/dev/")):])
	case profile.Within(p.Path, "/proc"):
		return p.Access == profile.Hidden
	}
	return true
}

// decoys stand in for a hidden directory's real entries, which would otherwise seem not to exist.
func decoys(p profile.Point) map[string]Node {
	nodes := map[string]Node{}
	for _, path := range p.Passed {
		nodes[path] = Node{Path: path, Kind: profile.Link, Target: deniedPath}
	}
	if p.Path == "/" {
		for _, dir := range []string{"/dev", "/proc"} {
			nodes[dir] = Node{Path: dir, Kind: profile.Dir}
		}
	}
	return nodes
}

func addNodes(nodes map[string]Node, top string, p profile.Point) {
	if p.Kind == profile.Absent {
		return
	}
	nodes[p.Path] = Node{Path: p.Path, Kind: p.Kind, Target: p.Target}
	for dir := profile.Parent(p.Path); dir != top; dir = profile.Parent(dir) {
		nodes[dir] = Node{Path: dir, Kind: profile.Dir}
	}
}

// Writable returns the paths that are mounted writable.
func (p Plan) Writable() []string {
	var paths []string
	for _, m := range append([]Mount{p.Root}, p.Mounts...) {
		if m.Access == profile.Writable {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// dirMode lets a hidden directory be passed through only if there is something to reach.
func (m Mount) dirMode() uint32 {
	switch {
	case m.Vacant:
		return 0o555
	case len(m.Skeleton) > 0:
		return 0o111
	}
	return 0
}

// Gated returns the points that need a mount even though the gate is there.
func Gated(points []profile.Point, rules *profile.RuleSet) []profile.Point {
	return slices.DeleteFunc(slices.Clone(points), func(p profile.Point) bool { return p.Access == profile.ReadOnly && rules.Removable(p.Path) })
}

// behindGate returns the plan for a sandbox whose gate guards names, so that none needs a mount to
// stay absent. It takes out the pins, which the gate keeps too, and can tell the user about.
func (p Plan) behindGate() (_ Plan, pins []Node) {
	p.Mounts = slices.Clone(p.Mounts)
	for i, m := range p.Mounts {
		p.Mounts[i].Fleeting = m.Fleeting || m.Access != profile.Writable && m.Outer == profile.Writable
	}
	pins, p.Pins = p.Pins, nil
	return p, pins
}

// leftToGate skips the mounts that the gate can do without, and that only init
// could make or lift: those on links, and on the files that git may edit.
func (p Plan) leftToGate(gitConfigs []string) Plan {
	return p.skipping(func(m Mount) bool {
		return m.Kind == profile.Link || m.Access == profile.ReadOnly && slices.Contains(gitConfigs, m.Path)
	})
}

// holdsByName reports whether the gate or Landlock closes m's path with no mount, as they do once it has been replaced.
func (m Mount) holdsByName() bool {
	return m.Access == profile.ReadOnly && m.Outer == profile.Writable || m.Access == profile.Hidden && m.Outer == profile.ReadOnly && m.Shown == ""
}

// skipping returns the plan with the mounts that skip picks marked as Skipped.
func (p Plan) skipping(skip func(Mount) bool) Plan {
	p.Mounts = slices.Clone(p.Mounts)
	for i, m := range p.Mounts {
		p.Mounts[i].Skipped = m.Skipped || skip(m)
	}
	return p
}
