package overlay

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/linux/links"
)

// A temporary directory that can have no overlay is linked: see package links. Each sandbox mounts it by
// itself, and the holder keeps the links in step. Its alias's directory exists for as long as the
// workspace's files are in that form, and has the time of [links.Follower.Since].

// link makes m a linked layer.
func (m *mount) link() error {
	m.follower = &links.Follower{}
	return m.withPair(func(p links.Pair) (err error) {
		if info, err := os.Stat(m.alias); err == nil {
			m.follower.Since = info.ModTime()
		} else {
			p.RemoveAll(func(_ links.Pair, e fs.DirEntry) bool { return isWhiteout(e) })
			if err := errors.Join(os.Mkdir(m.alias, 0o700), os.Chtimes(m.alias, time.Time{}, time.Unix(0, 0))); err != nil {
				return err
			}
		}
		entries, _ := links.List(p.Own, 0) // an earlier holder may have been killed
		for _, e := range entries {
			if e.Type() != fs.ModeSymlink {
				removePlaceholder(p, e.Name())
			}
		}
		m.root, err = unix.FcntlInt(uintptr(p.Own), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
}

// unlink takes the links out of a layer that was linked, and is to be overlaid.
func (m *mount) unlink() {
	if _, err := os.Lstat(m.alias); err == nil {
		_ = m.withPair(func(p links.Pair) error { // the mount has just been made of these
			p.RemoveAll(func(p links.Pair, e fs.DirEntry) bool { return e.Type() == fs.ModeSymlink && p.Borrows(e.Name()) })
			return os.Remove(m.alias)
		})
	}
}

func (m *mount) followLinks() {
	_ = m.withPair(func(p links.Pair) error { // if either has been replaced, the next sandbox gets a new layer
		if !m.follower.Follow(p) {
			return nil
		}
		return os.Chtimes(m.alias, time.Time{}, m.follower.Since)
	})
}

// putPlaceholder is [mount.clearWay] for an entry of a linked layer.
func (m *mount) putPlaceholder(path string) error {
	var host, own unix.Stat_t
	if unix.Lstat(path, &host) != nil {
		return nil // so nothing will be mounted
	}
	p, name := links.Pair{Own: m.root, Alias: m.alias}, filepath.Base(path)
	kind := uint32(unix.S_IFREG)
	if host.Mode&unix.S_IFMT == unix.S_IFDIR {
		kind = unix.S_IFDIR
	}
	var err error
	switch {
	case unix.Fstatat(p.Own, name, &own, unix.AT_SYMLINK_NOFOLLOW) != nil:
	case own.Mode&unix.S_IFMT == kind:
		return nil
	case p.Borrows(name):
		err = unix.Unlinkat(p.Own, name, 0)
	default:
		err = unix.Renameat(p.Own, name, p.Own, name+".sbx-"+rand.Text()[:4])
	}
	if err != nil {
		return err
	} else if kind == unix.S_IFDIR {
		return unix.Mkdirat(p.Own, name, links.PlaceholderMode)
	}
	return unix.Mknodat(p.Own, name, kind|links.PlaceholderMode, 0)
}

// removePlaceholder puts the link back, if a placeholder is at name. The next look drops it if the host has nothing there.
func removePlaceholder(p links.Pair, name string) {
	var st unix.Stat_t
	if unix.Fstatat(p.Own, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Mode&0o1777 != links.PlaceholderMode {
		return
	}
	if unix.Unlinkat(p.Own, name, unix.AT_REMOVEDIR) == nil || st.Size == 0 && unix.Unlinkat(p.Own, name, 0) == nil {
		_ = p.Borrow(name) // a command has just taken the name
	}
}
