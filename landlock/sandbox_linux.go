package landlock

import (
	"cmp"
	"reflect"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/linux/initd"
	"sbx/internal/linux/remote"
	"sbx/profile"
)

// A sandbox is a bare init, seen from outside.
type sandbox struct {
	*remote.Sandbox
	// files and sharedMemory are the paths of what it has to itself.
	files, sharedMemory string
	// places and programs are what Update compares the next policy with.
	places   remote.Places
	programs programs
}

// Update changes the rules in place, since the gate judges every path by name. Only what can be run is fixed at the start.
func (s *sandbox) Update(policy *profile.Policy) error {
	old := s.Policy.Load()
	if err := s.CheckUpdate(policy); err != nil {
		return err
	}
	var places initd.BareSpec
	places.Closed, places.Opened = programPlaces(policy)
	var unopened error
	if i := slices.IndexFunc(places.Closed, s.couldRunFrom); i >= 0 {
		return remote.Tighter(places.Closed[i] + " is now hidden")
	} else if path, moved := s.places.Replaced(); moved {
		return remote.Tighter(path + " has been moved") // and what is open there can still be written
	} else if path := programsOf(places, policy.Places).added(s.programs, policy.Files.Rules); path != "" && s.Spec.Kept {
		unopened = remote.Stale(path + " is new, and this host cannot open it to a running sandbox")
	}
	if !policy.Files.Equal(&old.Files) || !reflect.DeepEqual(&policy.Isolation, &old.Isolation) {
		spec, err := s.plan(policy)
		if err = cmp.Or(err, checkPolicy(policy)); err != nil {
			return remote.Tighter(err.Error())
		} else if err := s.Send(policy, initd.Update{Spec: spec}); err != nil {
			return err
		}
		unopened = cmp.Or(unopened, remote.FixedPartDiffers(old, policy))
	}
	s.places.Hold(places.Opened)
	s.Policy.Store(policy)
	return unopened
}

// couldRunFrom reports whether a hidden path has a program that Landlock's rules may have left open.
func (s *sandbox) couldRunFrom(path string) bool {
	return !slices.Contains(s.Built.Bare.Closed, path) && !isOnTheWay(s.Built.Bare.Closed, fspath.Parent(path)) && holdsProgram(path)
}

// CanOpen reports whether Update would put all of a policy in force that only opens more.
func (s *sandbox) CanOpen(policy *profile.Policy) bool {
	return remote.FixedPartDiffers(s.Policy.Load(), policy) == nil
}
