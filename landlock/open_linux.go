// Package landlock is the Linux back end for hosts that forbid namespaces. It needs only Landlock and seccomp.
// Init and the gate are those of the bubblewrap back end, in the mode that they call bare.
package landlock

import (
	"errors"
	"fmt"
	"os"

	"sbx/internal/backend"
	"sbx/internal/environ"
	"sbx/internal/layer"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/forkinit"
	"sbx/internal/linux/remote"
	"sbx/internal/rules"
	"sbx/profile"
)

// A Backend opens sandboxes with Landlock. Its zero value is ready for use.
type Backend struct {
	// ahead was started before the policy was known, and waits for Open to take it.
	ahead *remote.Init
}

// Prepare starts init, so that it gets ready while the settings are being read.
func (b *Backend) Prepare() {
	b.ahead, _ = spawn() // Open tries again, and says why
}

// Features implements [backend.Backend].
func (*Backend) Features() backend.Features { return backend.Features{Limits: true, OwnLoopback: true} }

// Close implements [backend.Backend].
func (b *Backend) Close() {
	if b.ahead != nil {
		b.ahead.Close()
		b.ahead = nil
	}
}

func spawn() (*remote.Init, error) { return remote.StartInit(forkinit.Bare(confine.UsableABI())) }

// Check says why this host cannot enforce the policy with Landlock alone, or returns nil.
func Check(policy *profile.Policy) error {
	if err := confine.ProbeBare(); err != nil {
		return unavailable(err)
	}
	return checkPolicy(policy)
}

func unavailable(why error) error {
	return &backend.UnavailableError{Err: &profile.Error{
		Err: fmt.Errorf("the Landlock back end cannot run here: %w", why), Hint: "use bubblewrap; `sbx doctor` says what that needs",
	}}
}

// Open implements [backend.Backend].
func (b *Backend) Open(spec backend.Spec) (backend.Sandbox, error) {
	if err := checkPolicy(spec.Policy); err != nil {
		return nil, err
	}
	s := &sandbox{Sandbox: &remote.Sandbox{Spec: spec, Mode: confine.BareMode(confine.UsableABI())}}
	if s.Init, b.ahead = b.ahead, nil; !s.Mode.Gated() {
		s.Close()
		return nil, unavailable(errors.New(s.Mode.NoGate))
	}
	if err := s.open(); err != nil {
		s.Close()
		// A start counts on the best, and looks at the host only if it fails.
		if lack := confine.ProbeBare(); lack != nil {
			return nil, unavailable(lack)
		}
		return nil, err
	}
	return s, nil
}

func (s *sandbox) open() (err error) {
	if s.Init == nil {
		if s.Init, err = spawn(); err != nil {
			return err
		}
	}
	policy := s.Spec.Policy
	lease, err := remote.Begin(s.Spec, &s.Cleanup)
	if err != nil {
		return err
	}
	if err = s.place(); err != nil {
		return err
	}
	spec, err := s.plan(policy)
	if err != nil {
		return err
	}
	if s.Spec.Kept {
		s.programs = programsOf(spec.Bare, policy.Places) // before init looks, so as to claim no more than it has opened
	}
	var layers []layer.Layer
	if spec.Bare.Output != "" {
		layers = []layer.Layer{{Path: rules.Tmp, Kind: layer.Output}}
	}
	s.Meanwhile = func() {
		if environ.Prepare(policy, s.Spec.Env); s.Spec.Planned != nil {
			s.Spec.Planned(layers, policy)
		}
	}
	switch progress, err := s.Await(spec, lease.Files); {
	case err != nil:
		return err
	case progress.Error != "":
		return errors.New(progress.Error)
	case !progress.Ready:
		return errors.New("the sandbox could not start: " + s.Init.Complaint())
	}
	s.Given.Layers = layers
	if s.Given.Files, s.Given.SharesPorts, s.Given.ShowsSSHConfig = s.files, true, true; s.Spec.ServeAgent != nil {
		s.Given.Agent = remote.AgentPath
	}
	if remote.NoteForeignWorkspace(s.Spec); policy.Isolation.NestedUserNamespaces {
		s.Spec.Notify(profile.Notice{Text: "allowNestedUserNamespaces opens nothing with the Landlock back end"})
	}
	s.Cleanup.Do(func() { os.RemoveAll(s.sharedMemory) }) // init does, unless it is killed
	if s.Cleanup.Do(s.places.Close); s.Spec.Kept {
		s.places.Hold(spec.Bare.Opened)
	}
	s.Serve()
	return nil
}
