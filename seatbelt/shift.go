package seatbelt

import (
	"slices"
	"sync"

	"sbx/internal/backend"
	"sbx/internal/fsplan"
	"sbx/internal/reserve"
	"sbx/internal/rules"
	"sbx/internal/sweep"
)

// A shift lasts from the start of a command until nothing runs in the sandbox. Nothing on macOS
// says who wrote a file, so a sweep takes whatever has changed since the shift began. Between
// shifts nothing is swept, and what the user makes then is part of how the next one finds things.
type shift struct {
	mu sync.Mutex
	// lease is nil between shifts.
	lease    *reserve.Lease
	sweep    sweep.Job
	commands []backend.ID
}

// enter counts a command that is about to start.
func (s *sandbox) enter(id backend.ID) error {
	s.shift.mu.Lock()
	defer s.shift.mu.Unlock()
	if s.shift.lease == nil {
		if err := s.beginShift(); err != nil {
			return err
		}
	}
	s.shift.commands = append(s.shift.commands, id)
	return nil
}

func (s *sandbox) beginShift() error {
	policy := s.latest.Load()
	job := sweep.For(policy)
	if s.Kept {
		job.Paths = nil // the profile closes these, so one that appears is the user's
	}
	job.Paths = append(job.Paths, Unpinned(policy)...)
	lease, err := reserve.Begin(policy, job)
	if err != nil {
		return err
	}
	var parents []fsplan.Point
	for _, dir := range MissingParents(policy) {
		parents = append(parents, fsplan.Point{Path: dir, Outer: rules.Writable, Setup: fsplan.SetupReserve})
	}
	if _, err := lease.Hold(parents, true); err != nil {
		s.Notify(lease.End()...)
		return err
	}
	s.shift.lease, s.shift.sweep = lease, job
	s.assign(duty{job}, int(lease.Journal().Fd()))
	return nil
}

// assign gives the supervisor a duty, and reports whether it has kept the last because something still runs.
func (s *sandbox) assign(d duty, journal ...int) (busy bool) {
	// If the supervisor has gone, no more can be known.
	answer, _, _ := s.control.Ask(backend.Query{Update: true}, func(c *backend.Channel) error { return backend.Send(c, d, journal...) })
	return answer.Survey.Busy
}

// leave sweeps up after a command.
func (s *sandbox) leave(id backend.ID) {
	s.shift.mu.Lock()
	defer s.shift.mu.Unlock()
	s.shift.commands = slices.DeleteFunc(s.shift.commands, func(other backend.ID) bool { return other == id })
	s.sweepFor(id)
}

// Sweep leaves it to a command that is running, whose own git may be halfway through.
func (s *sandbox) Sweep() {
	s.shift.mu.Lock()
	defer s.shift.mu.Unlock()
	if len(s.shift.commands) == 0 {
		s.sweepFor(backend.Nobody)
	}
}

// sweepFor also ends the shift if nothing runs. The caller holds the lock.
func (s *sandbox) sweepFor(id backend.ID) {
	switch {
	case s.shift.lease == nil:
	case len(s.shift.commands) > 0 || s.assign(duty{}):
		s.TellAll(id, s.shift.sweep.Run())
	default:
		s.endShift(id)
	}
}

func (s *sandbox) endShift(id backend.ID) {
	if s.shift.lease != nil {
		s.TellAll(id, s.shift.lease.End())
		s.shift.lease = nil
	}
}

// soleCommand returns the one that is running, or Nobody. The log names a process only once that may have gone.
func (s *sandbox) soleCommand() backend.ID {
	s.shift.mu.Lock()
	defer s.shift.mu.Unlock()
	if len(s.shift.commands) != 1 {
		return backend.Nobody
	}
	return s.shift.commands[0]
}
