package bwrap

import (
	"reflect"
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/layer"
	"sbx/internal/linux/mount"
	"sbx/internal/rules"
	"sbx/profile"
)

// revealed returns the outermost paths that old hides and policy does not. ok is set if
// the rules about reading differ in nothing else, and init can show them all to what is running.
func (s *sandbox) revealed(old, policy *profile.Policy) (paths []string, ok bool) {
	if !s.Mode.Gated() || !s.Mode.Capable {
		return nil, false
	}
	hiding := mount.NewHiding(policy)
	was, now := spelledOut(mount.NewHiding(old)), spelledOut(hiding)
	gone, added := lacking(was, now), lacking(now, was)
	if len(gone)+len(added) == 0 || slices.ContainsFunc(gone, func(r *rules.FileRule) bool { return !r.Effect.Hides() }) ||
		slices.ContainsFunc(added, func(r *rules.FileRule) bool { return r.Effect.Hides() }) {
		return nil, false
	}
	for _, r := range slices.Concat(gone, added) {
		if len(r.Glob) > 0 { // only init knows all that it has hidden for one
			return nil, false
		}
		paths = append(paths, r.Base)
	}
	for _, p := range slices.Concat(old.Files.Points, policy.Files.Points) {
		paths = append(paths, p.Path)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return old.Files.Rules.Access(path) != rules.Hidden || policy.Files.Rules.Access(path) == rules.Hidden
	})
	slices.SortFunc(paths, fspath.Compare)
	var outermost []string
	for _, path := range paths {
		if len(outermost) > 0 && fspath.Within(path, outermost[len(outermost)-1]) {
			continue
		} else if !s.canReveal(path, old, policy, hiding) {
			return nil, false
		}
		outermost = append(outermost, path)
	}
	return outermost, true
}

func spelledOut(h mount.Hiding) []*rules.FileRule {
	return slices.DeleteFunc(slices.Clone(h.Rules), func(r *rules.FileRule) bool { return r.Derived })
}

// lacking returns those of list that other does not have.
func lacking(list, other []*rules.FileRule) []*rules.FileRule {
	return slices.DeleteFunc(slices.Clone(list), func(r *rules.FileRule) bool {
		return slices.ContainsFunc(other, func(o *rules.FileRule) bool { return r.Base == o.Base && reflect.DeepEqual(r, o) })
	})
}

// canReveal reports whether path can be shown in one piece. Then there is no moment at which something in it is open that must not be.
func (s *sandbox) canReveal(path string, old, policy *profile.Policy, hiding mount.Hiding) bool {
	set := policy.Files.Rules
	access, outer := set.Access(path), rules.Hidden
	for dir := path; outer == rules.Hidden && dir != "/"; {
		dir = fspath.Parent(dir)
		outer = set.Access(dir)
	}
	_, holdsHidden := hiding.Dirs[path]
	mayComeToHide := func(r *rules.FileRule) bool {
		return r.Effect.Hides() && len(r.Glob) > 0 && r.Reaches(path) && (fspath.Resolver{}).Kind(path) != fspath.File
	}
	differsBeneath := func(points []fsplan.Point, from rules.Access) bool {
		return slices.ContainsFunc(points, func(p fsplan.Point) bool { return fspath.Within(p.Path, path) && (p.Access != from || p.Masked) })
	}
	// In an overlay only a mask can be taken off. What it does not hold is mounted from the host, beneath any mask.
	hasLayerInTheWay := func(l layer.Layer) bool {
		isMask := l.Overlaid() && !l.Linked && slices.Contains(l.Masked, path)
		return l.Covers(path) && !isMask || l.Aliases(path) || l.Overlaid() && slices.Contains(l.Real, path) || fspath.Within(l.Path, path)
	}
	return (access == rules.ReadOnly || access == outer) && !holdsHidden && !slices.ContainsFunc(set.All(), mayComeToHide) &&
		!differsBeneath(policy.Files.Points, access) && !differsBeneath(old.Files.Points, rules.Hidden) &&
		!slices.ContainsFunc(s.Given.Layers, hasLayerInTheWay) &&
		s.Built.Plan.Root.Access != rules.Hidden && !fspath.Within(path, "/dev") && !fspath.Within(path, "/proc")
}
