package overlay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
)

// A veil keeps the host's file at one path out of an overlay. It is a node between the host's directory and the workspace's.
type veil struct {
	// clients counts those that need it.
	clients int
	node    node
}

// A node is a whiteout, an empty file that nobody may open, or a link.
type node struct {
	kind   uint32
	target string
}

var whiteout = node{kind: unix.S_IFCHR}

// hide veils path, and adds to undo what lifts the veil.
func (m *mount) hide(path string, undo *[]func()) error {
	if m.veils[path] == nil {
		dir, err := m.walk(m.veil, path, makeDirLike)
		if errors.Is(err, unix.ENOTDIR) { // a parent is veiled, but may not stay so
			err = errors.New("another hidden path that does not exist holds it")
		}
		first := m.nodeFor(path)
		if err == nil {
			defer unix.Close(dir)
			// If the host lacks this directory, the kernel lists its whiteouts unless it has this mark.
			_ = unix.Setxattr(fdPath(dir), "user.overlay.origin", nil, 0)
			_ = os.Remove(fdPath(dir) + "/" + filepath.Base(path)) // a directory that led to an earlier veil
			err = first.make(dir, filepath.Base(path))
		}
		if err != nil {
			return fmt.Errorf("hiding %s: %w", path, err)
		}
		m.veils[path] = &veil{node: first}
	}
	m.veils[path].clients++
	*undo = append(*undo, func() { m.unhide(path) })
	if err := m.evict(path); err != nil {
		return fmt.Errorf("hiding the deleted %s: %w", path, err)
	}
	return nil
}

// evict takes a file that the host has deleted out of the overlay, which remembers it for as long as any
// sandbox has a mount on it. Those sandboxes lose their mounts, so the veil stays for good.
func (m *mount) evict(path string) error {
	var st unix.Stat_t
	if m.kind != layer.Cache || fspath.Exists(path) || unix.Fstatat(m.root, m.inVeil(path), &st, unix.AT_SYMLINK_NOFOLLOW) != nil ||
		st.Mode&unix.S_IFMT != unix.S_IFREG || fspath.Exists(filepath.Join(m.files, m.inVeil(path))) {
		return nil
	}
	dir, err := nofollow.OpenPath(m.root, filepath.Dir(m.inVeil(path)), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil // a command's link leads elsewhere
	}
	defer unix.Close(dir)
	if err := unix.Unlinkat(dir, filepath.Base(path), 0); err != nil {
		return err
	}
	m.veils[path].clients++
	return m.withPair(func(top links.Pair) error { // the kernel's own whiteout would also hide the host's next file
		return top.In(filepath.Dir(m.inVeil(path)), func(p links.Pair) error { return removeWhiteout(p.Own, filepath.Base(path)) })
	})
}

func (m *mount) unhide(path string) {
	if m.veils[path].clients--; m.veils[path].clients == 0 {
		delete(m.veils, path)
		_ = unix.Unlinkat(m.veil, m.inVeil(path), 0) // it stays hidden otherwise
	}
}

func (m *mount) inVeil(path string) string { return "." + path[len(m.path):] }

// nodeFor returns what should stand in for the host's entry. Once the user has made a tool's file, as by signing in,
// later commands need a node to mount their copy on, or else the link that leads to it.
func (m *mount) nodeFor(path string) node {
	var st unix.Stat_t
	if m.kind != layer.Cache || unix.Lstat(path, &st) != nil {
		return whiteout
	} else if st.Mode&unix.S_IFMT == unix.S_IFREG {
		return node{kind: unix.S_IFREG}
	} else if target, err := os.Readlink(path); err == nil {
		return node{unix.S_IFLNK, target}
	}
	return whiteout
}

func (n node) make(dir int, name string) error {
	if n.kind == unix.S_IFLNK {
		return unix.Symlinkat(n.target, dir, name)
	}
	return unix.Mknodat(dir, name, n.kind, 0)
}

// followVeils replaces each node that is out of date in one step, so that the host's file never shows.
func (m *mount) followVeils() {
	for path, v := range m.veils {
		if now := m.nodeFor(path); now != v.node {
			next := fspath.Child(filepath.Dir(m.inVeil(path)), ".sbx-next")
			if now.make(m.veil, next) == nil && unix.Renameat(m.veil, next, m.veil, m.inVeil(path)) == nil {
				v.node = now
			}
		}
	}
}
