package bwrap

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/layer"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/mount"
	"sbx/internal/rules"
	"sbx/profile"
)

func stale(why string) error   { return &backend.StaleError{Why: why} }
func tighter(why string) error { return &backend.StaleError{Why: why, Tighter: true} }

// Update changes in place what the gate and a mount can. Landlock's rules, and the mirrors, are fixed at the start.
func (s *sandbox) Update(policy *profile.Policy) error {
	select {
	case <-s.ended:
		return tighter("the sandbox had ended: " + s.whyEnded())
	default:
	}
	var refreshing sync.WaitGroup
	refreshing.Go(s.planner.layers.Refresh) // another process does that, beside the rest
	defer refreshing.Wait()
	old := s.policy.Load()
	if lost := s.lost.Load(); lost != nil {
		return tighter(*lost)
	}
	// The gate takes on a grant even where the rest of an update is stale, and so the caller does not count it as given.
	if why := policy.DropsWrite(old); why != "" {
		return tighter(why)
	}
	// unopened is what the policy allows and this sandbox cannot. What it closes is put in force even so.
	var unopened error
	if path, moved := s.places.replaced(); moved {
		return tighter(path + " has been moved") // and is still writable there
	} else if path != "" {
		unopened = stale(path + " has been removed")
	} else if s.layersDiffer(policy) && !s.Survey(false).Busy { // a warm cache is not worth losing sight of a server
		unopened = stale("the directories that have private layers have changed")
	} else if !s.mode.Capable {
		if path := listingOf(s.planner.hiding, policy.Places).added(s.listing); path != "" {
			unopened = stale(path + " is new, and this host cannot open it to a running sandbox")
		}
	}
	if policy.Files.Equal(&old.Files) && reflect.DeepEqual(&policy.Isolation, &old.Isolation) {
		s.policy.Store(policy)
		return unopened
	} else if s.mode.Gated() && gateObstacle(policy) != "" && reflect.DeepEqual(&policy.Isolation, &old.Isolation) {
		return tighter(gateObstacle(policy))
	}
	var opened []string
	unopened = cmp.Or(unopened, fixedPartDiffers(old, policy))
	for _, c := range fsplan.Changes(old.Files.Points, policy.Files.Points) {
		switch {
		case c.Closes() && !s.canClose(c, old):
			return tighter(c.Path + " is now closed (" + policy.CheckWrite(c.Path).Rule.String() + ")")
		case c.Closes():
		case !s.canOpen(c):
			unopened = stale(c.Path + " has been opened")
		case s.mode.Capable && !isAbsent(c): // the gate mounts that one as it is made
			opened = append(opened, c.Path)
		}
	}
	if unopened != nil {
		opened = nil
	}
	if s.mode.Gated() {
		if err := s.send(policy, opened); err != nil {
			return err
		}
	}
	// With no gate nothing has changed inside, and the sweep goes on from how things were at the start.
	if s.mode.Gated() || unopened == nil {
		s.policy.Store(policy)
	}
	return unopened
}

// fixedPartDiffers compares what is settled when a sandbox is built.
func fixedPartDiffers(old, policy *profile.Policy) error {
	reads := func(p *profile.Policy) []*rules.FileRule {
		return slices.DeleteFunc(mount.NewHiding(p).Rules, func(r *rules.FileRule) bool { return r.Derived })
	}
	switch {
	case !reflect.DeepEqual(policy.Isolation, old.Isolation) || !reflect.DeepEqual(policy.Files.Sockets, old.Files.Sockets):
		return stale("the settings about how the sandbox is built have changed")
	case !reflect.DeepEqual(reads(policy), reads(old)):
		return stale("the rules about reading have changed")
	}
	return nil
}

func (s *sandbox) canClose(c fsplan.Change, old *profile.Policy) bool {
	// Landlock leaves the command to write by itself in a place that held nothing to protect.
	ungated := slices.ContainsFunc(s.places.open, func(dir string) bool { return fspath.Within(c.Path, dir) || fspath.Within(dir, c.Path) })
	switch {
	case c.To == rules.Hidden && slices.ContainsFunc(s.layout.Layers, func(l layer.Layer) bool { return l.Aliases(c.Path) }):
		return false
	case c.To == rules.Hidden && slices.ContainsFunc(old.Files.Rules.At(c.Path), func(r *rules.FileRule) bool { return r.Effect.Hides() }):
		return true // init has been watching for it
	case !s.mode.Gated() || ungated:
		return false
	case c.To == rules.Hidden:
		return s.mode.Capable && c.Point != nil && len(c.Point.Passed) == 0 && !c.Point.Masked
	}
	return true
}

func isAbsent(c fsplan.Change) bool { return c.Point != nil && c.Point.Kind == fspath.Absent }

// CanOpen reports whether Update would put all of a policy in force that only opens more. A refused write
// waits in the gate until it has been observed, and is tried again if the rules have changed by then.
func (s *sandbox) CanOpen(policy *profile.Policy) bool {
	old := s.policy.Load()
	return s.mode.Gated() && s.mode.Capable && fixedPartDiffers(old, policy) == nil &&
		!slices.ContainsFunc(fsplan.Changes(old.Files.Points, policy.Files.Points), func(c fsplan.Change) bool {
			return c.Closes() && !s.canClose(c, old) || !c.Closes() && !s.canOpen(c)
		})
}

func (s *sandbox) canOpen(c fsplan.Change) bool {
	switch {
	case !s.mode.Gated() || c.To != rules.Writable || c.From == rules.Hidden || isAbsent(c) && (!s.mode.Capable || c.Point.Setup != fsplan.SetupNone) || fspath.Within(c.Path, "/dev"):
		return false
	case !s.mode.Capable: // only what the gate alone has closed
		return s.policy.Load().Files.Rules.Granted(c.Path) && !slices.ContainsFunc(s.built.Plan.Mounts, func(m mount.Mount) bool {
			return m.Access != rules.Writable && m.Outer == rules.Writable && !m.Skipped && fspath.Within(c.Path, m.Path)
		})
	}
	if slices.ContainsFunc(s.layout.Layers, func(l layer.Layer) bool { return l.Covers(c.Path) || fspath.Within(l.Path, c.Path) }) {
		return false // the host's directory is covered
	}
	// A mirror is a file system of its own, to which no write may go.
	for dir := range s.built.Plan.Hiding.Dirs {
		if fspath.Within(dir, c.Path) {
			return false
		}
	}
	return true
}

// send has init take on the policy.
func (s *sandbox) send(policy *profile.Policy, opened []string) error {
	p := *s.planner
	p.Policy, p.points = policy, policy.Files.Points
	spec, err := p.plan(s.mode, false)
	if err == nil {
		err = policy.RecordWritable()
	}
	if err != nil {
		return tighter(err.Error())
	}
	s.sweeping.Lock()
	s.built.Sweep = spec.Sweep
	s.sweeping.Unlock()
	update := initd.Update{Spec: spec, Opened: opened}
	if _, _, err := s.bubblewrap.channel.Ask(backend.Query{Update: true}, func(c *backend.Channel) error { return backend.Send(c, update) }); err != nil {
		// If it could not close something, init has killed all that ran.
		return &backend.StaleError{Why: err.Error(), Tighter: len(opened) == 0}
	}
	s.places.hold(opened)
	return nil
}

// places are the writable directories of a sandbox. A mount stands on a
// directory, not on its name, so one that has been made anew outside is read-only inside.
type places struct {
	// held keeps each open, so that its inode number cannot pass to its successor.
	held map[string]int
	// open are those that the gate does not see.
	open []string
}

func holdPlaces(policy *profile.Policy) places {
	p := places{held: map[string]int{}}
	for _, point := range policy.Files.Points {
		if point.Access != rules.Writable {
			continue
		}
		if p.hold([]string{point.Path}); !policy.Files.Rules.DeniesBeneath(point.Path) {
			p.open = append(p.open, point.Path)
		}
	}
	return p
}

func (p *places) hold(paths []string) {
	for _, path := range paths {
		if _, held := p.held[path]; held {
			continue
		}
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			p.held[path] = fd
		}
	}
}

// replaced returns one that is no longer at its path, or "", and whether any has been moved and not removed.
func (p *places) replaced() (gone string, moved bool) {
	for path, fd := range p.held {
		var held, named unix.Stat_t
		if unix.Fstat(fd, &held) != nil || unix.Lstat(path, &named) != nil || held.Dev != named.Dev || held.Ino != named.Ino {
			if gone = path; held.Nlink > 0 {
				return path, true
			}
		}
	}
	return gone, false
}

func (p *places) close() {
	for _, fd := range p.held {
		unix.Close(fd)
	}
}
