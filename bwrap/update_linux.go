package bwrap

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/layer"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/mount"
	"sbx/internal/linux/remote"
	"sbx/internal/rules"
	"sbx/internal/tracked"
	"sbx/profile"
)

// Update changes in place what the gate and a mount can. Landlock's rules, and which directories have mirrors, are fixed at the start.
func (s *sandbox) Update(policy *profile.Policy) error {
	policy, err := searchedFor(s.Mode, policy)
	if err = cmp.Or(err, s.CheckUpdate(policy)); err != nil {
		return err
	}
	if !s.expects.Load() {
		s.planner.layers.Refresh()
	}
	old := s.Policy.Load()
	// unopened is what the policy allows and this sandbox cannot. What it closes is put in force even so.
	var unopened error
	covers := tracked.Hide(policy)
	if path, moved := s.places.Replaced(); moved {
		return remote.Tighter(path + " has been moved") // and is still writable there
	} else if path != "" {
		unopened = remote.Stale(path + " has been removed")
	} else if s.layersDiffer(policy) && !s.Survey(false).Busy { // a warm cache is not worth losing sight of a server
		unopened = remote.Stale("the directories that have private layers have changed")
	} else if !maps.Equal(covers, s.planner.covers) && !s.Survey(false).Busy {
		unopened = remote.Stale("the hidden files that git tracks have changed")
	} else if path := s.outdatedCopy(policy); path != "" {
		unopened = remote.Stale(path + " has changed, and this host cannot show that to a running sandbox")
	} else if path := s.unguardedCopy(policy); path != "" {
		unopened = remote.Stale(path + " is new, and a running sandbox cannot keep later changes to it out")
	} else if !s.Mode.Capable {
		if path := listingOf(s.planner.hiding, policy.Places).added(s.listing); path != "" {
			unopened = remote.Stale(path + " is new, and this host cannot open it to a running sandbox")
		}
	}
	if policy.Files.Equal(&old.Files) && reflect.DeepEqual(&policy.Isolation, &old.Isolation) {
		s.Policy.Store(policy)
		return unopened
	} else if s.Mode.Gated() && gateObstacle(policy) != "" && reflect.DeepEqual(&policy.Isolation, &old.Isolation) {
		return remote.Tighter(gateObstacle(policy))
	}
	var update initd.Update
	if update.Revealed, update.Reveals = s.revealed(old, policy); update.Reveals {
		unopened = cmp.Or(unopened, remote.BuildDiffers(old, policy))
	} else {
		unopened = cmp.Or(unopened, remote.FixedPartDiffers(old, policy))
	}
	for _, c := range fsplan.Changes(old.Files.Points, policy.Files.Points) {
		switch {
		case c.Closes() && !s.canClose(c, old):
			return remote.Tighter(c.Path + " is now closed (" + policy.CheckWrite(c.Path).Rule.String() + ")")
		case c.Closes(), c.From == rules.Hidden && slices.ContainsFunc(update.Revealed, func(path string) bool { return fspath.Within(c.Path, path) }):
		case !s.canOpen(c):
			unopened = remote.Stale(c.Path + " has been opened")
		case s.Mode.Capable && !isAbsent(c): // the gate mounts that one as it is made
			update.Opened = append(update.Opened, c.Path)
		}
	}
	if unopened != nil {
		update = initd.Update{}
	}
	if s.Mode.Gated() {
		if err := s.send(policy, update); err != nil {
			return err
		}
	}
	// With no gate nothing has changed inside, and the sweep goes on from how things were at the start.
	if s.Mode.Gated() || unopened == nil {
		s.Policy.Store(policy)
	}
	return unopened
}

func (s *sandbox) canClose(c fsplan.Change, old *profile.Policy) bool {
	// Landlock leaves the command to write by itself in a place that held nothing to protect.
	ungated := slices.ContainsFunc(s.places.open, func(dir string) bool { return fspath.Within(c.Path, dir) || fspath.Within(dir, c.Path) })
	switch {
	case c.To == rules.Hidden && slices.ContainsFunc(s.Given.Layers, func(l layer.Layer) bool { return l.Aliases(c.Path) }):
		return false
	case c.To == rules.Hidden && slices.ContainsFunc(old.Files.Rules.At(c.Path), func(r *rules.FileRule) bool { return r.Effect.Hides() }):
		return true // init has been watching for it
	case !s.Mode.Gated() || ungated:
		return false
	case c.To == rules.Hidden:
		return s.Mode.Capable && c.Point != nil && len(c.Point.Passed) == 0 && !c.Point.Masked
	}
	return true
}

func isAbsent(c fsplan.Change) bool { return c.Point != nil && c.Point.Kind == fspath.Absent }

// CanOpen reports whether Update would put all of a policy in force that only opens more. A refused write
// waits in the gate until it has been observed, and is tried again if the rules have changed by then.
func (s *sandbox) CanOpen(policy *profile.Policy) bool {
	old := s.Policy.Load()
	return s.Mode.Gated() && s.Mode.Capable && remote.FixedPartDiffers(old, policy) == nil &&
		!slices.ContainsFunc(fsplan.Changes(old.Files.Points, policy.Files.Points), func(c fsplan.Change) bool {
			return c.Closes() && !s.canClose(c, old) || !c.Closes() && !s.canOpen(c)
		})
}

func (s *sandbox) canOpen(c fsplan.Change) bool {
	switch {
	case !s.Mode.Gated() || c.To != rules.Writable || c.From == rules.Hidden || isAbsent(c) && (!s.Mode.Capable || c.Point.Setup != fsplan.SetupNone) || fspath.Within(c.Path, "/dev"):
		return false
	case !s.Mode.Capable: // only what the gate alone has closed
		return s.Policy.Load().Files.Rules.Granted(c.Path) && !slices.ContainsFunc(s.Built.Plan.Mounts, func(m mount.Mount) bool {
			return m.Access != rules.Writable && m.Outer == rules.Writable && !m.Skipped && fspath.Within(c.Path, m.Path)
		})
	}
	if slices.ContainsFunc(s.Given.Layers, func(l layer.Layer) bool { return l.Covers(c.Path) || fspath.Within(l.Path, c.Path) }) {
		return false // the host's directory is covered
	}
	// A mirror is a file system of its own, to which no write may go.
	for dir := range s.Built.Plan.Hiding.Dirs {
		if fspath.Within(dir, c.Path) {
			return false
		}
	}
	return true
}

// send has init take on the policy.
func (s *sandbox) send(policy *profile.Policy, update initd.Update) (err error) {
	p, old := *s.planner, s.Policy.Load()
	p.Policy, p.points = policy, policy.Files.Points
	if update.Reveals {
		p.hiding = mount.NewHiding(policy)
	}
	if update.Spec, err = p.plan(s.Mode, false); err != nil {
		return remote.Tighter(err.Error())
	}
	anyDeleted := s.prepareCopies(old, policy)
	if err := s.Send(policy, update); err != nil {
		return err
	}
	s.places.Hold(update.Opened)
	if anyDeleted { // a layer remembers a name while that has a mount, which init has now taken off
		s.planner.layers.Refresh()
	}
	return nil
}

// places are the writable directories of a sandbox. A mount stands on a
// directory, not on its name, so one that has been made anew outside is read-only inside.
type places struct {
	remote.Places
	// open are those that the gate does not see.
	open []string
}

func holdPlaces(policy *profile.Policy) places {
	var p places
	for _, point := range policy.Files.Points {
		if point.Access != rules.Writable {
			continue
		}
		if p.Hold([]string{point.Path}); !policy.Files.Rules.DeniesBeneath(point.Path) {
			p.open = append(p.open, point.Path)
		}
	}
	return p
}
