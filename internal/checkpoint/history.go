package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/profile"
)

// lostHistory reports whether a git directory outside the workspace now lacks
// an object or a ref that it had, or has moved a ref.
func (sc *scan) lostHistory(from *Checkpoint) bool {
	old := &from.roots[1]
	if len(sc.roots) < 2 || sc.roots[1].Name != old.Name {
		return true
	}
	for c := range (&comparer{from: from, old: sc.treeOf(old)}).compareRoot(&sc.roots[1]).all {
		top, _, _ := strings.Cut(c.Path, "/")
		matters := top == "objects" || top == "refs" || top == "reftable" || top == "packed-refs" || filepath.Base(c.Path) == "HEAD"
		if matters && c.Old != nil {
			return true
		}
	}
	return false
}

// ExtractGit copies the git directory that was recorded from outside the
// workspace to a new directory, and returns the checkpoint that it came from.
func (s *Store) ExtractGit(id ID, to string) (Checkpoint, error) {
	c, err := s.Get(id)
	if err != nil {
		return c, err
	}
	if len(c.roots) < 2 {
		return c, &profile.Error{
			Err:  fmt.Errorf("checkpoint %d holds no git directory from outside the workspace", c.ID),
			Hint: "`sbx rewind -- .git` restores one that is inside",
		}
	}
	if slices.ContainsFunc(c.partialRepos, func(repo string) bool { return fspath.Within(repo, c.roots[1].Name) }) {
		return c, fmt.Errorf("checkpoint %d does not cover all of %s", c.ID, c.roots[1].Name)
	}
	if !filepath.IsAbs(to) {
		to = filepath.Join(s.policy.Places.Dir, to)
	}
	to = filepath.Clean(to)
	parent := filepath.Dir(to)
	if fspath.RealPath(parent) != parent && s.policy.Plantable(parent) {
		return c, fmt.Errorf("%s is reached by a link that a sandboxed command could have made", parent)
	}
	to = filepath.Join(fspath.RealPath(parent), filepath.Base(to))
	if err := os.Mkdir(to, 0o700); err != nil {
		return c, err
	}
	root := (&comparer{from: &c, old: s.treeOf(&c.roots[1])}).compareRoot(&Entry{Kind: Dir, Mode: 0o700})
	r := restorer{Store: s, temp: tempPrefix + rand.Text()}
	if err := r.run(to, root); err != nil {
		return c, explain("cannot write "+to, err)
	}
	for c := range root.all {
		if c.Problem != nil {
			s.warn("", "not extracted: %s: %v", c.Path, c.Problem)
			err = errors.New("the copy is incomplete")
		}
	}
	return c, err
}
