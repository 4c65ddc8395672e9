package seatbelt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"
	"sbx/profile"
)

// Update can change nothing inside, since a profile is fixed. But hosts are the
// proxy's affair and globs are live, so most policies come to the same profile.
func (s *sandbox) Update(policy *profile.Policy) error {
	policy, err := searched(policy)
	if err == nil {
		err = staleness(s.Policy, policy, s.run, s.profile)
	}
	if lost := s.lost.Load(); err == nil && lost != nil {
		err = &backend.StaleError{Why: *lost}
	}
	if err == nil {
		s.latest.Store(policy)
	}
	return err
}

// Expect implements [backend.Sandbox].
func (*sandbox) Expect() {}

// staleness returns a [*backend.StaleError], unless text, the profile for old and run, enforces just what policy asks for.
func staleness(old, policy *profile.Policy, run Run, text string) error {
	tighter := func(why string) error { return &backend.StaleError{Why: why, Tighter: true} }
	run.Publish = slices.Compact(slices.Sorted(slices.Values(policy.Network.Publish)))
	// Where a command starts matters to the profile only if that is hidden.
	same := *policy
	if policy.CheckRead(policy.Places.Dir).Allowed() {
		same.Places.Dir = old.Places.Dir
	}
	now, err := Profile(&same, run)
	if err != nil {
		return tighter(err.Error())
	} else if withoutReasons(now) == withoutReasons(text) {
		return nil
	} else if why := closedPort(old, policy, run.LiveNetwork); why != "" {
		return tighter(why)
	}
	var why string
	for _, c := range fsplan.Changes(old.Files.Points, policy.Files.Points) {
		switch was := old.Files.Rules.Access(c.Path); {
		case !c.Closes():
			why = c.Path + " has been opened"
		case was == c.To || was == rules.Hidden:
			why = cmp.Or(why, c.Path+" is new") // and closed already, but its directory is not held in place
		case c.To == rules.ReadOnly && inNewRepository(old, policy, c.Path):
			why = "there is a new repository"
		default:
			return tighter(c.Path + " is now closed (" + policy.CheckWrite(c.Path).Rule.String() + ")")
		}
	}
	return &backend.StaleError{Why: cmp.Or(why, "the Seatbelt profile has changed")}
}

// withoutReasons drops the comments, which name the lines of the settings.
func withoutReasons(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.HasPrefix(line, ";") }), "\n")
}

// closedPort names a port of this machine that old's profile opens, past the proxy, and policy's does not. Or it returns "".
func closedPort(old, policy *profile.Policy, live bool) string {
	opens := func(p *profile.Policy, port uint16) bool {
		open, _ := direct(p, live, port)
		return open || slices.Contains(p.Network.Publish, port)
	}
	for _, port := range slices.Concat(namedPorts(&old.Network), namedPorts(&policy.Network), old.Network.Publish, []uint16{0}) {
		switch {
		case slices.Contains(old.Network.Publish, port) && !slices.Contains(policy.Network.Publish, port) && !policy.Isolation.LocalBinding:
			return fmt.Sprintf("port %d is no longer published", port)
		case !opens(old, port) || opens(policy, port):
		case port == 0:
			return "localhost is now closed"
		default:
			return fmt.Sprintf("localhost:%d is now closed", port)
		}
	}
	return ""
}

// inNewRepository reports whether path is protected only because a repository has been made or cloned.
// What was running then keeps the rights of the command that made it, and is swept up after in the same way.
func inNewRepository(old, policy *profile.Policy, path string) bool {
	return policy.CheckWrite(path).Rule.Key == rules.ProtectedPath && (strings.Contains(path+"/", "/.git/") ||
		slices.ContainsFunc(policy.Files.Checkouts, func(root string) bool {
			return fspath.Within(path, root) && !slices.Contains(old.Files.Checkouts, root)
		}))
}
