package bwrap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/internal/spawn"
	"sbx/profile"
)

// Options are bubblewrap's options in order, each with its values.
type Options [][]string

func (o *Options) add(option ...string) { *o = append(*o, option) }

// maxArgs is bubblewrap's own limit.
const maxArgs = 9000

// Options returns the options with which bubblewrap builds the whole plan by
// itself. Each hidden file is made from a descriptor; they are numbered from
// firstFD, and files holds their contents.
func (p Plan) Options(firstFD int) (options Options, files []string) {
	o := Options(spawn.Namespaces())
	var seal Options // read-only comes last, once the mount points beneath are made
	mount := func(m Mount) {
		switch {
		case m.Skipped:
		case m.Access == rules.Writable:
			o.add("--bind", m.Path, m.Path)
		case m.Access == rules.ReadOnly && m.Fleeting:
			o.add("--ro-bind-try", m.Path, m.Path)
		case m.Access == rules.ReadOnly:
			o.add("--ro-bind", m.Path, m.Path)
		case m.Kind != fspath.Dir:
			perms := "0000"
			if m.Shown != "" {
				perms = "0400"
			}
			o.add("--perms", perms, "--ro-bind-data", strconv.Itoa(firstFD+len(files)), m.Path)
			files = append(files, m.Shown)
		default:
			o.add("--perms", fmt.Sprintf("%04o", m.dirMode()), "--tmpfs", m.Path)
			for _, n := range m.Skeleton {
				switch n.Kind {
				case fspath.Dir:
					o.add("--perms", "0111", "--dir", n.Path)
				case fspath.Link:
					o.add("--symlink", n.Target, n.Path)
				}
			}
			seal.add("--remount-ro", m.Path)
		}
	}

	mount(p.Root)
	o.add(spawn.Proc(p.HostProc)...)
	o.add("--dev", "/dev")
	for _, device := range p.Devices {
		o.add("--dev-bind", cmp.Or(device.Target, device.Path), device.Path)
	}
	o.add("--perms", "1777", "--tmpfs", "/dev/shm")
	o.add("--perms", "0000", "--dir", fspath.Parent(deniedPath))
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		o.add("--perms", "0444", "--file", strconv.Itoa(firstFD+len(files)), FilesDir+"/"+name)
		files = append(files, p.Files[name])
	}
	pins := p.Pins
	for i, m := range append([]Mount{p.Root}, p.Mounts...) {
		if m.Access == rules.Writable {
			var rest []Node
			for _, pin := range pins {
				if pin.Path == m.Path || p.nearestWritable(pin.Path) != m.Path {
					rest = append(rest, pin)
				} else {
					o.add("--bind", pin.Path, pin.Path) // covered by the next option, unless that is the root
				}
			}
			pins = rest
		}
		if i > 0 {
			mount(m)
		}
	}
	seal.add("--remount-ro", "/dev")
	if p.SealProc {
		seal.add("--remount-ro", "/proc")
	}
	o = append(o, seal...)

	return o, files
}

// check says why bubblewrap cannot build the plan by itself, if so.
func (p Plan) check(options Options) error {
	for _, m := range p.Mounts {
		if m.Kind == fspath.Link && !m.Skipped {
			return &profile.Error{
				Err:  fmt.Errorf("cannot protect the link %s: bubblewrap cannot mount on a link, and this host gives sbx no capability to", m.Path),
				Hint: "replace the link with what it leads to, or lift the protection with --unprotect",
			}
		}
	}
	if len(slices.Concat(options...)) > maxArgs {
		return &profile.Error{
			Err:  fmt.Errorf("the file rules need %d mounts, more than bubblewrap takes on this host", len(p.Mounts)+len(p.Pins)),
			Hint: "name the directories that hold the files, in place of a glob for them",
		}
	}
	return nil
}

// Describe returns the options for policy, as if its absent paths had been reserved.
func Describe(policy *profile.Policy) Options {
	points := slices.Clone(policy.Files.Points)
	for i, p := range points {
		if p.Kind == fspath.Absent && p.Setup != fsplan.SetupSweep {
			points[i].Kind, points[i].Reserved = fspath.Dir, p.Setup == fsplan.SetupReserve
		}
	}
	options, _ := NewPlan(points, nil, policy.Isolation).Options(spawn.FirstFileFD)
	return options
}

func (p Plan) nearestWritable(path string) (nearest string) {
	for _, dir := range p.Writable() {
		if dir != path && fspath.Within(path, dir) {
			nearest = dir
		}
	}
	return nearest
}
