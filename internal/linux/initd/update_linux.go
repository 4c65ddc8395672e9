package initd

import (
	"errors"
	"slices"

	"sbx/internal/linux/mount"
	"sbx/internal/rules"
)

// update moves the sandbox to another policy. The caller holds the sweeper's lock.
//
// That policy may have found a repository which a running command is still making. Protecting it now would
// make that command fail, and a read-only mount would keep the sweep from disarming it. So that part waits.
func (s *sandbox) update(u Update) error {
	var set *rules.RuleSet
	all, mounts := u.Spec.allRules(), u.Spec.Plan.Mounts
	s.gate.Change(func() { // first, since the gate closes the names that have no mount yet
		waits := func(path string) bool { return s.repos.IsCommands(path) && s.gate.Rules.Access(path) == rules.Writable }
		now := slices.DeleteFunc(slices.Clone(all), func(r *rules.FileRule) bool { return r.Effect == rules.Protect && waits(r.Base) })
		if s.sweeper.partial = nil; len(now) < len(all) {
			s.sweeper.partial = &Update{Spec: u.Spec}
		}
		set, s.Gate, s.Sweep = rules.NewRuleSet(now...), u.Spec.Gate, u.Spec.Sweep
		mounts = slices.DeleteFunc(slices.Clone(mounts), func(m mount.Mount) bool { return m.Access == rules.ReadOnly && waits(m.Path) })
		s.Gate.GitConfigs = slices.DeleteFunc(slices.Clone(s.Gate.GitConfigs), waits)
		s.Gate.Pinned = slices.DeleteFunc(slices.Clone(s.Gate.Pinned), func(pin mount.Node) bool { return waits(pin.Path) && !s.gate.Pinned[pin.Path] })
		s.gate.Rules, s.gate.Pinned, s.repos.Rules, s.repos.Mounted = set, s.Gate.pinned(), set, s.Gate.GitConfigs
		if s.Mode.Bare() {
			s.gate.Bare.Shown = u.Spec.Bare.Shown
		}
		if s.holder != nil {
			s.holder.SetRules(set)
		}
	})
	if s.Mode.Bare() {
		return nil
	}
	err := s.watcher.Update(set, mounts, u.Opened)
	if err == nil && u.Reveals {
		err = s.watcher.Reveal(u.Spec.Plan.Hiding, u.Revealed)
	}
	if err == nil {
		err = s.watcher.Refreeze(u.Spec.Plan.Frozen)
	}
	if _, onlyUnopened := errors.AsType[mount.ChangedError](err); err != nil && !onlyUnopened {
		s.lose(err)
	}
	return err
}
