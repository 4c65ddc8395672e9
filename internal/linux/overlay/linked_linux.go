package overlay

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
)

// A temporary directory that can have no overlay is linked: see package links. The holder keeps it in step. If the holder
// may mount, that is the case of a mount inside the directory, and its large entries get an overlay each. They stand on a
// shared mount, so that each sandbox's copy of that follows. Otherwise each sandbox mounts the workspace's directory by itself.

// link makes m a linked layer.
func (h *holder) link(m *mount) error {
	return m.withPair(func(p links.Pair) (err error) {
		if err := os.Mkdir(m.alias, 0o700); err == nil { // it may have been overlaid until now
			p.RemoveWhiteouts()
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if m.follower, err = newFollower(m.alias); err != nil {
			return err
		}
		// An earlier holder may have been killed.
		m.follower.Withdraw(p)
		entries, _ := links.List(p.Own, 0)
		for _, e := range entries {
			removePlaceholder(p.Own, e.Name())
		}
		if m.root, err = unix.FcntlInt(uintptr(p.Own), unix.F_DUPFD_CLOEXEC, 0); err != nil || h.shelf < 0 {
			return err
		}
		m.parts = &parts{holder: h, whole: m, byPath: map[string]*part{}}
		m.follower.Mounter = m.parts
		return m.parts.share(p.Own)
	})
}

// newFollower keeps its files in the directory that sandboxes mount the alias on. It waits for an earlier holder that is ending.
func newFollower(alias string) (*links.Follower, error) {
	drafts, err := nofollow.OpenPath(unix.AT_FDCWD, alias, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); errors.Is(unix.Flock(drafts, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); time.Sleep(time.Millisecond) {
		if time.Since(began) > startPatience {
			unix.Close(drafts)
			return nil, errors.New("an earlier process of sbx's still has the layer")
		}
	}
	return &links.Follower{Drafts: drafts}, nil
}

// unlink takes the copies and the links out of a layer that was linked, and has now been overlaid.
func (m *mount) unlink() {
	if follower, err := newFollower(m.alias); err == nil {
		_ = m.withPair(func(p links.Pair) error { // the mount has just been made of these
			follower.Withdraw(p)
			return os.RemoveAll(m.alias)
		})
		unix.Close(follower.Drafts)
	}
}

// followLinks does nothing while no sandbox has the layer, since only a sandbox says which entries must be left out.
func (m *mount) followLinks() {
	if m.users == 0 {
		return
	}
	began := time.Now()
	_ = m.withPair(func(p links.Pair) error { // if either has been replaced, the next sandbox gets a new layer
		m.follower.Follow(p, func(name string) bool { return m.needed[fspath.Child(m.path, name)] > 0 })
		return nil
	})
	refreshAll(m.parts.overlays()...)
	m.nextSurvey = time.Now().Add(min(20*time.Since(began), cacheTicks*tick))
}

// withdraw leaves no copy of the host's files on disk once the holder has ended.
func (m *mount) withdraw() {
	if m.follower != nil {
		_ = m.withPair(func(p links.Pair) error { m.follower.Withdraw(p); return nil }) // or the next holder does it
		unix.Close(m.follower.Drafts)
	}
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

// removePlaceholder does nothing unless one is at name. The next look shows the host's entry again.
func removePlaceholder(dir int, name string) {
	var st unix.Stat_t
	if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Mode&0o1777 != links.PlaceholderMode {
		return
	}
	if unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) != nil && st.Size == 0 {
		_ = unix.Unlinkat(dir, name, 0) // a directory that a command has filled stays
	}
}
