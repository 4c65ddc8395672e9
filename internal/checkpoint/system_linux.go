package checkpoint

import (
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxAttr is the kernel's limit on a value, and on a file's list of names.
const maxAttr = 64 << 10

// attrNames lists the extended attributes that are the user's to keep, sorted.
// Labels such as SELinux's are not: the system gives a new file its own.
func attrNames(fd int) []string {
	if n, _ := unix.Flistxattr(fd, nil); n <= 0 { // a file system may have none
		return nil
	}
	list := make([]byte, maxAttr)
	n, _ := unix.Flistxattr(fd, list) // as above
	names := slices.DeleteFunc(strings.Split(string(list[:max(n, 0)]), "\x00"), func(name string) bool {
		return !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") && name != "security.capability"
	})
	slices.Sort(names)
	return names
}

// readAttrs encodes each name and value. ACLs come last, since setting one can take away the right to set the rest.
func readAttrs(fd int) Attrs {
	var attrs []byte
	for _, name := range slices.Backward(attrNames(fd)) {
		value := make([]byte, maxAttr)
		if n, err := unix.Fgetxattr(fd, name, value); err == nil { // else it has gone, or the file's mode hides it
			attrs = appendText(appendText(attrs, name), string(value[:n]))
		}
	}
	return attrsOf(attrs)
}

// writeAttrs replaces the attributes, an ACL from the parent directory included.
// Like an owner, one that the user may not set is passed over.
func writeAttrs(fd int, attrs Attrs) error {
	for _, name := range attrNames(fd) {
		if err := unix.Fremovexattr(fd, name); err != nil && !isRefusal(err) {
			return err
		}
	}
	for d := (decoder{rest: []byte(attrs.text())}); len(d.rest) > 0; {
		if err := unix.Fsetxattr(fd, string(d.text()), d.text(), 0); err != nil && !isRefusal(err) {
			return err
		}
	}
	return nil
}

// isRefusal includes EINVAL, for an ACL that names a user whom this namespace lacks.
func isRefusal(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EINVAL)
}

// fileTime returns the earliest timestamp that a change from now on can get. The kernel's clock for files lags by up to a tick.
func fileTime() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // at zero, every file would count as changing
	return time.Unix(now.Unix())
}

// watchMappings makes the next write through a shared mapping of f change its
// stamp. The kernel updates the times only when a clean page is first written
// to, so this starts writing out the dirty ones.
func watchMappings(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // a file system that cannot has no such pages
}

// clone gives a new file the blocks of another, on a file system that can share them, such as Btrfs or XFS.
func clone(to, from *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }
