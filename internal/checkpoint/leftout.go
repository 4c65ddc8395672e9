package checkpoint

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sbx/internal/git"
)

// A region is what the directories above say about how one is listed.
type region struct {
	depth int
	// tracked returns the sorted paths in the index of the checkout, whose path is checkout. It is nil outside any.
	tracked  func() []string
	checkout string
	// inGit is set in a git directory, where a branch with any name is a folder.
	inGit bool
	// leftOut is set in a rebuildable folder that is entered for the sake of some files.
	leftOut bool
	// only, if set, chooses among the names of this one directory.
	only func(name string) bool
}

// inCheckout returns the region of a checkout. Its index is read only if it has a folder to leave out.
func (sc *scan) inCheckout(r region, checkout string) region {
	r.checkout, r.inGit = checkout, false
	r.tracked = sync.OnceValue(func() []string {
		gitDir := git.Target(filepath.Join(checkout, ".git"))
		if gitDir == "" {
			return nil
		}
		paths, _ := git.Tracked(gitDir) // git cannot tell what a broken index tracks either
		return paths
	})
	return r
}

// regionOf returns the region for what a directory holds.
func (sc *scan) regionOf(r region, path string, children []Entry) region {
	r.depth, r.only = r.depth+1, nil
	if isGitDir(path, children) {
		r.inGit = true
	} else if find(children, ".git") != nil {
		r = sc.inCheckout(r, path)
	}
	return r
}

// sift leaves an entry out if it is rebuildable, and returns the region for one that stays.
//
// What git tracks is not rebuildable, wherever it lies. Nor is what the checkpoint
// that is being compared holds, or `git rm --cached` would keep it from coming back.
func (sc *scan) sift(r region, path string, e *Entry, siblings []Entry) region {
	if slices.Contains(sc.own, path) {
		e.become(LeftOut)
		return r
	}
	rel, inside := strings.CutPrefix(path, sc.policy.Places.Workspace+"/")
	if !r.leftOut && (!inside || r.inGit || !sc.policy.Checkpoints.LeavesOut(rel, func(name string) bool { return find(siblings, name) != nil })) {
		return r
	}
	named, beneath := r.tracks(path)
	if sc.compared != nil {
		old, _ := sc.compared.lookup(rel) // the comparison reports the error
		named = named || old.Is(File) || old.Is(Link) || old.Is(FIFO)
		beneath = beneath || old.Is(Dir)
	}
	r.leftOut = !named // a directory that the index names is a submodule
	switch {
	case named || beneath:
	case e.Kind == Dir:
		e.become(LeftOut)
	default:
		e.become(Untracked)
	}
	return r
}

// tracks reports whether the index lists path, and whether it lists anything beneath it.
func (r region) tracks(path string) (named, beneath bool) {
	if r.tracked == nil {
		return false, false
	}
	paths, rel := r.tracked(), strings.TrimPrefix(path[len(r.checkout):], "/")
	_, named = slices.BinarySearch(paths, rel)
	i, _ := slices.BinarySearch(paths, rel+"/")
	return named, i < len(paths) && strings.HasPrefix(paths[i], rel+"/")
}
