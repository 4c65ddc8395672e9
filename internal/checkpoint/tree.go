package checkpoint

import (
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// A recordedTree looks up paths in a checkpoint. It is safe for concurrent use.
type recordedTree struct {
	store *Store
	root  *Entry

	mu       sync.Mutex
	listings map[Hash][]Entry
}

func (s *Store) treeOf(root *Entry) *recordedTree {
	return &recordedTree{store: s, root: root, listings: map[Hash][]Entry{}}
}

// children returns what a directory holds, or nothing if dir is no directory.
func (t *recordedTree) children(dir *Entry) (entries []Entry, err error) {
	if !dir.Is(Dir) {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	entries, known := t.listings[dir.Hash]
	if !known {
		if entries, err = t.store.listing(dir.Hash); err == nil {
			t.listings[dir.Hash] = entries
		}
	}
	return entries, err
}

// lookup returns the entry at a path from the root, or nil.
func (t *recordedTree) lookup(rel string) (*Entry, error) {
	e := t.root
	if rel == "." {
		return e, nil
	}
	for name := range strings.SplitSeq(rel, "/") {
		entries, err := t.children(e)
		if e = find(entries, name); e == nil {
			return nil, err
		}
	}
	return e, nil
}

// at returns the entry at a path from a directory of the workspace, or nil.
func (e *Entry) at(rel string) *Entry {
	for name := range strings.SplitSeq(rel, "/") {
		if e != nil && name != "." {
			e = find(e.children, name)
		}
	}
	if e.Is(absent) {
		return nil
	}
	return e
}

// walk visits e, an entry of the workspace, and what lies beneath each directory for which visit returns true.
func (e *Entry) walk(path string, visit func(path string, e *Entry) bool) {
	if e != nil && visit(path, e) {
		for i := range e.children {
			e.children[i].walk(path+"/"+e.children[i].Name, visit)
		}
	}
}

// rootOf returns the root that an absolute path is in, or nil.
func rootOf(roots []Entry, path string) *Entry {
	for i := range roots {
		if fspath.Within(path, roots[i].Name) {
			return &roots[i]
		}
	}
	return nil
}

// lookup returns the entry of a scan at an absolute path, or nil.
func lookup(roots []Entry, path string) *Entry {
	root := rootOf(roots, path)
	if root == nil {
		return nil
	}
	return root.at("." + path[len(root.Name):])
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return fspath.Within(path, dir) })
}

// shorten makes a path start at the workspace, if it is in it.
func (s *Store) shorten(path string) string {
	return strings.TrimPrefix(path, s.policy.Places.Workspace+"/")
}

// inParent opens the directory that holds path, and follows no link from root on.
func inParent(root, path string, do func(parent *nofollow.Dir) error) (err error) {
	names := strings.Split(path[len(root):], "/")
	names[0] = root
	dir := &nofollow.Dir{FD: unix.AT_FDCWD}
	for _, name := range names[:len(names)-1] {
		if dir, err = dir.Open(name, nofollow.Read); err != nil {
			return err
		}
		defer dir.Close()
	}
	return do(dir)
}
