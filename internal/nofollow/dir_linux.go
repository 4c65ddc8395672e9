package nofollow

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// chmodAt goes by descriptor, since fchmodat follows links before Linux 6.6.
func chmodAt(dir int, name string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

// Mkfifo makes a FIFO with exactly that mode.
func (d *Dir) Mkfifo(name string, mode uint32) error {
	if err := unix.Mkfifoat(d.FD, name, 0o600); err != nil {
		return err
	}
	return chmodAt(d.FD, name, mode)
}

// SyncAll writes out the file system that holds the directory.
func (d *Dir) SyncAll() error { return unix.Syncfs(d.FD) }

// OpenPath opens a path from dir, and fails with ELOOP if any of its components is a link.
func OpenPath(dir int, path string, flags uint64) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// MountID identifies a descriptor's mount. It returns 0, which is no mount's, if it fails. From Linux 6.8 an ID is never used again.
func MountID(fd int) uint64 {
	var st unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID|unix.STATX_MNT_ID_UNIQUE, &st)
	return st.Mnt_id
}
