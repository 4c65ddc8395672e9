package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// A Diff is how the workspace differs from a checkpoint.
type Diff struct {
	From Checkpoint
	// GitDir is set if the repository's git directory lies outside the
	// workspace, and has lost objects or moved refs since.
	GitDir string
	// OtherCheckouts are the linked worktrees whose part of a git directory is not among the changes.
	OtherCheckouts []string
	// Detached are the branches that those have taken since. HEAD is to be detached instead.
	Detached []string

	scan   *scan
	root   *Change
	drafts drafts
}

// drafts are the contents that a rewind composes. They are not in the store.
type drafts map[Hash][]byte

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
		for dir := abs; dir != "/" && !fspath.Within(abs, places.Workspace); dir = filepath.Dir(dir) {
			if fspath.RealPath(dir) == places.Workspace {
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
	sc := s.newScan(known)
	sc.compared, sc.onlyShown = s.treeOf(&from.roots[0]), b == nil
	err := sc.list()
	if err == nil && b != nil {
		err = sc.capture(b)
	} else if err == nil {
		err = errors.Join(sc.read(nil), sc.seal(nil))
	}
	if err != nil {
		return nil, err
	}
	c := &comparer{from: &from, old: sc.compared, paths: paths, scan: sc, locks: pathsToLocks(&sc.roots[0]), drafts: drafts{}}
	d := &Diff{From: from, scan: sc, root: c.compareRoot(&sc.roots[0])}
	d.OtherCheckouts, d.Detached, d.drafts = c.others, c.detached, c.drafts
	if len(from.roots) > 1 && len(paths) == 0 && sc.lostHistory(&from) {
		d.GitDir = from.roots[1].Name
	}
	return d, nil
}

// checkPaths catches a misspelt path, which would otherwise look unchanged.
func (d *Diff) checkPaths(paths []string) error {
	for _, rel := range paths {
		isRecorded := func(e *Entry) bool { return e != nil && e.Kind != LeftOut && e.Kind != Untracked }
		old, err := d.scan.compared.lookup(rel) // the comparison reports the error
		if err == nil && !isRecorded(old) && !isRecorded(d.scan.roots[0].at(rel)) {
			return fmt.Errorf("%q is left out, or is neither in checkpoint %d nor in the workspace", rel, d.From.ID)
		}
	}
	return nil
}

// Contents returns both sides of a change to a file that is small enough to hold in memory.
func (d *Diff) Contents(c *Change) (old, now []byte, err error) {
	if old = d.drafts[orAbsent(c.Old).Hash]; old == nil && c.Old.Is(File) {
		if old, err = d.scan.object(c.Old.Hash); err != nil {
			return nil, nil, err
		}
	}
	if !c.New.Is(File) {
		return old, nil, nil
	}
	done, err := d.scan.takeTurn()
	if err != nil {
		return nil, nil, err
	}
	defer done()
	now, err = d.scan.readPresent(c.Path, c.New.Size)
	return old, now, err
}

// readPresent reads up to limit bytes of a file in the workspace. The caller has its turn.
func (s *Store) readPresent(rel string, limit int64) (data []byte, err error) {
	workspace := s.policy.Places.Workspace
	err = inParent(workspace, workspace+"/"+rel, func(dir *nofollow.Dir) error {
		f, err := dir.OpenFile(filepath.Base(rel), new(unix.Stat_t))
		if err != nil {
			return err
		}
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, limit))
		return err
	})
	return data, err
}
