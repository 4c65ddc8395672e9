package integration

import "golang.org/x/sys/unix"

// oldCallNumbers are the calls that later architectures have only in the form that takes a directory.
var oldCallNumbers = map[string]int{
	"open": unix.SYS_OPEN, "creat": unix.SYS_CREAT, "mkdir": unix.SYS_MKDIR, "mknod": unix.SYS_MKNOD, "symlink": unix.SYS_SYMLINK,
	"link": unix.SYS_LINK, "rename": unix.SYS_RENAME, "unlink": unix.SYS_UNLINK, "rmdir": unix.SYS_RMDIR, "chmod": unix.SYS_CHMOD,
}
