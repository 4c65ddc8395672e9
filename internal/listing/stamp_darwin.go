package listing

import "golang.org/x/sys/unix"

// keepsTimes is false for FUSE and network file systems, which may make their times up.
func keepsTimes(fs *unix.Statfs_t) bool { return unix.ByteSliceToString(fs.Fstypename[:]) == "apfs" }
