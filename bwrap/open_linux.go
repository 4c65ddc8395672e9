package bwrap

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sbx/internal/backend"
	"sbx/internal/environ"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/remote"
	"sbx/profile"
)

// A Backend opens sandboxes with bubblewrap.
type Backend struct {
	// ahead was started before the policy was known, and waits for Open to take it.
	ahead *remote.Init
}

// New returns a Backend. If the first bubblewrap on env's PATH is the system's,
// that is started at once, to make the namespaces while the settings are being read.
func New(env profile.Environ) *Backend {
	b := &Backend{}
	if found := onPath(env.Get("PATH")); len(found) > 0 && isSystem(found[0]) {
		b.ahead, _ = spawn(found[0], baseOptions(false), nil) // Open tries again, and says why
	}
	return b
}

// Check returns the error that Open would give for this host's sake, or nil. It builds no sandbox.
func Check(policy *profile.Policy, env profile.Environ) error {
	path, err := Find(policy, env)
	if err != nil {
		return err
	}
	started, err := spawn(path, baseOptions(policy.Isolation.WeakerNested), nil)
	if err != nil {
		return err
	}
	defer started.Close()
	started.Channel.Close() // on which an init that has started ends, with no word
	if err, ok := errors.AsType[*backend.UnavailableError]((&earlyExit{started.Complaint()}).explain()); ok {
		return err
	}
	return nil
}

// Features implements [backend.Backend].
func (*Backend) Features() backend.Features {
	return backend.Features{Limits: true, OwnLoopback: true, LaterFiles: true}
}

// Close implements [backend.Backend].
func (b *Backend) Close() {
	if b.ahead != nil {
		b.ahead.Close()
		b.ahead = nil
	}
}

// Open implements [backend.Backend].
func (b *Backend) Open(spec backend.Spec) (backend.Sandbox, error) {
	s := &sandbox{Sandbox: &remote.Sandbox{Spec: spec}}
	path, err := Find(spec.Policy, spec.Env)
	if err != nil {
		return nil, err
	}
	planner, err := newPlanner(spec, &s.Cleanup)
	if err == nil {
		if spec.Kept {
			s.listing = listingOf(planner.hiding, spec.Policy.Places) // before init looks, so as to claim no more than it has opened
		}
		s.Meanwhile = func() { s.prepare(planner) }
		err = b.build(s, path, planner)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.Given.Layers, s.Given.Files, s.Given.ShowsSSHConfig = planner.layers.Layers, mount.FilesDir, s.Mode.Capable
	if spec.ServeAgent != nil && !s.Given.NoSockets {
		s.Given.Agent = agentPath
	}
	s.noteUselessEntries()
	remote.NoteForeignWorkspace(spec)
	s.planner, s.places = planner, holdPlaces(spec.Policy)
	s.Cleanup.Do(func() { s.places.Close() })
	go unlinkAgent(s.Built.Plan.Devices...)
	s.Serve()
	return s, nil
}

// prepare readies the command's surroundings for the latest attempt at a start.
func (s *sandbox) prepare(p *planner) {
	inside := layer.Apply(p.Policy, p.layers.Layers)
	environ.Prepare(inside, p.Env)
	s.hasMirroredCheckout = p.hiding.HoldsRepository(p.Policy)
	if p.Planned != nil {
		p.Planned(p.layers.Layers, inside)
	}
}

// A start is tried again if a file changed just as it was to be mounted on, within these bounds.
const (
	maxAttempts = 100
	patience    = 5 * time.Second
)

// build counts on the best host, since only a sandbox can tell what it is given.
// An init that finds less says what, and the next attempt is in the mode for that.
func (b *Backend) build(s *sandbox, path string, p *planner) error {
	host, needs := confine.Host{Capable: true, LandlockABI: LandlockABI()}, needsOf(s.Spec)
	for attempt, began := 1, time.Now(); ; attempt++ {
		s.Mode = host.Mode(needs)
		if needs.Trace && !s.Mode.Gated() {
			return fmt.Errorf("cannot trace file access here: %s", s.Mode.NoGate)
		}
		if err := p.finishSearch(s.Mode); err != nil {
			return err
		}
		s.Spec.Policy = p.Policy
		p.openLayers(path, s.Mode)
		spec, err := p.plan(s.Mode, attempt > 1)
		if err != nil {
			return err
		}
		if s.Init, err = b.spawn(path, spec); err != nil {
			return err
		}
		progress, err := s.Await(spec, slices.Concat(p.lease.Files, p.layers.Mounts))
		if progress.Ready || err != nil {
			return err
		}
		early := &earlyExit{}
		if progress.Error == "" {
			early.output = s.Init.Complaint()
		}
		s.Discard()
		mayRetry := attempt < maxAttempts && time.Since(began) < patience
		found := progress.Host
		found.LandlockABI = min(found.LandlockABI, host.LandlockABI)
		switch blamed := early.blames(spec.Plan); {
		case progress.Error != "" && found != host && attempt < maxAttempts:
			host = found
		case progress.Error != "" && (!progress.Changed || !mayRetry):
			return errors.New(progress.Error)
		case progress.Error != "":
		case host.Capable: // bubblewrap may have refused to pass them on
			host.Capable = false
		case !mayRetry || blamed == "" && !early.raced():
			return early.explain()
		default:
			p.changing[blamed] = true
		}
	}
}

// spawn returns a bubblewrap whose init can build what spec describes.
func (b *Backend) spawn(path string, spec initd.Spec) (started *remote.Init, err error) {
	switch {
	case !spec.Mode.Capable:
		options, contents := planOptions(spec.Plan, firstFileFD)
		if err := checkPlan(spec.Plan, options); err != nil {
			return nil, err
		}
		return spawn(path, options, contents)
	case b.ahead != nil && b.ahead.Path == path && !spec.Plan.HostProc:
		started, b.ahead = b.ahead, nil
		return started, nil
	}
	return spawn(path, baseOptions(spec.Plan.HostProc), nil)
}
