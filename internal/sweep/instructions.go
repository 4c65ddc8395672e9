package sweep

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/profile"
)

// Instructions moves aside the links by which an agent's instructions have come to lead to something hidden since that time.
func Instructions(policy *profile.Policy, since time.Time) []profile.Notice {
	var s sweeper
	set := policy.Files.Rules
	// A link is as new as the latest change to it, or to a directory by whose move it could have come to lead elsewhere.
	isNew := func(link string) bool {
		for path := link; set.Granted(fspath.Parent(path)) && path != "/"; path = fspath.Parent(path) {
			if st := (unix.Stat_t{}); unix.Lstat(path, &st) == nil && !fspath.SurelyBefore(time.Unix(st.Ctim.Unix()), since) {
				return true
			}
		}
		return false
	}
	// A command may have closed a directory to hide a link, so each is opened until the end. Others may lie in it.
	routes, closed := policy.DisclosingInstructions()
	for tried := map[string]bool{}; ; routes, closed = policy.DisclosingInstructions() {
		opened := false
		for _, path := range closed {
			if tried[path] || !set.Granted(path) {
				continue
			}
			tried[path] = true
			if dir, err := at(path).lend(nofollow.Read); err == nil {
				defer dir.Close()
				opened = true
			}
		}
		if !opened {
			break
		}
	}
	for _, links := range routes {
		for _, link := range slices.Backward(links) {
			if isNew(link) {
				s.moveAside(at(link), "an agent would load its instructions through it, from a file that commands cannot read")
				break
			}
		}
	}
	return s.notices
}
