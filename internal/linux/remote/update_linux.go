package remote

import (
	"reflect"
	"slices"

	"sbx/internal/backend"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/mount"
	"sbx/internal/rules"
	"sbx/profile"
)

// Stale is the error of an Update that leaves something closed which the policy opens.
func Stale(why string) error { return &backend.StaleError{Why: why} }

// Tighter is the error of one that leaves something open which the policy closes.
func Tighter(why string) error { return &backend.StaleError{Why: why, Tighter: true} }

// CheckUpdate is the first step of an Update.
func (s *Sandbox) CheckUpdate(policy *profile.Policy) error {
	select {
	case <-s.ended:
		return Tighter("the sandbox had ended: " + s.whyEnded())
	default:
	}
	if lost := s.lost.Load(); lost != nil {
		return Tighter(*lost)
	}
	// The gate takes on a grant even where the rest of an update is stale, and so the caller does not count it as given.
	if why := policy.DropsWrite(s.Policy.Load()); why != "" {
		return Tighter(why)
	}
	return nil
}

// FixedPartDiffers compares what is settled when a sandbox is built.
func FixedPartDiffers(old, policy *profile.Policy) error {
	reads := func(p *profile.Policy) []*rules.FileRule {
		return slices.DeleteFunc(mount.NewHiding(p).Rules, func(r *rules.FileRule) bool { return r.Derived })
	}
	if err := BuildDiffers(old, policy); err != nil || reflect.DeepEqual(reads(policy), reads(old)) {
		return err
	}
	return Stale("the rules about reading have changed")
}

// BuildDiffers is [FixedPartDiffers] but for the rules about reading.
func BuildDiffers(old, policy *profile.Policy) error {
	if !reflect.DeepEqual(policy.Isolation, old.Isolation) || !reflect.DeepEqual(policy.Files.Sockets, old.Files.Sockets) {
		return Stale("the settings about how the sandbox is built have changed")
	} else if path := policy.Files.Frozen.Thawed(old.Files.Frozen); path != "" {
		return Stale(path + " is no longer to be shown as it was")
	}
	return nil
}

// Send has init take on the update, which is for that policy.
func (s *Sandbox) Send(policy *profile.Policy, update initd.Update) error {
	if err := policy.RecordWritable(); err != nil {
		return Tighter(err.Error())
	}
	s.sweeping.Lock()
	s.Built.Sweep = update.Spec.Sweep
	s.sweeping.Unlock()
	if _, _, err := s.Init.Channel.Ask(backend.Query{Update: true}, func(c *backend.Channel) error { return backend.Send(c, update) }); err != nil {
		// If it could not close something, init has killed all that ran.
		return &backend.StaleError{Why: err.Error(), Tighter: len(update.Opened) == 0 && !update.Reveals}
	}
	return nil
}
