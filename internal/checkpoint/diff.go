package checkpoint

import (
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
	"sbx/profile"
)

// A Diff is how the workspace differs from a checkpoint.
type Diff struct {
	From Checkpoint
	// GitDir is set if the repository's git directory lies outside the
	// workspace, and has lost objects or moved refs since.
	GitDir string

	scan *scan
	root *Change
}

// Changes yields the changes in the order of their paths.
func (d *Diff) Changes() iter.Seq[*Change] { return d.root.all }

// Diff compares the workspace with a checkpoint, at and beneath paths if there are any.
func (s *Store) Diff(id ID, paths []string) (*Diff, error) {
	done, err := s.takeTurn()
	if err != nil {
		return nil, err
	}
	defer done()
	from, err := s.Get(id)
	if err != nil {
		return nil, err
	}
	if paths, err = s.relative(paths); err != nil {
		return nil, err
	}
	d, err := s.diff(from, paths, s.loadCache(), nil)
	if err != nil {
		return nil, err
	}
	d.scan.warnOfGaps()
	return d, d.checkPaths(paths)
}

// relative makes paths start at the workspace. It follows no link inside it.
func (s *Store) relative(paths []string) (rels []string, err error) {
	places := s.policy.Places
	for _, given := range paths {
		abs := filepath.Clean(given)
		if !filepath.IsAbs(abs) {
			abs = filepath.Join(places.Dir, abs)
		}
		for dir := abs; dir != "/" && !profile.Within(abs, places.Workspace); dir = filepath.Dir(dir) {
			if profile.RealPath(dir) == places.Workspace {
				abs = places.Workspace + abs[len(dir):]
			}
		}
		rel, err := filepath.Rel(places.Workspace, abs)
		if err != nil || given == "" || !filepath.IsLocal(rel) {
			return nil, fmt.Errorf("%q is not in the workspace %s", given, places.Workspace)
		}
		rels = append(rels, rel)
	}
	return rels, nil
}

// diff scans the workspace into b, and compares it. The caller has its turn.
func (s *Store) diff(from Checkpoint, paths []string, known cache, b *batch) (*Diff, error) {
	sc, err := s.newScan(known)
	if err == nil {
		err = sc.read(b)
	}
	if err != nil {
		return nil, err
	}
	d := &Diff{From: from, scan: sc, root: (&comparer{s, paths}).compare(".", &from.roots[0], &sc.roots[0])}
	if len(from.roots) > 1 && len(paths) == 0 && sc.lostHistory(&from.roots[1]) {
		d.GitDir = from.roots[1].Name
	}
	return d, nil
}

// checkPaths catches a misspelt path, which would otherwise look unchanged.
func (d *Diff) checkPaths(paths []string) error {
	for _, rel := range paths {
		now := d.scan.lookup(d.scan.roots[0].Name + "/" + rel)
		if rel != "." && (now == nil || now.Kind == LeftOut) && d.scan.lacks(d.From.roots[0], rel) {
			return fmt.Errorf("%q is left out, or is neither in checkpoint %d nor in the workspace", rel, d.From.ID)
		}
	}
	return nil
}

func (s *Store) lacks(e Entry, rel string) bool {
	for name := range strings.SplitSeq(rel, "/") {
		if e.Kind != Dir {
			return true
		}
		entries, err := s.listing(e.Hash)
		child := find(entries, name)
		if child == nil {
			return err == nil // the comparison reports the error
		}
		e = *child
	}
	return e.Kind == LeftOut
}

// Contents returns both sides of a change to a file that is small enough to hold in memory.
func (d *Diff) Contents(c *Change) (old, now []byte, err error) {
	if c.Old.Is(File) {
		if old, err = d.scan.object(c.Old.Hash); err != nil {
			return nil, nil, err
		}
	}
	if c.New.Is(File) {
		now, err = d.scan.readPresent(c)
	}
	return old, now, err
}

func (s *Store) readPresent(c *Change) ([]byte, error) {
	done, err := s.takeTurn()
	if err != nil {
		return nil, err
	}
	defer done()
	dir := &nofollow.Dir{FD: unix.AT_FDCWD}
	names := strings.Split(c.Path, "/")
	for _, name := range append([]string{s.policy.Places.Workspace}, names[:len(names)-1]...) {
		if dir, err = dir.Open(name, nofollow.Read); err != nil {
			return nil, err
		}
		defer dir.Close()
	}
	f, err := dir.OpenFile(c.New.Name, new(unix.Stat_t))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, c.New.Size))
}
