package bwrap

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/fsplan"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/netns"
	"sbx/internal/linux/overlay"
	"sbx/internal/linux/remote"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/sshconfig"
	"sbx/internal/sweep"
	"sbx/internal/tracked"
	"sbx/profile"
)

// A planner readies the host, and writes init's spec for each attempt at a start.
type planner struct {
	backend.Spec
	lease   *remote.Lease
	points  []fsplan.Point
	devices []mount.Node
	hiding  mount.Hiding
	covers  tracked.Covers
	// layers are those of the latest attempt, whose mounts go with the spec too.
	layers *overlay.Client
	// changing are the paths that bubblewrap has failed to mount on.
	changing map[string]bool
}

// newPlanner puts the tidying of the host on undo.
func newPlanner(spec backend.Spec, undo *cleanup.Stack) (p *planner, err error) {
	p = &planner{Spec: spec, changing: map[string]bool{}, layers: &overlay.Client{}}
	if p.lease, err = remote.Begin(spec, undo); err != nil {
		if fix := Inspect().nestedFix(); fix != "" { // which is why sbx's own files cannot be written
			err = &backend.UnavailableError{Err: &profile.Error{Err: errors.New("the sandbox could not start"), Hint: fix}}
		}
		return nil, err
	}
	p.points = reserve.Points(spec.Policy)
	undo.Do(func() { p.layers.Close() })
	p.hiding, p.covers = mount.NewHiding(spec.Policy), tracked.Hide(spec.Policy)
	if p.devices, err = mount.CheckDevices(spec.Devices); err != nil || spec.ServeAgent == nil {
		return p, err
	}
	agent, err := listenForAgent(spec, undo)
	p.devices = append(p.devices, agent)
	return p, err
}

// plan makes the placeholders that mode needs. With recheck it looks at the files again first.
func (p *planner) plan(mode confine.Mode, recheck bool) (spec initd.Spec, err error) {
	policy, files := p.Policy, &p.Policy.Files
	spec = initd.Spec{Mode: mode, Kept: p.Kept, Network: p.network(), Sockets: files.Sockets, Sweep: sweep.BehindGate(policy)}
	if p.ServeAgent != nil {
		spec.Sockets = append(slices.Clip(spec.Sockets), rules.Pattern{Base: agentPath})
	}
	for _, r := range layer.Apply(policy, p.layers.Layers).Files.Rules.All() {
		spec.Rules = append(spec.Rules, mount.Bare(r))
	}
	if !mode.Gated() {
		spec.Sweep = sweep.For(policy)
		if err := p.lease.Expect(spec.Sweep); err != nil {
			return spec, err
		}
	}
	spec.Sweep.Layers = p.layers.Layers
	points, err := p.lease.HoldPoints(p.points, !mode.Gated(), recheck)
	if err != nil {
		return spec, err
	}
	if mode.Gated() {
		points = mount.Gated(points, files.Rules)
	}
	points = fsplan.WithCovers(points, p.covers.Paths())
	plan := mount.NewPlan(layer.Points(policy, points, p.layers.Layers), p.Copies, policy.Isolation)
	plan.Files, plan.Devices, plan.Hiding, plan.Frozen = p.Files, p.devices, p.hiding, p.frozen(mode)
	if p.LaterFiles != nil && !mode.Capable {
		later, err := p.LaterFiles()
		if err != nil {
			return spec, err
		}
		plan.Files = maps.Clone(later)
		maps.Copy(plan.Files, p.Files)
	}
	plan = plan.WithLayers(policy, p.layers.Layers, mode.Gated())
	plan.Replace = append(sshIncludes(policy), mount.File{Path: "/etc/hosts", Content: p.Network.Hosts})
	if config := p.Files[sshconfig.CopyName]; config != "" {
		plan.Replace = append(plan.Replace, mount.File{Path: sshconfig.SystemFile, Content: config})
	}
	if mode.Gated() {
		spec.Gate = remote.GateSpec(policy)
		if plan, spec.Gate.Pinned = plan.BehindGate(); !mode.Capable {
			plan = plan.LeftToGate(files.GitConfigs).Skipping(func(m mount.Mount) bool { return p.changing[m.Path] && m.HoldsByName() })
		}
	}
	spec.Plan = plan
	return spec, nil
}

func (p *planner) network() (config netns.Config) {
	config.Bridges, config.Forwards = remote.Leads(p.Spec)
	if p.Network.Open {
		config.Redirects = netns.NewRedirects(p.Network.OpensLoopback, p.Network.Askable)
	}
	return config
}

// sshIncludes returns copies of ssh's system-wide fragments. In a user
// namespace root's files seem to be nobody's, and ssh refuses to start on those.
func sshIncludes(policy *profile.Policy) (files []mount.File) {
	paths, _ := filepath.Glob("/etc/ssh/ssh_config.d/*.conf") // the pattern is valid
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil && policy.CheckRead(path).Allowed() {
			files = append(files, mount.File{Path: path, Content: string(data)})
		}
	}
	return files
}
