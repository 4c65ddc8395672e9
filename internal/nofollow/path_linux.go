package nofollow

import "golang.org/x/sys/unix"

// OpenPath opens a path from dir, and fails with ELOOP if any of its components is a link.
func OpenPath(dir int, path string, flags uint64) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}
