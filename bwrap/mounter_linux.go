package bwrap

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A mounter builds a Plan with init's own capabilities, on top of [spawn.Base].
// It follows no link, so another sandbox cannot redirect a mount while it works.
type mounter struct {
	// mu is for the changes made while the command runs.
	mu   sync.Mutex
	root int
	// own is ownDir.
	own int
	// dir and dirPath are the parent of the last mount, which the next often shares.
	dir     int
	dirPath string
	made    int
}

func cloneTree(dir int, name string) (int, error) {
	return unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
}

// parent returns the directory that holds path, valid until the next call, and path's name in it.
func (m *mounter) parent(path string) (dir int, name string, err error) {
	if want := profile.Parent(path); want != m.dirPath {
		m.forget()
		if m.dir, err = openNoLinks(m.root, "."+want, unix.O_PATH|unix.O_DIRECTORY); err != nil {
			return 0, "", err
		}
		m.dirPath = want
	}
	return m.dir, path[strings.LastIndexByte(path, '/')+1:], nil
}

func (m *mounter) forget() {
	if m.dirPath != "" {
		unix.Close(m.dir)
		m.dirPath = ""
	}
}

func (m *mounter) clone(path string) (int, error) {
	dir, name, err := m.parent(path)
	if err != nil {
		return 0, err
	}
	return cloneTree(dir, name)
}

// put attaches a detached tree at path, and closes it.
func (m *mounter) put(tree int, attr *unix.MountAttr, path string) error {
	defer unix.Close(tree)
	if attr != nil {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr); err != nil {
			return err
		}
	}
	dir, name, err := m.parent(path)
	if err != nil {
		return err
	}
	return unix.MoveMount(tree, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// replaceAttempts is how often a mount is tried. It fails with ENOENT if the
// file is replaced at that moment, as git replaces its config.
const replaceAttempts = 1000

func (m *mounter) putFrom(source func() (int, error), attr *unix.MountAttr, path string) (err error) {
	for range replaceAttempts {
		var tree int
		if tree, err = source(); err == nil {
			err = m.put(tree, attr, path)
		}
		var st unix.Stat_t
		if !errors.Is(err, unix.ENOENT) || unix.Fstatat(m.root, "."+path, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
			break
		}
	}
	return err
}

func (m *mounter) bind(path string, attr *unix.MountAttr) error {
	return m.putFrom(func() (int, error) { return m.clone(path) }, attr, path)
}

func (m *mounter) bindOwn(name, path string) error {
	return m.putFrom(func() (int, error) { return cloneTree(m.own, name) }, readOnly, path)
}

func (m *mounter) makeFile(content string, mode uint32) (name string, err error) {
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
func (m *mounter) Widen(dir int, name, path string, create func(dir int) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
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
func (m *mounter) Lift(path string, change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	for unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
	}
	return errors.Join(change(), m.bind(path, readOnly))
}
