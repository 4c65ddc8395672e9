package landlock

import (
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/layer"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/loopback"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/remote"
	"sbx/internal/rules"
	"sbx/internal/sshconfig"
	"sbx/internal/sweep"
	"sbx/profile"
)

// checkPolicy refuses what the gate cannot judge by name, since nothing else would stand behind it.
func checkPolicy(policy *profile.Policy) error {
	if policy.Isolation.Placeholders {
		return unavailable(errors.New("filesystem.placeholders is set, and those need mounts"))
	}
	seen := map[string]bool{}
	for _, p := range policy.Files.Points {
		dir := p.Path
		if p.Access == rules.Hidden && p.Kind != fspath.Absent {
			dir = fspath.Parent(p.Path)
		} else if p.Access != rules.Writable || p.Kind != fspath.Dir || !policy.Files.Rules.DeniesBeneath(p.Path) {
			continue
		}
		if !seen[dir] && fspath.MayFoldCase(dir) {
			return unavailable(errors.New("the file system of " + dir + " may ignore letter case"))
		}
		seen[dir] = true
	}
	return nil
}

// place puts the sandbox's own files, and the agent's socket, in a directory that no other sandbox can see.
func (s *sandbox) place() (err error) {
	name := rand.Text()[:12]
	s.sharedMemory = "/dev/shm/sbx-" + name
	s.files = filepath.Join(fspath.RealPath(s.Spec.Policy.Places.State), "files-"+name)
	files := map[string]string{}
	if s.Spec.LaterFiles != nil { // a sandbox that may be bubblewrap's is offered them, and init here cannot add one
		later, err := s.Spec.LaterFiles()
		if maps.Copy(files, later); err != nil {
			return err
		}
	}
	if maps.Copy(files, s.Spec.Files); len(files) == 0 && s.Spec.ServeAgent == nil {
		return nil
	} else if err := os.Mkdir(s.files, 0o700); err != nil {
		return err
	}
	s.Cleanup.Do(func() { os.RemoveAll(s.files) })
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.files, name), []byte(content), backend.FileMode(content)))
	}
	if s.Spec.ServeAgent == nil || err != nil {
		return err
	}
	return remote.ServeAgent(s.Spec, s.agent(), &s.Cleanup)
}

func (s *sandbox) agent() string { return s.files + "/agent.socket" }

// plan writes init's spec.
func (s *sandbox) plan(policy *profile.Policy) (spec initd.Spec, err error) {
	files, network := &policy.Files, s.Spec.Network
	spec = initd.Spec{Mode: s.Mode, Kept: s.Spec.Kept, Sweep: sweep.BehindGate(policy), Rules: s.rules(policy), Gate: remote.GateSpec(policy)}
	_, spec.Gate.Pinned = mount.NewPlan(mount.Gated(files.Points, files.Rules), nil, policy.Isolation).BehindGate()
	spec.Sockets = append(slices.Clip(files.Sockets), rules.Pattern{Base: s.files})
	if policy.Isolation.AllUnixSockets {
		spec.Sockets = []rules.Pattern{{Base: "/"}}
	}
	bare := initd.BareSpec{
		Trace: s.Spec.Trace, SharedMemory: s.sharedMemory, Output: output(policy), Files: s.files, Aliases: map[string]string{remote.AgentPath: s.agent()},
		Hiding:  mount.NewHiding(policy),
		Awaited: policy.Credentials.Defaults.Awaited,
		Shown:   map[string]string{mount.OwnDir: ""},
		Network: loopback.Config{Open: network.Open, OpensLoopback: network.OpensLoopback, Askable: network.Askable},
	}
	bare.Hiding.Rules = nil                                                 // init has them all
	if tls := policy.Network.TLSTerminate; tls != nil && tls.CACert != "" { // which passes for a link to its key, as one entry names both
		delete(bare.Hiding.Links, fspath.RealPath(tls.CACert))
	}
	bare.Network.Bridges, bare.Network.Forwards = remote.Leads(s.Spec)
	for path, content := range map[string]string{
		"/etc/hosts": network.Hosts, "/etc/resolv.conf": loopback.ResolvConf, sshconfig.SystemFile: s.Spec.Files[sshconfig.CopyName],
	} {
		if path = fspath.RealPath(path); content != "" && files.Rules.Access(path) != rules.Hidden {
			bare.Shown[path] = content
		}
	}
	for path, file := range files.Frozen.Present() {
		bare.Shown[path] = file.Content
	}
	maps.Copy(bare.Shown, s.Spec.Copies)
	for _, name := range rules.Devices {
		if files.Rules.Access("/dev/"+name) != rules.Hidden || files.Rules.Access("/dev") == rules.Hidden {
			bare.Devices = append(bare.Devices, "/dev/"+name)
		}
	}
	devices, err := mount.CheckDevices(s.Spec.Devices)
	for _, node := range devices {
		bare.Devices = append(bare.Devices, node.Target)
	}
	bare.Closed, bare.Opened = programPlaces(policy)
	bare.Opened = append(bare.Opened, s.files)
	bare.Followed = followed(files.Points)
	spec.Bare = bare
	return spec, err
}

// output returns the directory of the workspace's layer on /tmp, or "".
func output(policy *profile.Policy) string {
	if policy.Files.Disabled {
		return ""
	}
	return layer.DirOf(policy.Places).Of(rules.Tmp)
}

// rules are the policy's, with what a sandbox's own /dev and /proc would have come to.
func (s *sandbox) rules(policy *profile.Policy) (all []*rules.FileRule) {
	add := func(effect rules.Effect, path string, except ...string) {
		all = append(all, &rules.FileRule{PathRule: rules.Literal(rules.Builtin("", ""), path), Effect: effect, Except: except})
	}
	shared := []string{s.sharedMemory}
	for _, r := range policy.Files.Rules.All() {
		if r.Effect == rules.GrantWrite && r.Base == "/dev/shm" && len(r.Glob) == 0 { // which means the sandbox's own
			continue
		} else if r.Effect == rules.GrantWrite && fspath.Within(r.Base, "/dev/shm") {
			shared = append(shared, r.Base)
		}
		all = append(all, mount.Bare(r))
	}
	add(rules.GrantWrite, s.sharedMemory)
	add(rules.GrantRead, s.files)
	if dir := output(policy); dir != "" {
		add(rules.GrantWrite, dir)
		add(rules.GrantRead, dir)
	}
	if policy.Files.Rules.Access("/") == rules.Hidden {
		add(rules.GrantRead, "/dev")
		add(rules.GrantRead, "/proc")
	}
	add(rules.DenyWrite, "/dev", shared...)
	add(rules.DenyWrite, "/proc")
	return all
}

// followed returns the hidden files in writable places, the places themselves, and the first of the hidden directories there.
func followed(points []fsplan.Point) (paths []string) {
	const maxDirs = 16
	top, dirs := "", 0
	for _, p := range points {
		switch {
		case p.Access == rules.Writable && p.Outer != rules.Writable:
			top = p.Path
		case p.Access != rules.Hidden || p.Outer != rules.Writable || p.Setup == fsplan.SetupPrivate:
		case top != "":
			paths, top = append(paths, top), ""
			fallthrough
		default:
			if p.Kind == fspath.File || p.Kind == fspath.Dir && dirs < maxDirs {
				paths = append(paths, p.Path)
			}
			if p.Kind == fspath.Dir {
				dirs++
			}
		}
	}
	return paths
}
