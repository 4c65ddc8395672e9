package listing

import "golang.org/x/sys/unix"

const zfsMagic = 0x2fc12fc1

// keepsTimes is false for FUSE, network and Windows file systems, which may make their times up.
func keepsTimes(fs *unix.Statfs_t) bool {
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}
