package links

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A command waits while an entry is copied, so that is bounded.
const (
	maxBytes = 1 << 30
	maxFiles = 50000
)

// The errors of [Pair.CopyUp].
var (
	ErrNotBorrowed = errors.New("the workspace has its own version already")
	ErrNotUsers    = errors.New("it is another user's, a mount or a special file")
	ErrTooLarge    = errors.New("its entry of the temporary directory has more than 1 GiB or 50,000 files, which is too much to copy")
	ErrBusy        = errors.New("another entry is being copied")
)

// CopyUp replaces the link on the way to a relative path with a copy of all that it leads to.
func (p Pair) CopyUp(path string) error {
	// Of two copies of one entry, the later would take the place of the first, and of what had been written to that.
	lock, err := open(p.Own, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(lock)
	if errors.Is(unix.Flock(lock, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return ErrBusy
	}
	return p.copyUp(path)
}

func (p Pair) copyUp(path string) (err error) {
	name, rest, _ := strings.Cut(path, "/")
	if !p.Borrows(name) {
		if err = ErrNotBorrowed; rest != "" {
			_ = p.In(name, func(p Pair) error { err = p.copyUp(rest); return nil }) // if it is no directory, nothing in it is borrowed
		}
		return err
	}
	source, st, err := openUsers(p.Host, name)
	if err != nil {
		return ErrNotUsers
	}
	defer source.Close()
	if !(&allowance{maxBytes, maxFiles}).covers(source, st) {
		return ErrTooLarge
	}
	// After the exchange this is the link.
	draft := ".sbx-copy-" + rand.Text()
	defer os.RemoveAll(fdPath(p.Own) + "/" + draft)
	if err := copyTo(p.Own, draft, source, st, p.Alias+"/"+name); err != nil {
		return err
	} else if !p.Borrows(name) { // the command has replaced it meanwhile
		return nil
	}
	err = unix.Renameat2(p.Own, draft, p.Own, name, unix.RENAME_EXCHANGE)
	if errors.Is(err, unix.EINVAL) { // as on NFS
		if err = unix.Unlinkat(p.Own, name, 0); err == nil {
			err = unix.Renameat(p.Own, draft, p.Own, name)
		}
	}
	return err
}

// openUsers opens a file or a directory of the user's. Anything else stays borrowed: a copy of a socket would be of no use.
func openUsers(dir int, name string) (_ *os.File, st unix.Stat_t, err error) {
	held, err := open(dir, name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, st, err
	}
	defer unix.Close(held)
	if unix.Fstat(held, &st) != nil || int(st.Uid) != os.Geteuid() || !isDir(st) && st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, st, ErrNotUsers
	}
	f, err := os.Open(fdPath(held))
	return f, st, err
}

func isDir(st unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }

type allowance struct{ bytes, files int64 }

// covers takes a file, with all beneath it, off the allowance, and reports whether that was enough.
func (a *allowance) covers(f *os.File, st unix.Stat_t) bool {
	if a.bytes -= st.Size; isDir(st) {
		entries, _ := List(int(f.Fd()), maxFiles+1) // the copy meets the same error
		a.files -= int64(len(entries))
		for i := 0; i < len(entries) && a.bytes >= 0 && a.files >= 0; i++ {
			if child, st, err := openUsers(int(f.Fd()), entries[i].Name()); err == nil {
				a.covers(child, st)
				child.Close()
			}
		}
	}
	return a.bytes >= 0 && a.files >= 0
}

// copyTo makes a name in dir a copy of source, which a command finds at alias.
func copyTo(dir int, name string, source *os.File, st unix.Stat_t, alias string) error {
	flags, mode := uint64(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL), uint64(0o600)
	if isDir(st) {
		flags, mode = unix.O_RDONLY|unix.O_DIRECTORY, 0
		if err := unix.Mkdirat(dir, name, 0o700); err != nil {
			return err
		}
	}
	fd, err := open(dir, name, flags, mode)
	if err != nil {
		return err
	}
	dest := os.NewFile(uintptr(fd), name)
	defer dest.Close()
	if isDir(st) {
		err = Pair{fd, int(source.Fd()), alias}.copyEntries()
	} else {
		_, err = dest.ReadFrom(source)
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Fchmod(fd, st.Mode&0o1777), unix.UtimesNano(fdPath(fd), []unix.Timespec{st.Atim, st.Mtim}))
}

func (p Pair) copyEntries() error {
	entries, err := List(p.Host, 0)
	for i := 0; i < len(entries) && err == nil; i++ {
		name := entries[i].Name()
		if entries[i].Type() == fs.ModeSymlink {
			err = unix.Symlinkat(readLink(p.Host, name), p.Own, name)
		} else if source, st, openErr := openUsers(p.Host, name); openErr != nil {
			err = p.Borrow(name)
		} else {
			err = copyTo(p.Own, name, source, st, p.Alias+"/"+name)
			source.Close()
		}
	}
	return err
}

// IsMounted reports whether a name in a private directory has a mount on it.
func IsMounted(dir int, name string) bool {
	st, ok := statx(dir, name)
	return ok && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// unmount needs capabilities. It counts only in the caller's sandbox, but the others lose the mount with the entry under it.
func unmount(dir int, name string) error {
	return unix.Unmount(fdPath(dir)+"/"+strings.TrimRight(name, "/"), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

// RemoveMounted removes a mounted entry, which must be a file or an empty directory.
func RemoveMounted(dir int, name string) error {
	st, _ := stampAt(dir, name)
	if st.isDir() {
		top, err := openHost(dir, name)
		if err != nil {
			return err
		}
		entries, err := List(top, 1)
		if unix.Close(top); err != nil || len(entries) > 0 {
			return cmp.Or(err, error(unix.ENOTEMPTY))
		}
	}
	if err := unmount(dir, name); err != nil {
		return unix.EBUSY
	} else if !st.isDir() {
		return unix.Unlinkat(dir, name, 0)
	}
	if upper, err := open(dir, name, unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
		Pair{Own: upper}.RemoveWhiteouts()
		unix.Close(upper)
	}
	return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
}

// CopyMounted replaces a mounted file with a copy.
func CopyMounted(dir int, name string) error {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	source := os.NewFile(uintptr(fd), name)
	defer source.Close()
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || int(st.Uid) != os.Geteuid() || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return ErrNotUsers
	} else if st.Size > maxBytes {
		return ErrTooLarge
	}
	draft := ".sbx-copy-" + rand.Text()
	defer remove(dir, draft, false)
	if err := copyTo(dir, draft, source, st, ""); err != nil || unmount(dir, name) != nil { // which only the first of two callers can
		return err
	}
	return unix.Renameat(dir, draft, dir, name)
}
