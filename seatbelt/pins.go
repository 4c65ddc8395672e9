package seatbelt

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/profile"
)

// pins keep paths leading to the same files, since the rules go by path.
func (w *writer) pins(writable, guarded []*rules.FileRule, found found) {
	set := w.policy.Files.Rules
	roots, parents, above, holders := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	inCrowd := map[string]bool{} // which a wildcard pins
	climb := func(set map[string]bool, dir string) {
		for ; dir != "/"; dir = fspath.Parent(dir) {
			inReach := func(g *rules.FileRule) bool { return fspath.Within(fold(dir), fold(g.Base)) }
			if !roots[dir] && !parents[dir] && !above[dir] && !inCrowd[dir] && slices.ContainsFunc(writable, inReach) {
				set[dir] = true
			}
		}
	}
	var inside []filter
	for _, r := range writable {
		inside = append(inside, w.bounded("regex", regex(w.spelled(r.Pattern), narrow, "/")))
		if len(r.Glob) == 0 && r.Base != "/" && set.Access(fspath.Parent(r.Base)) != rules.Writable {
			roots[r.Base] = true
		}
	}
	loose := Unpinned(w.policy)
	for _, r := range guarded {
		if r.Effect == rules.Protect && slices.Contains(loose, r.Base) {
			climb(parents, fspath.Parent(pinned(r)))
		} else {
			climb(parents, pinned(r))
		}
	}
	for _, c := range found.crowds {
		climb(above, c.dir)
	}
	for _, path := range found.crowded {
		climb(inCrowd, fspath.Parent(path))
	}
	for _, path := range found.single {
		climb(above, fspath.Parent(path))
	}
	for _, p := range w.policy.Files.Points {
		if p.Outer == rules.Writable && p.Access != rules.Writable && !slices.Contains(loose, p.Path) {
			climb(holders, fspath.Parent(p.Path))
		}
	}
	list := func(set map[string]bool, r reach) (filters []filter) {
		for _, dir := range slices.SortedFunc(maps.Keys(set), fspath.Compare) {
			dir = w.run.Spell(dir)
			filters = append(filters, w.bounded("literal", dir))
			if r == wide {
				filters = append(filters, w.bounded("regex", regex(rules.Pattern{Base: dir}, wide, "$")))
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
	set, loose := policy.Files.Rules, Unpinned(policy)
	for _, r := range set.All() {
		if r.Effect == rules.Protect && slices.Contains(loose, r.Base) {
			continue
		}
		if dir := pinned(r); !r.Effect.Grants() && set.Access(dir) == rules.Writable && isMissing(dir) {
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
		if p.Kind == fspath.Absent && slices.ContainsFunc(rules.ProtectedNames, func(n rules.ProtectedName) bool {
			half, _, two := strings.Cut(n.Path, "/")
			return two && half != ".claude" && n.Reach&rules.AtAnyDepth != 0 && strings.HasSuffix(p.Path, "/"+n.Path)
		}) {
			paths = append(paths, p.Path)
		}
	}
	return paths
}

// pinned returns the deepest directory that must stay in place for r to hold.
func pinned(r *rules.FileRule) string {
	if len(r.Glob) > 0 {
		return r.Base
	}
	return fspath.Parent(r.Base)
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
