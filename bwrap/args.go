// Package bwrap is the Linux back end. Bubblewrap makes the namespaces and starts
// sbx again as their init, which builds the rest. Where the host gives init no
// capabilities, bubblewrap makes the mounts too.
package bwrap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/linux/mount"
	"sbx/internal/rules"
	"sbx/profile"
)

// Options are bubblewrap's options in order, each with its values.
type Options [][]string

func (o *Options) add(option ...string) { *o = append(*o, option) }

// maxArgs is bubblewrap's own limit.
const maxArgs = 9000

// namespaces returns the options that every sandbox starts with.
func namespaces() Options {
	return Options{
		{"--unshare-user"}, {"--unshare-pid"}, {"--unshare-ipc"}, {"--unshare-uts"}, {"--unshare-net"}, {"--unshare-cgroup-try"},
		{"--as-pid-1"}, {"--cap-drop", "ALL"},
	}
}

// procOption mounts a new /proc, or the host's.
func procOption(hostProc bool) []string {
	if hostProc {
		return []string{"--ro-bind", "/proc", "/proc"}
	}
	return []string{"--proc", "/proc"}
}

// initCapabilities are held inside the sandbox's own namespaces, by init alone.
var initCapabilities = []string{
	"CAP_SYS_ADMIN",        // mounts
	"CAP_SYS_CHROOT",       // a root other than the host's
	"CAP_NET_ADMIN",        // the redirect
	"CAP_NET_BIND_SERVICE", // the stub resolver
	"CAP_NET_RAW",          // seeing which ports refuse a connection
	"CAP_SYS_PTRACE",       // the gate, for undumpable processes
	"CAP_SETPCAP",          // emptying the command's bounding set
}

// baseOptions make the namespaces and leave the mounts to init, which is much
// quicker at them: bubblewrap rereads the mount table for every bind. They depend
// on no rule, so bubblewrap can start while the rules are being read.
//
// They avoid --dev, with which the namespaces would belong to an outer user
// namespace, where init's capabilities count for nothing.
func baseOptions(hostProc bool) Options {
	o := namespaces()
	for _, name := range initCapabilities {
		o.add("--cap-add", name)
	}
	return append(o, []string{"--bind", "/", "/"}, procOption(hostProc))
}

// The descriptors that bubblewrap inherits, after init's channel.
const (
	executableFD = 4 + iota
	optionsFD
	firstFileFD
)

// planOptions have bubblewrap build the whole plan by itself. Each hidden file is
// made from a descriptor; they are numbered from firstFD, and files holds their contents.
func planOptions(p mount.Plan, firstFD int) (options Options, files []string) {
	o := namespaces()
	var seal Options // read-only comes last, once the mount points beneath are made
	add := func(m mount.Mount) {
		switch {
		case m.Skipped:
		case m.Access == rules.Writable:
			o.add("--bind", cmp.Or(m.Source, m.Path), m.Path)
		case m.Access == rules.ReadOnly && m.Optional:
			o.add("--ro-bind-try", m.Path, m.Path)
		case m.Access == rules.ReadOnly || m.Source != "":
			o.add("--ro-bind", cmp.Or(m.Source, m.Path), m.Path)
		case m.Kind != fspath.Dir:
			perms := "0000"
			if m.Shown != "" {
				perms = "0400"
			}
			o.add("--perms", perms, "--ro-bind-data", strconv.Itoa(firstFD+len(files)), m.Path)
			files = append(files, m.Shown)
		default:
			o.add("--perms", fmt.Sprintf("%04o", m.DirMode()), "--tmpfs", m.Path)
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

	add(p.Root)
	o.add(procOption(p.HostProc)...)
	o.add("--dev", "/dev")
	for _, device := range p.Devices {
		o.add("--dev-bind", cmp.Or(device.Target, device.Path), device.Path)
	}
	o.add("--perms", "1777", "--tmpfs", "/dev/shm")
	o.add("--perms", "0000", "--dir", fspath.Parent(mount.DeniedPath))
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		o.add("--perms", fmt.Sprintf("%04o", backend.FileMode(p.Files[name])), "--file", strconv.Itoa(firstFD+len(files)), mount.FilesDir+"/"+name)
		files = append(files, p.Files[name])
	}
	pins := p.Pins
	for i, m := range append([]mount.Mount{p.Root}, p.Mounts...) {
		if m.Access == rules.Writable {
			var rest []mount.Node
			for _, pin := range pins {
				if pin.Path == m.Path || nearestWritable(p, pin.Path) != m.Path {
					rest = append(rest, pin)
				} else {
					o.add("--bind", pin.Path, pin.Path) // covered by the next option, unless that is the root
				}
			}
			pins = rest
		}
		if i > 0 {
			add(m)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(p.Frozen.Present())) {
		o.add("--perms", fmt.Sprintf("%04o", uint32(p.Frozen[path].Mode)), "--ro-bind-data", strconv.Itoa(firstFD+len(files)), path)
		files = append(files, p.Frozen[path].Content)
	}
	seal.add("--remount-ro", "/dev")
	if p.SealProc {
		seal.add("--remount-ro", "/proc")
	}
	o = append(o, seal...)

	return o, files
}

// checkPlan says why bubblewrap cannot build the plan by itself, if so.
func checkPlan(p mount.Plan, options Options) error {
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
	options, _ := planOptions(mount.NewPlan(points, nil, policy.Isolation), firstFileFD)
	return options
}

func nearestWritable(p mount.Plan, path string) (nearest string) {
	for _, dir := range p.Writable() {
		if dir != path && fspath.Within(path, dir) {
			nearest = dir
		}
	}
	return nearest
}
