package launch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/internal/inputs"
	"sbx/internal/layer"
	"sbx/internal/report"
	"sbx/profile"
)

// A Sandbox is a back end's, with its proxy, its masks and its published ports.
type Sandbox struct {
	backend.Sandbox
	features backend.Features
	router   *Router
	masks    masks
	keys     keys
	cleanup  cleanup.Stack
	// hasCertificates is set once a command has brought those of masks.later.
	hasCertificates atomic.Bool
	// endedFor is why a kept one is being closed.
	endedFor atomic.Pointer[string]

	// mu guards the rest.
	mu      sync.Mutex
	policy  *profile.Policy
	network *network
	ready   preparation
	tools   inputs.Memo[environ.Tools]
	ports   ports
}

// Open builds a kept sandbox. Of the Request, the environment, the devices, Trace and Offline count.
func Open(b backend.Backend, policy *profile.Policy, r Request, router *Router) (*Sandbox, error) {
	r.Publish = nil
	return open(b, policy, r, router)
}

func open(b backend.Backend, policy *profile.Policy, r Request, router *Router) (*Sandbox, error) {
	s := &Sandbox{features: b.Features(), router: router, policy: policy}
	if err := s.open(b, r); err != nil {
		s.tidy()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) open(b backend.Backend, r Request) error {
	policy, router, env, sole := s.policy, s.router, r.Command.Env, s.router.sole
	if !s.features.Limits && (r.Command.Bounded() || len(r.Devices) > 0) {
		return errNoLimits
	}
	options := egress.Options{
		Policy: policy, Env: env, Live: r.LiveNetwork || sole == nil, Publishes: sole == nil || len(r.Publish)+len(policy.Network.Publish) > 0,
		CanAsk: router.canAsk, Observe: s.observeClient, Notify: router.Notify,
	}
	if sole == nil || sole.Ask != nil {
		options.Ask = router.ask
	}
	gateway, err := egress.New(options)
	if err != nil {
		return err
	}
	s.cleanup.Do(gateway.Close)
	if r.Offline {
		gateway.GoOffline()
	}
	if s.masks, err = newMasks(policy, options, gateway, sole == nil && s.features.LaterFiles); err != nil {
		return err
	}
	if s.network, err = newNetwork(policy, r, gateway, s.features, &s.cleanup); err != nil {
		return err
	}
	// A connection there succeeds before anyone is asked, so it is left to fail at once if nobody could be.
	if sole != nil && sole.Ask != nil || sole == nil && r.Command.Terminal != nil {
		s.network.Askable = gateway.Askable(slices.Concat(r.Publish, policy.Network.Publish))
	}
	if err := s.keys.update(policy, env); err != nil {
		return err
	}
	files := s.keys.first.Files()
	maps.Copy(files, s.masks.files)
	spec := backend.Spec{
		Policy: policy, Env: env, Network: s.network.Network, Files: files, LaterFiles: s.masks.later, Copies: s.masks.copies,
		Devices: r.Devices, Trace: r.Trace, Kept: sole == nil, Tell: router.tell,
	}
	if sole != nil {
		spec.Planned = func(layers []layer.Layer, inside *profile.Policy) {
			s.ready = preparation{policy, layers, env, environ.ToolsFor(inside, env)}
		}
	}
	if s.keys.first.Listens() {
		spec.ServeAgent = s.serveKeys
	}
	observe, stopAsking := s.observeFiles()
	if sole == nil || sole.Observe != nil || sole.printer != nil {
		spec.Observe = observe
	}
	if s.Sandbox, err = openSettling(b, spec); err != nil {
		return err
	}
	s.cleanup.Do(s.Close)
	s.cleanup.Do(stopAsking)
	s.network.serve(s.Sandbox)
	if sole != nil && len(policy.Network.Publish) > 0 && s.features.OwnLoopback {
		s.cleanup.Do(s.followPorts())
	}
	return nil
}

var errNoLimits = errors.New("limits on memory and processes, and devices, need Linux")

// observeClient passes on a decision of the proxy's, to the command that it is about.
func (s *Sandbox) observeClient(e report.Event, client net.Addr) {
	id, watches := backend.Nobody, func(a Audience) bool { return a.Observe != nil || !e.Allowed() }
	if s.router.sole == nil && client != nil && s.router.newest(watches) != nil { // looking costs more than a connection does
		id = s.Owner(client)
	}
	s.router.observe(id, e)
}

// A preparation is the slow part of working out a command's environment.
type preparation struct {
	policy *profile.Policy
	layers []layer.Layer
	env    profile.Environ
	tools  environ.Tools
}

// toolsFor works them out only if it must. The caller holds the lock.
func (s *Sandbox) toolsFor(policy *profile.Policy, layers []layer.Layer, env profile.Environ) environ.Tools {
	last := s.ready
	same := last.policy == policy && reflect.DeepEqual(last.layers, layers) && last.env.Agrees(env)
	if same && s.router.sole != nil { // its one command was prepared for while the sandbox was being built
		return last.tools
	}
	tools, _ := s.tools.Get(same, func() (environ.Tools, error) { return environ.ToolsFor(layer.Apply(policy, layers), env), nil })
	s.ready = preparation{policy, layers, env, tools}
	return tools
}

func (s *Sandbox) start(policy *profile.Policy, command backend.Command, streams [3]*os.File) (backend.Process, error) {
	if !s.features.Limits && command.Bounded() {
		return nil, errNoLimits
	}
	s.mu.Lock()
	layout := s.Layout()
	proxies, tools := s.network.proxies(layout), s.toolsFor(policy, layout.Layers, command.Env)
	s.mu.Unlock()
	env := tools.For(policy, command.Env, proxies)
	// The redirect leads to sbx's proxy, not to one of the user's own.
	if layout.NoRedirect != "" || policy.Network.HTTPProxyPort != 0 {
		env = environ.WithoutRedirect(env, proxies)
	}
	env = s.keys.current.Load().Env(env, layout)
	// A kept sandbox's next command will be told of a host that opens. The one command of another has no such chance.
	sites := policy.LoginSites()
	signsIn := s.router.sole != nil && s.network.Live && len(sites) > 0 || policy.Network.Reaches(sites, s.router.hasAsker())
	env = s.masks.trust(s.masks.env(env, command.Env, policy), command.Env, policy, layout.Files, signsIn)
	command.Args, command.Env = s.masks.args(command.Args), environ.WithStandIns(env, command.Env, policy)
	if s.masks.later == nil || !signsIn && !policy.Inspects() || s.hasCertificates.Load() {
		return s.Sandbox.Start(command, streams)
	}
	var err error
	if command.Files, err = s.masks.later(); err != nil {
		return nil, err
	}
	started, err := s.Sandbox.Start(command, streams)
	s.hasCertificates.Store(err == nil)
	return started, err
}

// Update puts a policy in force in a kept sandbox, given the environment outside. If it cannot, the error is a
// [*backend.StaleError]. Unless that is Tighter, all that the policy closes holds for what is running even so.
func (s *Sandbox) Update(policy *profile.Policy, env profile.Environ) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if why := policy.Restricts(s.policy); why != "" {
		return &backend.StaleError{Why: why, Tighter: true}
	}
	s.policy = policy // even if only a part of it comes into force, since what that opens may be closed again
	outerErr := cmp.Or(s.network.update(&policy.Network, s.Sandbox, s.features), s.keys.update(policy, env))
	if err := s.Sandbox.Update(policy); err != nil {
		return err
	} else if outerErr != nil {
		return outerErr
	}
	switch digest, err := digestOf(policy, env); {
	case err != nil:
		return err
	case digest != s.masks.digest:
		return &backend.StaleError{Why: "a masked secret, or where it may go, has changed"}
	}
	return nil
}

// End closes a kept sandbox, killing all that runs in it. why is for the commands that are still running.
func (s *Sandbox) End(why string) {
	s.endedFor.Store(&why)
	if !s.Survey(false).Busy {
		ctx, cancel := context.WithTimeout(context.Background(), Grace)
		defer cancel()
		_ = s.deliver(ctx) // the gateway tells of a loss
	}
	s.tidy()
}

// Warn says why the sandbox is about to end, and sends SIGTERM to all that runs in it.
func (s *Sandbox) Warn(why string) {
	s.endedFor.Store(&why)
	s.Terminate()
}

func (s *Sandbox) deliver(hurry context.Context) error { return s.network.deliver(hurry) }

func (s *Sandbox) tidy() { _ = s.cleanup.Run() } // its steps give notices, not errors
