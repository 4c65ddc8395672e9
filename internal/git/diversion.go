package git

import (
	"slices"
	"strings"
)

// diversion returns a key that would make the user's git reach a remote that
// "git status" does not name, or "". Any remote may be one that a command added.
//
// A branch's upstream may move. To forbid that would stop "git push -u", and
// gain nothing while a branch can be deleted and made again with "--track".
func diversion(before, after Config) string {
	for _, e := range after {
		isNew := !slices.Contains(before, e)
		switch e.generic() {
		case "remote.*.url":
			// A remote that is named like an address takes over the pushes to that address.
			if isNew && (strings.Contains(e.Subsection, ":") || strings.ContainsAny(e.Subsection[:min(1, len(e.Subsection))], "./~")) {
				return e.Key()
			}
		case "remote.*.promisor", "remote.*.partialclonefilter":
			// Any git command asks such a remote, unbidden, for a missing object.
			if isNew && e.Subsection != before.firstRemote() {
				return e.Key()
			}
		case "branch.*.pushremote":
			route := after.route(e.Subsection)
			known := func(old Entry) bool { return old.Name == e.Name && before.route(old.Subsection) == route }
			// With no upstream the branch hides none: that is what "--unset-upstream" leaves.
			unset := route.fetch == "" && !isNew
			if route.push != route.fetch && !unset && !slices.ContainsFunc(before, known) {
				return e.Key()
			}
		}
	}
	if first := before.firstRemote(); first != "" && first != after.firstRemote() {
		return "remote." + after.firstRemote() + ".url"
	}
	return ""
}

// firstRemote is the one that a clone came from, since git adds others after it.
func (c Config) firstRemote() string {
	for _, e := range c {
		if e.generic() == "remote.*.url" {
			return e.Subsection
		}
	}
	return ""
}

// A route holds the remotes that a branch names.
type route struct{ fetch, push string }

func (c Config) route(branch string) route {
	return route{c.Get("branch." + branch + ".remote"), c.Get("branch." + branch + ".pushremote")}
}
