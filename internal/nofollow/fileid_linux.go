package nofollow

import "golang.org/x/sys/unix"

// A FileID tells a file from all others that exist at the same time. The zero FileID is nothing's.
type FileID struct{ Dev, Ino uint64 }

// IDAt returns that of path in dir, or of dir itself for "". It follows no last link.
func IDAt(dir int, path string) FileID {
	var st unix.Stat_t
	_ = unix.Fstatat(dir, path, &st, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	return IDOf(st)
}

// IDOf identifies the file that st is of.
func IDOf(st unix.Stat_t) FileID { return FileID{st.Dev, st.Ino} }

// IDOfFD identifies the file that fd holds.
func IDOfFD(fd int) (FileID, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return IDOf(st), err
}
