package seatbelt

import (
	"errors"
	"path/filepath"

	"sbx/internal/fspath"

	"golang.org/x/sys/unix"
)

// Spell returns a real path as the kernel reports it: with the letter case
// that its directories have on disk, and without /System/Volumes/Data.
func Spell(path string) string {
	if path == "/" {
		return path
	}
	// Directories alone, since a file may be reported by another of its hard links.
	if fd, err := unix.Open(path, unix.O_EVTONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		name, err := fspath.FetchName(func(buffer int) error {
			_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, buffer)
			return err
		})
		if err == nil {
			return name
		}
	}
	return filepath.Join(Spell(fspath.Parent(path)), filepath.Base(path))
}

// IsConfined reports whether the kernel holds this process in a sandbox. Any other process can read this sysctl, and no profile of sbx's allows it.
func IsConfined() bool {
	_, err := unix.SysctlRaw("kern.clockrate")
	return errors.Is(err, unix.EPERM)
}
