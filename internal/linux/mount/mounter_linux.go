package mount

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"

	"golang.org/x/sys/unix"
)

// A Mounter builds a Plan with init's own capabilities, on top of the host's root.
// It follows no link, so another sandbox cannot redirect a mount while it works.
type Mounter struct {
	// mu is for the changes made while the command runs.
	mu   sync.Mutex
	root int
	// own is OwnDir.
	own int
	// dir and dirPath are the parent of the last mount, which the next often shares.
	dir     int
	dirPath string
	made    int
	mirrors *mirrors
	layers  layers
}

func cloneTree(dir int, name string) (int, error) {
	return unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_EMPTY_PATH)
}

// graft mounts a copy of one tree on a name in another directory. An empty name means the descriptor itself.
func graft(fromDir int, from string, attr *unix.MountAttr, toDir int, to string) error {
	tree, err := cloneTree(fromDir, from)
	if err != nil {
		return err
	}
	return attachTree(tree, attr, toDir, to)
}

// attachTree attaches a detached tree, and closes it.
func attachTree(tree int, attr *unix.MountAttr, dir int, name string) error {
	defer unix.Close(tree)
	if attr != nil {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr); err != nil {
			return err
		}
	}
	return unix.MoveMount(tree, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// parent returns the directory that holds path, valid until the next call, and path's name in it.
func (m *Mounter) parent(path string) (dir int, name string, err error) {
	want, name := split(path)
	if want != m.dirPath {
		m.forget()
		if m.dir, err = nofollow.OpenPath(m.root, "."+want, unix.O_PATH|unix.O_DIRECTORY); err != nil {
			return 0, "", err
		}
		m.dirPath = want
	}
	return m.dir, name, nil
}

func (m *Mounter) forget() {
	if m.dirPath != "" {
		unix.Close(m.dir)
		m.dirPath = ""
	}
}

func (m *Mounter) clone(path string) (int, error) {
	dir, name, err := m.parent(path)
	if err != nil {
		return 0, err
	}
	return cloneTree(dir, name)
}

// put attaches a detached tree at path, and closes it.
func (m *Mounter) put(tree int, attr *unix.MountAttr, path string) error {
	dir, name, err := m.parent(path)
	if err != nil {
		unix.Close(tree)
		return err
	}
	return attachTree(tree, attr, dir, name)
}

// replaceAttempts is how often a mount is tried. It fails with ENOENT if the
// file is replaced at that moment, as git replaces its config.
const replaceAttempts = 1000

// mountOn has mount make a mount on what is at path. It is given that by descriptor,
// so that what it has looked at is what it mounts on, whatever happens to the name.
func (m *Mounter) mountOn(path string, mount func(target int) error) error {
	for attempt := 1; ; attempt++ {
		dir, name, err := m.parent(path)
		if err != nil {
			return err
		}
		target, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		err = mount(target)
		unix.Close(target)
		if !errors.Is(err, unix.ENOENT) || attempt == replaceAttempts {
			return err
		}
	}
}

func (m *Mounter) bind(path string, attr *unix.MountAttr) error {
	return m.mountOn(path, func(target int) error { return graft(target, "", attr, target, "") })
}

func (m *Mounter) bindOwn(name, path string) error {
	return m.mountOn(path, func(target int) error { return graft(m.own, name, readOnly, target, "") })
}

func (m *Mounter) makeFile(content string, mode uint32) (name string, err error) {
	m.made++
	name = strconv.Itoa(m.made)
	fd, err := unix.Openat(m.own, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	if err != nil {
		return "", err
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	_, err = f.WriteString(content)
	return name, err
}

// Widen implements [gate.Mounts].
func (m *Mounter) Widen(dir int, name, path string, create func(dir int) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	d := m.mirrors.byPath[fspath.Parent(path)]
	if d == nil {
		return m.widen(dir, name, path, create)
	}
	return m.mirrors.open(d, func(o openMirror) error {
		return m.widen(o.hostFD, name, path, func(dir int) error {
			if err := create(dir); err != nil {
				return err
			}
			st, err := statx(dir, name)
			if err != nil {
				return err
			}
			o.remove(name)
			return o.show(o.describe(dir, d.path, name, st.kind))
		})
	})
}

func (m *Mounter) widen(dir int, name, path string, create func(dir int) error) error {
	view := func(name string) (int, error) {
		tree, err := cloneTree(dir, name)
		if err == nil && unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, writable) != nil {
			unix.Close(tree)
			return 0, unix.EROFS // it is read-only outside too
		}
		return tree, err
	}
	parent, err := view("")
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	if err := create(parent); err != nil {
		return err
	}
	// If this fails the new name is read-only, which its next use will show.
	if tree, err := view(name); err == nil {
		_ = m.put(tree, nil, path)
	}
	return nil
}

// Lift implements [gate.Mounts].
func (m *Mounter) Lift(path string, change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	for unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
	}
	return errors.Join(change(), m.bind(path, readOnly))
}
