package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"sbx/internal/backend"
	"sbx/internal/environ"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/mount"
	"sbx/profile"
)

// A Backend opens sandboxes with bubblewrap.
type Backend struct {
	// ahead was started before the policy was known, and waits for Open to take it.
	ahead *bubblewrap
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

// Features implements [backend.Backend].
func (*Backend) Features() backend.Features { return backend.Features{Limits: true, OwnLoopback: true} }

// Close implements [backend.Backend].
func (b *Backend) Close() {
	if b.ahead != nil {
		b.ahead.close()
		b.ahead = nil
	}
}

// Open implements [backend.Backend].
func (b *Backend) Open(spec backend.Spec) (backend.Sandbox, error) {
	s := &sandbox{spec: spec}
	noteForeignWorkspace(spec)
	path, err := Find(spec.Policy, spec.Env)
	if err != nil {
		return nil, err
	}
	planner, err := newPlanner(spec, &s.cleanup)
	if err == nil {
		if spec.Kept {
			s.listing = listingOf(planner.hiding, spec.Policy.Places) // before init looks, so as to claim no more than it has opened
		}
		err = b.build(s, path, planner)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.layout.Layers = planner.layers.Layers
	environ.Prepare(layer.Apply(spec.Policy, s.layout.Layers), spec.Env)
	s.hasMirroredCheckout = planner.hiding.HoldsRepository()
	s.noteUselessEntries()
	s.policy.Store(spec.Policy)
	s.planner, s.places = planner, holdPlaces(spec.Policy)
	s.cleanup.Do(func() { s.places.close() })
	s.ended = make(chan struct{})
	go s.listen()
	return s, nil
}

// A start is tried again if a file changed just as it was to be mounted on, within these bounds.
const (
	maxAttempts = 100
	patience    = 5 * time.Second
)

// build counts on the best host, since only a sandbox can tell what it is given.
// An init that finds less says what, and the next attempt is in the mode for that.
func (b *Backend) build(s *sandbox, path string, p *planner) error {
	host, needs := confine.Host{Capable: true, LandlockABI: LandlockABI()}, needsOf(s.spec)
	for attempt, began := 1, time.Now(); ; attempt++ {
		s.mode = host.Mode(needs)
		if needs.Trace && !s.mode.Gated() {
			return fmt.Errorf("cannot trace file access here: %s", s.mode.NoGate)
		}
		p.openLayers(path, s.mode)
		spec, err := p.plan(s.mode, attempt > 1)
		if err != nil {
			return err
		}
		if s.bubblewrap, err = b.spawn(path, spec); err != nil {
			return err
		}
		progress, err := s.await(spec, slices.Concat(p.files, p.layers.Mounts))
		if s.built = spec; progress.Ready || err != nil {
			return err
		}
		early := &earlyExit{}
		if progress.Error == "" {
			early.output = s.bubblewrap.complaint()
		}
		s.discard()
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
func (b *Backend) spawn(path string, spec initd.Spec) (started *bubblewrap, err error) {
	switch {
	case !spec.Mode.Capable:
		options, contents := planOptions(spec.Plan, firstFileFD)
		if err := checkPlan(spec.Plan, options); err != nil {
			return nil, err
		}
		return spawn(path, options, contents)
	case b.ahead != nil && b.ahead.path == path && !spec.Plan.HostProc:
		started, b.ahead = b.ahead, nil
		return started, nil
	}
	return spawn(path, baseOptions(spec.Plan.HostProc), nil)
}

// await sends init its spec, and returns its last answer: the zero Progress if it has died.
func (s *sandbox) await(spec initd.Spec, files []int) (initd.Progress, error) {
	s.layout = backend.Layout{Files: mount.FilesDir, Placeholders: !s.mode.Gated()}
	s.layout.NoGate, s.layout.NoSockets = s.mode.NoGate, s.mode.Filter.Sockets == confine.SocketsRefused
	_ = backend.Send(s.bubblewrap.channel, spec, files...) // if bubblewrap has failed, the channel is closed
	for {
		progress, fds, err := backend.Receive[initd.Progress](s.bubblewrap.channel)
		if err != nil || progress.Ready || progress.Error != "" {
			return progress, nil
		}
		s.layout.NoRedirect = cmp.Or(s.layout.NoRedirect, progress.NoRedirect)
		if len(fds) < len(progress.Listening) {
			err = errors.New("cannot take the sandbox's sockets: too many open files")
		}
		for i, fd := range fds {
			err = errors.Join(err, s.adopt(progress.Listening[i], os.NewFile(uintptr(fd), "socket")))
		}
		if err != nil {
			return progress, err
		}
	}
}
