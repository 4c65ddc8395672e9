package launch

import (
	"net"
	"sync/atomic"

	"sbx/internal/backend"
	"sbx/internal/keyagent"
	"sbx/internal/report"
	"sbx/profile"
)

// keys is a sandbox's filter in front of the user's keys.
type keys struct {
	// first is what the sandbox was built for, and current follows the policy and the user's environment.
	first   *keyagent.Agent
	current atomic.Pointer[keyagent.Agent]
}

// update puts a policy in force even if the sandbox lacks a file that it calls for.
func (k *keys) update(policy *profile.Policy, env profile.Environ) error {
	agent := keyagent.New(policy, env)
	if k.current.Store(agent); k.first == nil {
		k.first = agent
	} else if !agent.FitsIn(k.first) {
		return &backend.StaleError{Why: "your configuration of ssh or of signing has changed"}
	}
	return nil
}

// serveKeys tells the newest command of each use, since nothing says which one a Unix socket's client belongs to.
func (s *Sandbox) serveKeys(l net.Listener) {
	go keyagent.Serve(l, s.keys.current.Load, func(e report.Event) {
		if to := s.router.newest(func(Audience) bool { return true }); to != nil {
			to.observe(e)
		} else {
			s.router.observe(backend.Nobody, e)
		}
	})
}
