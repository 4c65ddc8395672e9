package gate

import (
	"bytes"
	"errors"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A caller is a thread of the command's. Its descriptors go stale when the thread ends.
type caller struct {
	dir, status int // /proc/TID and its "status"
	// umask was read at umaskRead.
	umask     int
	umaskRead time.Time
}

const maxCallers = 128

// inProc runs use on the calling thread's directory in /proc.
func (r *request) inProc(use func(*caller) error) error {
	tid := int(r.tid)
	if c := r.callers[tid]; c != nil {
		if err := use(c); !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENOENT) {
			return err
		}
		r.forget(tid) // its number has been used again
	}
	if len(r.callers) >= maxCallers {
		for other := range r.callers {
			r.forget(other)
		}
	}
	dir, err := unix.Openat(r.root, "proc/"+strconv.Itoa(tid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c := &caller{dir: dir, status: -1}
	r.callers[tid] = c
	return use(c)
}

func (g *Gate) forget(tid int) {
	unix.Close(g.callers[tid].dir)
	unix.Close(g.callers[tid].status)
	delete(g.callers, tid)
}

// statusField returns a number from the calling thread's status.
func (r *request) statusField(name string, base int) (value uint64, err error) {
	err = r.inProc(func(c *caller) (err error) {
		if c.status < 0 {
			if c.status, err = unix.Openat(c.dir, "status", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
				return err
			}
		}
		buf := &r.buf
		n, err := unix.Pread(c.status, buf[:], 0)
		if err != nil {
			return err
		}
		_, rest, _ := bytes.Cut(buf[:n], []byte("\n"+name+":\t"))
		field, _, _ := bytes.Cut(rest, []byte("\n"))
		value, err = strconv.ParseUint(string(field), base, 64)
		return err
	})
	return value, err
}

// takeUmask gives the worker the caller's umask, so that the kernel applies it, or a default ACL, as usual.
func (r *request) takeUmask() error {
	c, now := r.callers[int(r.tid)], time.Now()
	if c == nil || now.Sub(c.umaskRead) > umaskFor || !r.umaskChange.settledFor(r.tid, c.umaskRead) {
		mask, err := r.statusField("Umask", 8)
		if err != nil {
			return err
		}
		c = r.callers[int(r.tid)]
		c.umask, c.umaskRead = int(mask), now
	}
	if c.umask != r.umask {
		r.umask = c.umask
		unix.Umask(r.umask)
	}
	return nil
}

// borrow returns a copy of one of the caller's descriptors.
func (r *request) borrow(fd int) (int, error) {
	process, err := r.statusField("Tgid", 10)
	if err != nil {
		return 0, err
	}
	pidfd, err := r.keep(unix.PidfdOpen(int(process), 0))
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
	if errors.Is(err, unix.EACCES) && fd != unix.AT_FDCWD {
		return r.borrow(fd) // an undumpable process's "fd" directory is root's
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
	buf := r.buf[:unix.PathMax]
	for _, size := range []int{256, len(buf)} { // most are short
		data, err := r.read(address, buf[:size])
		if end := bytes.IndexByte(data, 0); end >= 0 {
			return string(data[:end]), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", unix.ENAMETOOLONG
}
