package overlay

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/linux/links"
	"sbx/internal/nofollow"
)

// maxParts bounds the mounts in one linked layer, as each costs every command a refresh.
const maxParts = 200

// parts are the mounts in a linked layer. They implement [links.Mounter].
type parts struct {
	holder *holder
	whole  *mount
	// top is the shared mount of the workspace's directory.
	top    int
	byPath map[string]*part
}

// A part is an overlay on a directory, or else a read-only mount of a file.
type part struct {
	root    int
	overlay *mount
}

func (p *parts) share(own int) (err error) {
	if p.top, err = unix.OpenTree(own, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	name := rand.Text()
	return errors.Join(
		unix.Mkdirat(p.holder.shelf, name, 0o700), unix.MoveMount(p.top, "", p.holder.shelf, name, unix.MOVE_MOUNT_F_EMPTY_PATH),
		setPropagation(p.top, unix.MS_PRIVATE), setPropagation(p.top, unix.MS_SHARED),
	)
}

func setPropagation(tree int, kind uint64) error {
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Propagation: kind})
}

// lend returns a copy of the whole, which gets the later parts too. What a sandbox mounts on it stays its own.
func (p *parts) lend() (int, error) {
	tree, err := unix.OpenTree(p.top, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	} else if err := setPropagation(tree, unix.MS_SLAVE); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func (p *parts) overlays() (all []*mount) {
	if p == nil {
		return nil
	}
	for _, part := range p.byPath {
		if part.overlay != nil {
			all = append(all, part.overlay)
		}
	}
	return all
}

// Mount implements [links.Mounter].
func (p *parts) Mount(rel string) error {
	if len(p.byPath) == maxParts {
		return unix.ENOSPC
	}
	lower, err1 := nofollow.OpenPath(unix.AT_FDCWD, fspath.Child(p.whole.path, rel), unix.O_PATH)
	defer unix.Close(lower)
	upper, err2 := nofollow.OpenPath(p.whole.root, rel, unix.O_PATH)
	defer unix.Close(upper)
	target, err3 := nofollow.OpenPath(p.top, rel, unix.O_PATH)
	defer unix.Close(target)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	} else if nofollow.IDAt(target, "") != nofollow.IDAt(upper, "") || !answers(lower) {
		return unix.ESTALE
	}
	made, err := p.make(rel, lower, upper)
	if err != nil {
		return err
	}
	p.byPath[rel] = made
	if err = unix.MoveMount(made.root, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		p.Unmount(rel)
	}
	return err
}

// answers reports whether a file's server does so at once. A dead one must not hold up every start.
func answers(fd int) bool {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	answered := make(chan bool, 1)
	go func() {
		defer unix.Close(own)
		answered <- unix.Fstatfs(own, new(unix.Statfs_t)) == nil && unix.Access(fdPath(own), unix.R_OK) == nil
	}()
	select {
	case ok := <-answered:
		return ok
	case <-time.After(time.Second):
		return false
	}
}

func (p *parts) make(rel string, lower, upper int) (*part, error) {
	// The kernel lets no user see what lies under another namespace's mounts, and so refuses this as it would an overlay.
	alone, err := unix.OpenTree(lower, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.EINVAL) {
		return nil, links.ErrHoldsMount
	} else if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if unix.Fstat(lower, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
		closed := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
		if err := unix.MountSetattr(alone, "", unix.AT_EMPTY_PATH, closed); err != nil {
			unix.Close(alone)
			return nil, err
		}
		return &part{root: alone}, nil
	}
	unix.Close(alone)
	dir, err := nofollow.OpenPath(unix.AT_FDCWD, p.holder.dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	m := &mount{path: fspath.Child(p.whole.path, rel), files: filepath.Join(p.whole.files, rel), kind: p.whole.kind, work: -1, veil: -1}
	m.lower, m.upper = nofollow.IDAt(lower, ""), nofollow.IDAt(upper, "")
	if err := p.holder.mountOverlay(m, dir, lower, upper); err != nil {
		m.removeScratch()
		return nil, err
	}
	return &part{m.root, m}, nil
}

// Unmount implements [links.Mounter].
func (p *parts) Unmount(rel string) {
	part := p.byPath[rel]
	if part == nil { // it was an earlier holder's
		return
	}
	delete(p.byPath, rel)
	_ = unix.Unmount(fdPath(part.root), unix.MNT_DETACH) // it goes by itself if a command removes the entry
	if unix.Close(part.root); part.overlay != nil {
		part.overlay.removeScratch()
	}
}
