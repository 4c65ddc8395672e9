package launch

import (
	"cmp"
	"os"
	"time"

	"sbx/internal/backend"
	"sbx/profile"
)

// Expiring is [Once], and takes a grant from the command when that runs out or is revoked.
func Expiring(b backend.Backend, policy *profile.Policy) StartFunc {
	return func(r Request, streams [3]*os.File, a Audience) (Job, error) {
		started, err := Once(b, policy)(r, streams, a)
		if j, ok := started.(*job); ok && j.sandbox != nil && policy.HasGrants() {
			done, stopped := make(chan struct{}), make(chan struct{})
			j.sandbox.cleanup.Do(func() { close(done); <-stopped })
			go func() {
				defer close(stopped)
				j.followExpiry(done)
			}()
		}
		return started, err
	}
}

// followExpiry looks at the calendar again and again, since a timer stands still while the machine sleeps.
func (j *job) followExpiry(done <-chan struct{}) {
	var watch profile.GrantWatch
	for {
		select {
		case <-done:
			return
		case <-time.After(PortPoll):
		}
		if why := j.sandbox.expire(&watch, j.request.LiveNetwork); why != "" {
			j.messages.notify(profile.Notice{Text: "ending the command, as a grant has run out or been taken back: " + why, Hint: "`sbx allow --list` shows those that are left"})
			_ = j.Signal(backend.Kill) // it may have ended
			return
		}
	}
}

// expire closes the hosts and ports whose grants have ended. If that is not enough, it says why.
func (s *Sandbox) expire(watch *profile.GrantWatch, liveNetwork bool) (why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	policy, err := watch.Look(s.policy)
	if err != nil {
		return err.Error()
	} else if policy == s.policy {
		return ""
	} else if liveNetwork {
		why = "its network rules are not the settings' alone"
	}
	if why = cmp.Or(policy.Restricts(s.policy), why); why == "" {
		_ = s.network.apply(&policy.Network, s.Sandbox, s.features) // what it closes holds even so
		s.policy = policy
	}
	return why
}
