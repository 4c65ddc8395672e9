package nofollow

import (
	"errors"

	"golang.org/x/sys/unix"
)

func chmodAt(dir int, name string, mode uint32) error {
	return unix.Fchmodat(dir, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

// Mkfifo fails: by path, it could be led through a link.
func (d *Dir) Mkfifo(string, uint32) error { return errors.New("sbx cannot make a FIFO on macOS") }

// SyncAll writes out the file system that holds the directory.
func (d *Dir) SyncAll() error { return unix.Sync() }
