package seatbelt

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"sbx/profile"
)

// pins keep paths leading to the same files, since the rules go by path.
func (w *writer) pins(writable, guarded []*profile.FileRule, found []string) {
	rules := w.policy.Files.Rules
	roots, parents, above, holders := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	climb := func(set map[string]bool, dir string) {
		for ; dir != "/"; dir = profile.Parent(dir) {
			inReach := func(g *profile.FileRule) bool { return profile.Within(fold(dir), fold(g.Base)) }
			if !roots[dir] && !parents[dir] && !above[dir] && slices.ContainsFunc(writable, inReach) {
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
	loose := Unpinned(w.policy)
	for _, r := range guarded {
		if r.Effect == profile.Protect && slices.Contains(loose, r.Base) {
			climb(parents, profile.Parent(pinned(r)))
		} else {
			climb(parents, pinned(r))
		}
	}
	for _, path := range found {
		climb(above, profile.Parent(path))
	}
	for _, p := range w.policy.Files.Points {
		if p.Outer == profile.Writable && p.Access != profile.Writable && !slices.Contains(loose, p.Path) {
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
		isLink.unless(inside...))
	w.deny("a closed path's parents can be neither moved away nor moved into place", "file-write-unlink file-write-create",
		append(list(parents, wide), w.anyPath(w.policy.Places.Workspace, slices.Collect(maps.Keys(above)), "$"))...)
	w.deny("moving one of these would take what a glob matches out of its reach", "file-write-unlink", list(holders, narrow)...)
}

// MissingParents returns the writable directories that hold a closed path and
// do not exist. The command may not make them, so the launcher does.
func MissingParents(policy *profile.Policy) (dirs []string) {
	rules, loose := policy.Files.Rules, Unpinned(policy)
	for _, r := range rules.All() {
		if r.Effect == profile.Protect && slices.Contains(loose, r.Base) {
			continue
		}
		if dir := pinned(r); !r.Effect.Grants() && rules.Access(dir) == profile.Writable && isMissing(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Unpinned returns the absent protected names, such as ".github/hooks", whose
// parent has other uses. To pin it, the launcher would have to make it, and
// "git clone URL ." and "git clean" would fail. So a command can move a whole
// ".github" into place, and these must be swept when the run ends.
func Unpinned(policy *profile.Policy) (paths []string) {
	for _, p := range policy.Files.Points {
		if p.Kind == profile.Absent && slices.ContainsFunc(profile.ProtectedNames, func(n profile.ProtectedName) bool {
			half, _, two := strings.Cut(n.Path, "/")
			return two && half != ".claude" && n.Reach&profile.AtAnyDepth != 0 && strings.HasSuffix(p.Path, "/"+n.Path)
		}) {
			paths = append(paths, p.Path)
		}
	}
	return paths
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
