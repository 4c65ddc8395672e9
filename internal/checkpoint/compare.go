package checkpoint

import (
	"cmp"
	"errors"
	"iter"
	"path"
	"slices"

	"sbx/internal/fspath"
)

// A Change is a path at which the workspace differs from a checkpoint.
type Change struct {
	// Path is from the workspace, which itself is ".".
	Path string
	// Old is the checkpoint's entry and New the workspace's. Either may be nil.
	Old, New *Entry
	// Problem says why it cannot be restored.
	Problem error

	children []*Change
	// passage is a directory that stays as it is, on the way to changes.
	passage bool
	// pinned holds something that is never touched, and so cannot be removed.
	pinned bool
}

// all yields the changes at and beneath c, parents first.
func (c *Change) all(yield func(*Change) bool) { c.walk(yield) }

// walk reports whether yield wanted them all.
func (c *Change) walk(yield func(*Change) bool) bool {
	if c == nil {
		return true
	}
	if isChange := !c.passage || c.Problem != nil; isChange && !yield(c) {
		return false
	}
	for _, child := range c.children {
		if !child.walk(yield) {
			return false
		}
	}
	return true
}

// Why a path cannot be restored.
var (
	errLeftOut    = errors.New("a folder that is left out is in its place")
	errHoldsOther = errors.New("the directory in its place holds something that is left out or unreadable")
	errUnreadable = errors.New("you cannot read what is in its place")
)

type comparer struct {
	from *Checkpoint
	// old is one of its roots.
	old   *recordedTree
	paths []string

	// scan is nil unless that root is the workspace, and locks is then from [pathsToLocks].
	scan  *scan
	locks map[string]bool
	// The rest is for the Diff.
	drafts           drafts
	others, detached []string
}

// compareRoot returns nil if there is nothing to do.
func (c *comparer) compareRoot(now *Entry) *Change { return c.compare(".", c.old.root, now, nil) }

// wants reports whether rel is chosen, or else lies on the way to what is.
func (c *comparer) wants(rel string) (chosen, onTheWay bool) {
	for _, p := range c.paths {
		chosen = chosen || p == "." || fspath.Within(rel, p)
		onTheWay = onTheWay || rel == "." || fspath.Within(p, rel)
	}
	return chosen || len(c.paths) == 0, onTheWay
}

// compare returns nil if there is nothing to do at or beneath rel. repo is nil outside git directories.
func (c *comparer) compare(rel string, old, now *Entry, repo *repoTarget) *Change {
	chosen, onTheWay := c.wants(rel)
	old = repo.of(rel, old, now)
	if old.Is(Special) && !now.Is(Special) || old.Is(LeftOut) && !now.Is(Dir) {
		old = nil // it cannot come back, and what has its name was made since
	}
	if c.from.format == 1 && old != nil && now != nil && old.Kind == now.Kind {
		old = c.fromFormat1(*old, now)
	}
	change := &Change{Path: rel, Old: old, New: now}
	switch {
	case !chosen && !onTheWay, old == nil && now == nil, old.isUnknown(), old.Is(LeftOut):
		return nil
	case old.Is(Dir) && len(c.from.partialRepos) > 0 && slices.Contains(c.from.partialRepos, path.Join(c.old.root.Name, rel)):
		return nil
	case now.Is(LeftOut) || now.isUnknown():
		if old == nil {
			return nil
		}
		change.Problem = errLeftOut
		if now.Is(Unreadable) {
			change.Problem = errUnreadable
		}
		return change
	case old != nil && now != nil && old.equals(now) && !c.locks[rel]:
		return nil
	}

	olds, err := c.old.children(old)
	if err == nil {
		err = repo.problem(rel, now)
	}
	if err == nil && (old.Is(Dir) || now.Is(Dir)) {
		var inner *repoTarget
		inner, err = c.repoTargetAt(rel, old, now, olds)
		repo = cmp.Or(inner, repo)
	}
	if err != nil {
		change.Problem, change.pinned = err, true
		return change
	}
	for o, n := range pairs(olds, orAbsent(now).children) {
		child := c.compare(path.Join(rel, cmp.Or(n, o).Name), o, n, repo)
		if child != nil {
			change.children = append(change.children, child)
		}
		change.pinned = change.pinned || n != nil && (child == nil || child.pinned)
	}
	switch {
	case !now.Is(Dir):
	case old.Is(Dir):
		change.passage = old.Mode == now.Mode && old.Attrs == now.Attrs || !chosen
	case !chosen || old == nil && change.pinned:
		change.passage, change.pinned = true, true
	case change.pinned:
		change.Problem, change.children = errHoldsOther, nil
		return change
	}
	if (change.passage || !chosen) && len(change.children) == 0 {
		return nil
	}
	return change
}

// fromFormat1 keeps the formats' differences from showing as changes. Format 1
// says nothing of extended attributes, and hashed holes as data.
func (c *comparer) fromFormat1(old Entry, now *Entry) *Entry {
	old.Attrs = now.Attrs
	if old.Kind == File && old.Hash != now.Hash && old.Size == now.Size && old.Size >= blockSize {
		if h, _, err := c.old.store.pourObject(discard, old.Hash); err == nil && h == now.Hash {
			old.Hash = h
		}
	}
	return &old
}

// pairs yields the entries of two listings side by side, with nil where one lacks a name.
func pairs(a, b []Entry) iter.Seq2[*Entry, *Entry] {
	return func(yield func(*Entry, *Entry) bool) {
		for len(a)+len(b) > 0 {
			var x, y *Entry
			if len(b) == 0 || len(a) > 0 && a[0].Name <= b[0].Name {
				x, a = &a[0], a[1:]
			}
			if len(b) > 0 && (x == nil || x.Name == b[0].Name) {
				y, b = &b[0], b[1:]
			}
			if !yield(x, y) {
				return
			}
		}
	}
}
