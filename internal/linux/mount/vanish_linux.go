package mount

import (
	"errors"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
)

// No mount can take a name out of a directory. But once the kernel has withdrawn a sysctl, a mount of its file answers
// ENOENT to stat, open and the like, so only a listing still has the name. An interface's sysctls are withdrawn when it is renamed.
const doomedSysctl = "/proc/sys/net/ipv4/conf/lo/forwarding"

// Vanish makes the file at path seem not to exist, until [Watcher.Reappear]. The mounts that protect it stay beneath.
// Nothing can be mounted on it meanwhile, and init's own look-ups do not find it either.
func (w *Watcher) Vanish(path string) (tree int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.Gated { // the Watcher would take it for the loss of a mount that guards the name
		return -1, errors.ErrUnsupported
	}
	target, err := nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return -1, err
	}
	defer unix.Close(target)
	err = onSpareThread(func() (err error) {
		tree, err = coverWithDoomed(target)
		return err
	})
	return tree, err
}

// coverWithDoomed moves its thread to a network namespace of its own, whose sysctl is nobody else's.
func coverWithDoomed(target int) (int, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return -1, err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(socket)
	tree, err := cloneTree(unix.AT_FDCWD, doomedSysctl)
	if err != nil {
		return -1, err
	}
	// It can only be attached while it lives. For that moment it is a read-only file with a digit in it.
	if err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, readOnly); err == nil {
		err = Cover(tree, target)
	}
	if err == nil {
		err = renameLoopback(socket)
	}
	if err == nil && !isVanished(tree) {
		err = errors.ErrUnsupported
	}
	if err != nil {
		Uncover(tree)
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func renameLoopback(socket int) error {
	request, _ := unix.NewIfreq("lo") // it is short enough
	request.SetUint16('x'<<8 | 'x')   // the new name
	return unix.IoctlIfreq(socket, unix.SIOCSIFNAME, request)
}

func isVanished(fd int) bool {
	return errors.Is(unix.Fstat(fd, new(unix.Stat_t)), unix.ENOENT)
}

// Reappear undoes [Watcher.Vanish], and closes tree. After an error no command may go on.
func (w *Watcher) Reappear(path string, tree int) error {
	defer unix.Close(tree)
	return w.Around(path, true, func() {
		Uncover(tree)
		// A directory above it may have been mounted again since, with a copy of every mount in it.
		if copied, err := nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH|unix.O_NOFOLLOW); err == nil {
			if isVanished(copied) {
				Uncover(copied)
			}
			unix.Close(copied)
		}
	})
}
