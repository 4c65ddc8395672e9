// Package links lets the host's files show in a private directory where no overlay can be mounted.
//
// The private directory is mounted in place of the host's, and that is mounted read-only at another
// path, its alias. Each entry of the host's is borrowed: the private directory has a link to it
// there. Before a command changes a borrowed entry, the link is replaced with a copy.
package links

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Pair is a private directory and the host's of the same name, by descriptor.
type Pair struct {
	Own, Host int
	// Alias is where a command finds Host.
	Alias string
}

// PlaceholderMode marks an empty entry that has been put in place of a link, to be mounted on.
const PlaceholderMode = unix.S_ISVTX

// open follows no link and enters no mount. The command has a hand in Own, and the workspace may be mounted in that.
func open(dir int, name string, flags, mode uint64) (int, error) {
	return unix.Openat2(dir, name, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Mode: mode, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
}

// In runs use on the subdirectory that both have.
func (p Pair) In(name string, use func(Pair) error) error {
	host, err := open(p.Host, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(host)
	own, err := open(p.Own, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(own)
	return use(Pair{own, host, p.Alias + "/" + name})
}

// List returns up to limit entries of a directory, or with 0 all.
func List(dir, limit int) ([]fs.DirEntry, error) {
	fd, err := open(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), ".")
	defer f.Close()
	return f.ReadDir(limit)
}

func readLink(dir int, name string) string {
	var buf [unix.PathMax]byte
	n, _ := unix.Readlinkat(dir, name, buf[:]) // nothing for what is no link
	return string(buf[:max(n, 0)])
}

// Borrows reports whether Own has a link to the host's entry of that name.
func (p Pair) Borrows(name string) bool { return readLink(p.Own, name) == p.Alias+"/"+name }

// Borrow makes that link, unless the name is taken.
func (p Pair) Borrow(name string) error { return unix.Symlinkat(p.Alias+"/"+name, p.Own, name) }

// Arrived returns when an entry came to be at its name, as near as its times tell, or the zero time.
// A directory's change time also moves when a program goes on using the old one.
func Arrived(dir int, name string) time.Time {
	var st unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_BTIME|unix.STATX_CTIME, &st) != nil {
		return time.Time{}
	}
	if st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Mask&unix.STATX_BTIME != 0 {
		st.Ctime = st.Btime
	}
	return time.Unix(st.Ctime.Sec, int64(st.Ctime.Nsec))
}
