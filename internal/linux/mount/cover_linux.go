package mount

import (
	"runtime"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// Writable returns a detached, writable mount of a directory that was opened before [Attach] hid it.
func Writable(dir int, name string) (int, error) {
	tree, err := unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, writable); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

// Cover mounts a detached tree on what a descriptor holds. The tree's descriptor then stands for that mount.
func Cover(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// Show mounts what is at rel from one directory on what is at rel from another. It follows no link.
func Show(from, to int, rel string, isWritable bool) error {
	source, err := nofollow.OpenPath(from, rel, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	target, err := nofollow.OpenPath(to, rel, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if isWritable {
		return graft(source, "", nil, target, "")
	}
	return graft(source, "", readOnly, target, "")
}

// Uncover takes away the mount that a descriptor stands for, with all that is on it.
func Uncover(tree int) {
	for unix.Unmount(fdPath(tree), unix.MNT_DETACH) == nil {
	}
}

// Strip takes all mounts off a name in a directory.
func Strip(dir int, name string) {
	for unix.Unmount(fdPath(dir)+"/"+name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
	}
}

// Apart runs use on a thread with its own copy of the mounts, so that no command sees what it uncovers.
func Apart(use func()) error {
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		} else if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		use()
		return nil
	})
}

// onSpareThread runs use on a thread that ends afterwards, and with it the namespaces that use has made.
func onSpareThread(use func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- use()
	}()
	return <-done
}

// Around runs change, which mounts or unmounts at path, with the Watcher at rest. With
// again, it then protects what has come into sight there. After an error no command may go on.
func (w *Watcher) Around(path string, again bool, change func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change(); !again {
		return nil
	}
	return w.checkBeneath(path)
}

// HideNew covers what create makes at path with an unreadable file, even if that is a link.
func (w *Watcher) HideNew(path string, create func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := create(); err != nil {
		return err
	}
	w.Mounts.mu.Lock()
	defer w.Mounts.mu.Unlock()
	defer w.Mounts.forget()
	return w.Mounts.protect(Mount{Path: path, Access: rules.Hidden, Kind: fspath.File})
}
