package sbx

import (
	"errors"
	"fmt"
	"sync"

	"sbx/bwrap"
	"sbx/internal/backend"
	"sbx/landlock"
	"sbx/profile"
)

// linux opens each sandbox with the back end that the settings pin, or else with bubblewrap wherever that starts.
type linux struct {
	*bwrap.Backend
	landlock landlock.Backend
	// lacking is set if no bubblewrap on the PATH could start.
	lacking bool
}

func newBackend(env profile.Environ) backend.Backend { return prepareBackend(env, "") }

// prepareBackend starts init for the back end that is likely to be used, given the flag that can pin one.
func prepareBackend(env profile.Environ, pinned profile.Backend) backend.Backend {
	lacking := !bwrap.MayStart(env)
	if pinned != profile.Landlock && !lacking {
		return &linux{Backend: bwrap.New(env)}
	}
	b := &linux{Backend: new(bwrap.Backend), lacking: lacking}
	if env != nil { // or nothing is about to be opened
		b.landlock.Prepare()
	}
	return b
}

func (b *linux) Close() {
	b.Backend.Close()
	b.landlock.Close()
}

func (b *linux) Open(spec backend.Spec) (backend.Sandbox, error) {
	switch spec.Policy.Isolation.Backend {
	case profile.Landlock:
		return b.landlock.Open(spec)
	case profile.Bubblewrap:
		return b.Backend.Open(spec)
	}
	// Working out what to tell the user about bubblewrap takes a while, so that waits until it is needed.
	openBubblewrap := sync.OnceValues(func() (backend.Sandbox, error) { return b.Backend.Open(spec) })
	if !b.lacking || spec.Policy.Isolation.BwrapPath != "" {
		if sandbox, err := openBubblewrap(); !isUnavailable(err) {
			return sandbox, err
		}
	}
	sandbox, err := b.landlock.Open(spec)
	if !isUnavailable(err) {
		return sandbox, err
	}
	sandbox, first := openBubblewrap()
	if !isUnavailable(first) {
		return sandbox, first
	}
	both := &profile.Error{Err: fmt.Errorf("%w; and %w", first, err)}
	if hinted, ok := errors.AsType[*profile.Error](first); ok {
		both.Hint = hinted.Hint
	}
	return nil, &backend.UnavailableError{Err: both}
}

func isUnavailable(err error) bool {
	_, ok := errors.AsType[*backend.UnavailableError](err)
	return ok
}

// Backend returns the back end that a sandbox under the policy would have on this host. If
// that is Landlock for want of bubblewrap, lack says why. It starts a bubblewrap to find out.
func Backend(policy *profile.Policy, env profile.Environ) (_ profile.Backend, lack error) {
	if pinned := policy.Isolation.Backend; pinned != "" {
		return pinned, nil
	} else if lack = bwrap.Check(policy, env); isUnavailable(lack) && landlock.Check(policy) == nil {
		return profile.Landlock, lack
	}
	return profile.Bubblewrap, nil
}
