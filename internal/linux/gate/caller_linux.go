package gate

import (
	"bytes"
	"errors"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A caller is a thread of the command's, with its directory in /proc and the
// "status" in that. The kernel fails both once the thread has ended.
type caller struct {
	tid         uint32
	dir, status int
}

// callers are those that a worker has open, by the remainder of their number.
type callers [5]caller

// inProc runs use on the calling thread.
func (r *request) inProc(use func(*caller) error) (err error) {
	c := &r.callers[r.tid%uint32(len(r.callers))]
	if c.tid == r.tid {
		if err := use(c); !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	if c.tid != 0 { // another thread, or an earlier one with this number
		unix.Close(c.dir)
		unix.Close(c.status)
	}
	*c = caller{status: -1}
	if c.dir, err = unix.Openat(r.root, "proc/"+strconv.Itoa(int(r.tid)), unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	c.tid = r.tid
	return use(c)
}

// A status is what the gate needs of a thread's /proc/TID/status.
type status struct {
	umask, process int
	// tableSize is more than the thread's highest descriptor.
	tableSize uint64
}

func (r *request) readStatus() (*status, error) {
	if r.status != nil {
		return r.status, nil
	}
	err := r.inProc(func(c *caller) (err error) {
		if c.status < 0 {
			if c.status, err = unix.Openat(c.dir, "status", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
				return err
			}
		}
		n, err := unix.Pread(c.status, r.buf[:], 0)
		if err != nil {
			return err
		}
		field := func(label string, base int) uint64 {
			_, rest, _ := bytes.Cut(r.buf[:n], []byte(label))
			text, _, _ := bytes.Cut(rest, []byte("\n"))
			value, parseErr := strconv.ParseUint(string(text), base, 64)
			err = errors.Join(err, parseErr)
			return value
		}
		read := status{int(field("\nUmask:\t", 8)), int(field("\nTgid:\t", 10)), field("\nFDSize:\t", 10)}
		if err == nil {
			r.status = &read
		}
		return err
	})
	return r.status, err
}

// takeUmask gives the worker the caller's umask, so that the kernel applies it, or a default ACL, as usual.
func (r *request) takeUmask() error {
	r.takeFS()
	status, err := r.readStatus()
	if err == nil && status.umask != r.umask {
		r.umask = status.umask
		unix.Umask(r.umask)
	}
	return err
}

// borrow returns a copy of one of the caller's descriptors. In a bare sandbox, only a socket can be had.
func (r *request) borrow(fd int) (int, error) {
	if r.Bare != nil {
		s, err := r.made(fd)
		return s.fd, err
	}
	pidfd, err := r.keep(unix.PidfdOpen(int(r.tid), unix.PIDFD_THREAD))
	if errors.Is(err, unix.EINVAL) { // before Linux 6.9, only whole processes have one
		var status *status
		if status, err = r.readStatus(); err == nil {
			pidfd, err = r.keep(unix.PidfdOpen(status.process, 0))
		}
	}
	if err != nil {
		return 0, err
	}
	return r.keep(unix.PidfdGetfd(pidfd, fd, 0))
}

// follow returns what one of the caller's descriptors, or AT_FDCWD, refers to.
func (r *request) follow(fd int) (found int, err error) {
	name := "cwd"
	if fd != unix.AT_FDCWD {
		name = "fd/" + strconv.Itoa(fd)
	}
	err = r.inProc(func(c *caller) (err error) {
		found, err = r.keep(unix.Openat(c.dir, name, unix.O_PATH|unix.O_CLOEXEC, 0))
		return err
	})
	switch {
	case errors.Is(err, unix.ENOENT):
		return 0, unix.EBADF
	case errors.Is(err, unix.EACCES) && fd != unix.AT_FDCWD:
		return r.borrow(fd) // an undumpable process's "fd" directory is root's
	case err == nil && fd != unix.AT_FDCWD:
		return r.inCopy(found), nil
	}
	return found, err
}

// read copies from the caller's memory, up to the first page that is not mapped.
func (r *request) read(address uint64, buf []byte) ([]byte, error) {
	local := unix.Iovec{Base: unsafe.SliceData(buf)}
	local.SetLen(len(buf))
	n, err := unix.ProcessVMReadv(int(r.tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buf)}}, 0)
	return buf[:max(n, 0)], err
}

// text returns the string at address.
func (r *request) text(address uint64) (string, error) {
	buf := r.buf[:]
	for _, size := range []int{256, len(buf)} { // most are short
		data, err := r.read(address, buf[:size])
		if end := bytes.IndexByte(data, 0); end >= 0 {
			return string(data[:end]), nil
		} else if err != nil {
			return "", err
		} else if len(data) < size {
			return "", unix.EFAULT
		}
	}
	return "", unix.ENAMETOOLONG
}
