package seatbelt

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"sbx/profile"
)

// pins keep paths leading to the same files, since the rules go by path.
func (w *writer) pins(writable, guarded []*profile.FileRule) {
	rules := w.policy.Files.Rules
	roots, parents, holders := map[string]bool{}, map[string]bool{}, map[string]bool{}
	climb := func(set map[string]bool, dir string) {
		for ; dir != "/"; dir = profile.Parent(dir) {
			inReach := func(g *profile.FileRule) bool { return profile.Within(fold(dir), fold(g.Base)) }
			if !roots[dir] && !parents[dir] && slices.ContainsFunc(writable, inReach) {
				set[dir] = true
			}
		}
	}
	var inside []filter
	for _, r := range writable {
		inside = append(inside, w.bounded("regex", regex(w.spelled(r.Pattern), narrow, "/")))
		if len(r.Glob) == 0 && r.Base != "/" && rules.Access(profile.Parent(r.Base)) != profile.Writable {
			roots[r.Base] = true
		}
	}
	for _, r := range guarded {
		climb(parents, pinned(r))
	}
	for _, p := range w.policy.Files.Points {
		if p.Outer == profile.Writable && p.Access != profile.Writable {
			climb(holders, profile.Parent(p.Path))
		}
	}
	list := func(set map[string]bool, r reach) (filters []filter) {
		for _, dir := range slices.SortedFunc(maps.Keys(set), profile.ComparePaths) {
			dir = w.run.Spell(dir)
			filters = append(filters, w.bounded("literal", dir))
			if r == wide {
				filters = append(filters, w.bounded("regex", regex(profile.Pattern{Base: dir}, wide, "$")))
			}
		}
		return filters
	}
	w.deny("the next run trusts these paths, so none may be replaced", "file-write-unlink", list(roots, narrow)...)
	w.deny("nor may a link be made at one, or at the top of what a glob allows: the next run would follow it", "file-write-create",
		filter("(vnode-type SYMLINK)").unless(inside...))
	w.deny("a closed path's parents can be neither moved away nor moved into place", "file-write-unlink file-write-create", list(parents, wide)...)
	w.deny("moving one of these would take what a glob matches out of its reach", "file-write-unlink", list(holders, narrow)...)
}

// MissingParents returns the writable directories that hold a closed path and
// do not exist. The command may not make them, so the launcher does.
func MissingParents(policy *profile.Policy) (dirs []string) {
	rules := policy.Files.Rules
	for _, r := range rules.All() {
		if dir := pinned(r); !r.Effect.Grants() && rules.Access(dir) == profile.Writable && isMissing(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// pinned returns the deepest directory that must stay in place for r to hold.
func pinned(r *profile.FileRule) string {
	if len(r.Glob) > 0 {
		return r.Base
	}
	return profile.Parent(r.Base)
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
