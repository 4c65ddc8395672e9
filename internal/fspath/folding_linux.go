package fspath

import (
	"slices"

	"golang.org/x/sys/unix"
)

// caseFolding are the file systems that may take ".BASHRC" for ".bashrc".
var caseFolding = []int64{
	unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC,
	unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, ntfs3Magic, vboxMagic, fakeownerMagic,
}

const (
	ntfs3Magic     = 0x7366746e
	vboxMagic      = 0x786f4256
	fakeownerMagic = 0x6a656a63 // Docker Desktop's shared folders
	casefoldFlag   = 0x40000000 // FS_CASEFOLD_FL
)

// MayFoldCase reports whether dir may ignore letter case, which the rules do not.
func MayFoldCase(dir string) bool {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var fs unix.Statfs_t
	flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS) // 0 where there are none
	return flags&casefoldFlag != 0 || unix.Fstatfs(fd, &fs) == nil && slices.Contains(caseFolding, fs.Type)
}
