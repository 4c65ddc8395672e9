// Package nofollow works in a tree that an untrusted command can change. Every
// call names one entry of an open directory and follows no link, not even one
// that stays in the tree, as [os.Root] would. So paths may have any length.
//
// Permissions that the owner lacks are lent for as long as they are needed.
package nofollow

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Bits are the part of a mode that chmod sets.
const Bits = 0o7777

// An Access is the permissions that a directory is opened for.
type Access uint32

// The kinds of access.
const (
	Read  Access = 0o500
	Write Access = 0o700
)

// ErrNotRegular is the error for what is not, or is no longer, a regular file.
var ErrNotRegular = errors.New("not a regular file")

// A Dir is an open directory.
type Dir struct {
	FD int
	// mode is set on closing, if reset is.
	mode  uint32
	reset bool
}

// OpenTop opens the directory at an absolute path that holds no link.
func OpenTop(path string, access Access) (*Dir, error) {
	return (&Dir{FD: unix.AT_FDCWD}).Open(path, access)
}

// retry hides the interruptions that network and FUSE file systems let through.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (d *Dir) open(name string, flags int, mode uint32) (fd int, err error) {
	err = retry(func() error {
		fd, err = unix.Openat(d.FD, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, mode)
		return err
	})
	return fd, err
}

// Stat describes an entry.
func (d *Dir) Stat(name string, st *unix.Stat_t) error {
	return retry(func() error { return unix.Fstatat(d.FD, name, st, unix.AT_SYMLINK_NOFOLLOW) })
}

// lend gives the owner the permissions, and returns the mode to go back to.
func (d *Dir) lend(name string, kind, need uint32) (mode uint32, lent bool, err error) {
	var st unix.Stat_t
	if err := d.Stat(name, &st); err != nil {
		return 0, false, err
	}
	mode = uint32(st.Mode) //nolint:unconvert // it is narrower on macOS
	if mode&unix.S_IFMT != kind || mode&need == need || int(st.Uid) != os.Geteuid() {
		return 0, false, nil
	} else if st.Uid == 0 && unix.Faccessat(d.FD, name, need>>6, 0) == nil { // root needs none, unless it lacks its capabilities, as init does
		return 0, false, nil
	}
	// If this is refused, so is the open that follows.
	return mode & Bits, chmodAt(d.FD, name, mode&Bits|need) == nil, nil
}

// Open opens a subdirectory.
func (d *Dir) Open(name string, access Access) (*Dir, error) {
	mode, lent, err := d.lend(name, unix.S_IFDIR, uint32(access))
	if err != nil {
		return nil, err
	}
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		if lent {
			err = errors.Join(err, chmodAt(d.FD, name, mode))
		}
		return nil, err
	}
	return &Dir{FD: fd, mode: mode, reset: lent}, nil
}

// OpenListed opens for reading a subdirectory whose mode has just been seen, which spares a call.
func (d *Dir) OpenListed(name string, mode uint32) (*Dir, error) {
	if Access(mode)&Read == Read {
		if fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			return &Dir{FD: fd}, nil
		}
	}
	return d.Open(name, Read)
}

// SetMode gives the directory a mode when it is closed.
func (d *Dir) SetMode(mode uint32) { d.mode, d.reset = mode, true }

// KeepLent leaves the directory the permissions that it has been lent.
func (d *Dir) KeepLent() { d.reset = false }

// Close takes back what was lent.
func (d *Dir) Close() (err error) {
	if d.reset {
		err = unix.Fchmod(d.FD, d.mode)
	}
	return errors.Join(err, unix.Close(d.FD))
}

// Names lists the directory, once.
func (d *Dir) Names() (names []string, err error) {
	var buf [16 << 10]byte
	for {
		var n int
		err := retry(func() (err error) { n, err = unix.ReadDirent(d.FD, buf[:]); return err })
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// lending keeps a lent mode from being seen through another name of the file.
var lending sync.RWMutex

// OpenFile opens a regular file for reading, and describes it.
func (d *Dir) OpenFile(name string, st *unix.Stat_t) (*os.File, error) {
	lending.RLock()
	f, err := d.openFile(name, st)
	lending.RUnlock()
	if !errors.Is(err, unix.EACCES) {
		return f, err
	}
	lending.Lock()
	defer lending.Unlock()
	mode, lent, _ := d.lend(name, unix.S_IFREG, 0o400) // if it fails, the first error stands
	if !lent {
		return nil, err
	}
	if f, err = d.openFile(name, st); err != nil {
		return nil, errors.Join(err, chmodAt(d.FD, name, mode))
	}
	if err := errors.Join(unix.Fchmod(int(f.Fd()), mode), unix.Fstat(int(f.Fd()), st)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (d *Dir) openFile(name string, st *unix.Stat_t) (*os.File, error) {
	fd, err := d.open(name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Fstat(fd, st); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = ErrNotRegular
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Create makes a private file.
func (d *Dir) Create(name string) (*os.File, error) {
	fd, err := d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Readlink returns a link's target.
func (d *Dir) Readlink(name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(d.FD, name, buf[:])
	return string(buf[:max(n, 0)]), err
}

// Gone reports whether err means that an entry was removed, or became something else, since it was listed.
func Gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) ||
		errors.Is(err, unix.ENXIO) || errors.Is(err, ErrNotRegular)
}
