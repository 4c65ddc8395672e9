// Package mount gives a sandbox its file system. It turns a policy's points into
// a [Plan], builds that inside a mount namespace, and keeps it in force while files change outside.
package mount

import (
	"maps"
	"os"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/profile"
)

// A Mount gives one path its access.
type Mount struct {
	Path   string
	Access rules.Access
	Kind   fspath.Kind
	// Source is the host's directory to show at Path, if that is not Path itself.
	Source string
	// Outer is the access that Path has before this mount.
	Outer rules.Access
	// Layer marks the top of a layer, which is an overlay unless it has a Source. InLayer marks a mount that is made on one.
	Layer, InLayer bool
	// Placeholder marks a Hidden directory that only holds a name: it has nothing to hide.
	Placeholder bool
	// Optional marks a path that may have gone since it was found, which needs no mount then.
	Optional bool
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
	Kind   fspath.Kind
	Target string // of a Link
}

// A File is a path and the content that the command finds there.
type File struct{ Path, Content string }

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
	// Layers are the workspace's private directories.
	Layers Layers
	// Files are put, read-only, in FilesDir, by name.
	Files map[string]string
	// Replace lists files of the host's to cover with others, where init can mount.
	Replace []File
	// Frozen are covered with their copies on every host.
	Frozen profile.Frozen
	// Devices are further entries of the host's /dev.
	Devices []Node
	// HostProc reuses the host's /proc.
	HostProc bool
	// SealProc makes the machine-wide part of /proc read-only. Root owns those
	// files, and needs no capability to set kernel.core_pattern and so get out.
	SealProc bool
}

// Covered returns the hidden files that have a cover from package tracked.
func (p Plan) Covered() (paths []string) {
	for _, m := range p.Mounts {
		if m.Access == rules.Hidden && m.Source != "" {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// OwnDir holds what masks are made from. Its subdirectory "denied" cannot be
// entered, so a link into it fails with EACCES whatever is tried.
const (
	OwnDir     = "/dev/.sbx"
	DeniedPath = OwnDir + "/denied/x"
	// FilesDir is where the command finds Plan.Files.
	FilesDir = OwnDir + "/files"
)

// NewPlan lays out the mounts for points, which are a Policy's own or those
// after reservation. A point that is still Absent gets no mount. shown holds
// the copies of masked files, by real path; one that has none is hidden.
func NewPlan(points []fsplan.Point, shown map[string]string, isolation profile.Isolation) Plan {
	var mounts []Mount
	var open []int // the mounts above the current point
	pins := map[string]fspath.Kind{}
	nodes := map[int]map[string]Node{}
	for _, p := range points {
		for len(open) > 0 && !fspath.Within(p.Path, mounts[open[len(open)-1]].Path) {
			open = open[:len(open)-1]
		}
		inLayer := false
		if len(open) > 0 {
			outer := open[len(open)-1]
			inLayer = mounts[outer].Layer
			if !mountable(p) {
				continue
			}
			p.Outer = mounts[outer].Access
			switch p.Outer {
			case rules.Writable:
				for dir := fspath.Parent(p.Path); dir != mounts[outer].Path && p.Kind != fspath.Absent; dir = fspath.Parent(dir) {
					pins[dir] = fspath.Dir
				}
				if p.Access == rules.Writable && p.Kind != fspath.Absent {
					pins[p.Path] = p.Kind
				}
			case rules.Hidden:
				if mounts[outer].Kind != fspath.Dir { // it was replaced while the policy was being loaded
					continue
				}
				addNodes(nodes[outer], mounts[outer].Path, p)
			}
			if p.Kind == fspath.Absent || p.Access == p.Outer && !p.Masked && !inLayer && p.Source == "" || p.Kind == fspath.Link && p.Outer == rules.Hidden {
				continue
			}
		}
		if p.Kind == fspath.Link {
			p.Access = rules.ReadOnly // what it leads to has a point of its own
		}
		if p.Access == rules.Hidden && p.Kind == fspath.Dir {
			nodes[len(mounts)] = decoys(p)
		}
		open = append(open, len(mounts))
		mounts = append(mounts, Mount{
			Path: p.Path, Source: p.Source, Access: p.Access, Kind: p.Kind, Outer: p.Outer, Layer: p.Layer, InLayer: inLayer,
			Placeholder: p.Reserved, Shown: shown[p.Path],
			Optional: p.Path != "/" && (p.Setup == fsplan.SetupNone || p.Setup == fsplan.SetupReserve && (p.Outer == rules.ReadOnly || inLayer)),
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

func compareNodes(a, b Node) int { return fspath.Compare(a.Path, b.Path) }

// mountable reports whether p means the same inside, where /dev and /proc are the sandbox's own.
func mountable(p fsplan.Point) bool {
	switch {
	case fspath.Within(p.Path, "/dev/shm"):
		return p.Path != "/dev/shm" && (p.Access == rules.Writable || p.Outer != rules.ReadOnly)
	case fspath.Within(p.Path, "/dev"):
		return p.Access == rules.Hidden && slices.Contains(rules.Devices, p.Path[min(len(p.Path), len("/dev/")):])
	case fspath.Within(p.Path, "/proc"):
		return p.Access == rules.Hidden
	}
	return true
}

// decoys stand in for a hidden directory's real entries, which would otherwise seem not to exist.
func decoys(p fsplan.Point) map[string]Node {
	nodes := map[string]Node{}
	for _, path := range p.Passed {
		nodes[path] = Node{Path: path, Kind: fspath.Link, Target: DeniedPath}
	}
	if p.Path == "/" {
		for _, dir := range []string{"/dev", "/proc"} {
			nodes[dir] = Node{Path: dir, Kind: fspath.Dir}
		}
	}
	return nodes
}

func addNodes(nodes map[string]Node, top string, p fsplan.Point) {
	if p.Kind == fspath.Absent {
		return
	}
	nodes[p.Path] = Node{Path: p.Path, Kind: p.Kind, Target: p.Target}
	for dir := fspath.Parent(p.Path); dir != top; dir = fspath.Parent(dir) {
		nodes[dir] = Node{Path: dir, Kind: fspath.Dir}
	}
}

// Writable returns the paths that are mounted writable.
func (p Plan) Writable() []string {
	paths := slices.Clone(p.Layers.Own)
	for _, m := range append([]Mount{p.Root}, p.Mounts...) {
		if m.Access == rules.Writable {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

// DirMode lets a hidden directory be passed through only if there is something to reach.
func (m Mount) DirMode() uint32 {
	switch {
	case m.Placeholder:
		return 0o555
	case len(m.Skeleton) > 0:
		return 0o111
	}
	return 0
}

// Gated returns the points that need a mount even though the gate is there.
func Gated(points []fsplan.Point, set *rules.RuleSet) []fsplan.Point {
	return slices.DeleteFunc(slices.Clone(points), func(p fsplan.Point) bool { return p.Access == rules.ReadOnly && set.Removable(p.Path) })
}

// BehindGate returns the plan for a sandbox whose gate guards names, so that none needs a mount to
// stay absent. It takes out the pins, which the gate keeps too, and can tell the user about.
func (p Plan) BehindGate() (_ Plan, pins []Node) {
	p.Mounts = slices.Clone(p.Mounts)
	for i, m := range p.Mounts {
		p.Mounts[i].Optional = m.Optional || m.Access != rules.Writable && m.Outer == rules.Writable
	}
	pins, p.Pins = p.Pins, nil
	return p, pins
}

// LeftToGate skips the mounts that the gate can do without, and that only init
// could make or lift: those on links, and on the files that git may edit.
func (p Plan) LeftToGate(gitConfigs []string) Plan {
	return p.Skipping(func(m Mount) bool {
		return m.Kind == fspath.Link || m.Access == rules.ReadOnly && slices.Contains(gitConfigs, m.Path)
	})
}

// HoldsByName reports whether the gate or Landlock closes m's path with no mount, as they do once it has been replaced.
func (m Mount) HoldsByName() bool {
	return m.Access == rules.ReadOnly && m.Outer == rules.Writable || m.Access == rules.Hidden && m.Outer == rules.ReadOnly && m.Shown == ""
}

// Skipping returns the plan with the mounts that skip picks marked as Skipped.
func (p Plan) Skipping(skip func(Mount) bool) Plan {
	p.Mounts = slices.Clone(p.Mounts)
	for i, m := range p.Mounts {
		p.Mounts[i].Skipped = m.Skipped || skip(m)
	}
	return p
}
