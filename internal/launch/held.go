package launch

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"sbx/internal/backend"
	"sbx/internal/held"
	"sbx/internal/rules"
	"sbx/internal/sweep"
	"sbx/internal/vouch"
	"sbx/profile"
)

// A settling sandbox has what its commands did to protected paths judged when each ends.
type settling struct {
	backend.Sandbox
	spec backend.Spec

	// mu guards the rest.
	mu     sync.Mutex
	policy *profile.Policy
	// latest is the last that Update was given, even if only a part of it came into force.
	latest  *profile.Policy
	visit   vouch.Visit
	running int
	// overlapped is set if two commands have run at once since none did.
	overlapped bool
	// unsettled is set while something may have run since the last look.
	unsettled bool
	// since is when that was last set, and relinks the [backend.Survey]'s at the last look at links.
	since   time.Time
	relinks uint64

	instructions sweep.Instructions
}

// openSettling is b.Open.
func openSettling(b backend.Backend, spec backend.Spec) (_ backend.Sandbox, err error) {
	s := &settling{spec: spec, policy: spec.Policy, latest: spec.Policy, relinks: 1}
	spec.Changing, spec.Unchanged = s.changing, s.unchanged
	// What a repository holds at first sight is the user's only until a place around it has been recorded as writable.
	if spec.Kept || !spec.Policy.IsRecorded() {
		_ = s.visit.Enter(spec.Policy) // Start tries again, and Open knows better why sbx's state cannot be written
	}
	if s.Sandbox, err = b.Open(spec); err != nil {
		s.visit.Leave()
		return nil, err
	}
	return s, nil
}

func (s *settling) Update(policy *profile.Policy) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// First, since what is running may write to a newly opened place at once. With nothing running no
	// visit begins, as no command may follow, and the user's next commit would then count as a command's.
	if s.unsettled && s.visit.HasBegun() {
		if err := s.visit.Enter(policy); err != nil {
			return &backend.StaleError{Why: err.Error()}
		}
	}
	return s.update(policy)
}

func (s *settling) update(policy *profile.Policy) error {
	err := s.Sandbox.Update(policy)
	if s.latest = policy; err == nil {
		s.policy = policy
	}
	return err
}

// unchanged is [backend.Spec.Unchanged].
func (s *settling) unchanged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.visit.HasBegun()
}

// changing is [backend.Spec.Changing].
func (s *settling) changing() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unsettled {
		return nil // whatever asked has been killed since
	} else if err := s.visit.Enter(s.latest); err != nil {
		return fmt.Errorf("recording the run: %w", err)
	}
	s.instructions.Changing(s.latest)
	searched, err := s.latest.Searched(rules.CoversUnguarded)
	if err != nil || searched == s.latest {
		return err
	}
	err = s.update(searched)
	if stale, ok := errors.AsType[*backend.StaleError](err); ok && !stale.Tighter {
		return nil // all that it closes is in force
	}
	return err
}

// settle judges what a command has left. Held changes come first, as they may hold links.
func (s *settling) settle(left backend.Survey, since time.Time) []profile.Notice {
	s.mu.Lock()
	policy := s.policy
	s.mu.Unlock()
	notices := held.Settle(policy)
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(notices, s.sweepLinks(left, since)...)
}

// CanOpen passes on the question of an [opener], which embedding the interface does not.
func (s *settling) CanOpen(policy *profile.Policy) bool {
	live, ok := s.Sandbox.(opener)
	return ok && live.CanOpen(policy)
}

func (s *settling) Start(command backend.Command, streams [3]*os.File) (backend.Process, error) {
	s.mu.Lock()
	p := &settlingProcess{sandbox: s, id: command.ID, policy: s.policy}
	var err error
	if !s.Layout().Announces {
		err = s.visit.Enter(p.policy)
	}
	s.running++
	s.overlapped = s.running > 1
	if !s.unsettled {
		s.unsettled, s.since = true, time.Now()
	}
	p.since = s.since
	s.instructions.Start(p.policy, s.Layout().Announces)
	s.mu.Unlock()
	if err != nil {
		s.ended(true)
		return nil, fmt.Errorf("recording the run: %w", err)
	}
	s.spec.TellAll(p.id, held.Refresh(p.policy))
	p.reflog = held.MarkReflog(p.policy)
	if p.Process, err = s.Sandbox.Start(command, streams); err != nil {
		s.ended(true)
		return nil, err
	}
	return p, nil
}

// ended counts a command off. mayBeBusy is false if it is known to have left nothing running.
func (s *settling) ended(mayBeBusy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Another command may have started and ended since this one did, so only the sandbox can tell.
	if s.running--; s.running == 0 && !mayBeBusy && (!s.overlapped || !s.Survey(false).Busy) {
		s.visit.Leave()
		s.unsettled = false
	}
}

// Sweep also ends the visit once the last background process has.
func (s *settling) Sweep() {
	s.Sandbox.Sweep()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unsettled || s.running > 0 {
		return
	}
	left := s.Survey(false)
	if !left.Busy {
		s.visit.Leave()
		s.unsettled = false
		s.spec.Notify(held.Settle(s.policy)...)
	}
	if !left.Busy || left.Relinks != 0 {
		s.spec.Notify(s.sweepLinks(left, s.since)...)
	}
}

func (s *settling) Close() {
	s.Sandbox.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.visit.Leave(); s.unsettled {
		s.unsettled = false
		s.spec.Notify(append(held.Settle(s.policy), s.sweepLinks(backend.Survey{}, s.since)...)...)
	}
}

// sweepLinks leaves out the search if no link, and no file of instructions, can have been made or moved. The caller holds the lock.
func (s *settling) sweepLinks(left backend.Survey, since time.Time) []profile.Notice {
	notices := s.instructions.Sweep(s.policy, since, left.Relinks == 0 || left.Relinks > s.relinks, !left.Unmoved)
	if s.relinks = max(s.relinks, left.Relinks); !s.unsettled {
		s.instructions.Idle()
	}
	return notices
}

type settlingProcess struct {
	backend.Process
	sandbox *settling
	id      backend.ID
	policy  *profile.Policy
	reflog  held.Reflog
	since   time.Time
}

func (p *settlingProcess) Wait(stopped func(syscall.Signal)) (backend.Exit, error) {
	exit, err := p.Process.Wait(stopped)
	p.sandbox.ended(err != nil || p.sandbox.spec.Kept && exit.Left.Busy)
	notices, halfDone := p.reflog.Finish(p.policy)
	p.sandbox.spec.TellAll(p.id, append(notices, p.sandbox.settle(exit.Left, p.since)...))
	if hinted, ok := errors.AsType[*profile.Error](halfDone); ok && (err != nil || exit.Status != 0) {
		p.sandbox.spec.Tell(p.id, profile.Notice{Text: hinted.Err.Error(), Hint: hinted.Hint})
	} else if ok {
		err = halfDone
	}
	return exit, err
}
