package gate

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// An address is a copy of a call's sockaddr.
type address []byte

const (
	maxAddress = 128 // sizeof(struct sockaddr_storage)
	familySize = 2
)

func (r *request) address() (address, error) {
	size := r.int(2)
	if size < 0 || size > maxAddress {
		return nil, unix.EINVAL
	}
	data, _ := r.read(r.args[1], make([]byte, size, maxAddress)) // a short read is the error
	if len(data) < size {
		return nil, unix.EFAULT
	}
	return data, nil
}

// path returns the path of a Unix socket, or "" for any other address.
func (a address) path() string {
	if len(a) <= familySize || binary.NativeEndian.Uint16(a) != unix.AF_UNIX {
		return ""
	}
	path, _, _ := bytes.Cut(a[familySize:], []byte{0})
	return string(path)
}

func unixAddress(path string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}

func (a address) call(number uintptr, socket int) error {
	return rawCall(number, socket, unsafe.SliceData(a), uintptr(len(a)), 0)
}

// boundSockets are the socket files made inside. Each is held open, so that
// its inode number cannot pass to a socket of the host's.
type boundSockets struct {
	mu    sync.Mutex
	files map[nofollow.FileID]int
}

func (b *boundSockets) has(id nofollow.FileID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, ok := b.files[id]
	return ok
}

// swap gives id the descriptor fd, or none with -1, and closes the one that it had.
func (b *boundSockets) swap(id nofollow.FileID, fd int) {
	b.mu.Lock()
	old, had := b.files[id]
	if delete(b.files, id); fd >= 0 {
		b.files[id] = fd
	}
	b.mu.Unlock()
	if had {
		unix.Close(old)
	}
}

func (b *boundSockets) add(e Entry, began time.Time) {
	b.mu.Lock()
	known := maps.Clone(b.files)
	b.mu.Unlock()
	var st unix.Stat_t
	for id, fd := range known {
		if unix.Fstat(fd, &st) == nil && st.Nlink == 0 && id == nofollow.IDOf(st) {
			b.swap(id, -1)
		}
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	// An older file is one of the host's, renamed to here since the call.
	var born unix.Statx_t
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &born)
	older := born.Mask&unix.STATX_BTIME != 0 && fspath.SurelyBefore(time.Unix(born.Btime.Sec, int64(born.Btime.Nsec)), began)
	if err != nil || older || unix.Fstat(fd, &st) != nil {
		unix.Close(fd)
		return
	}
	b.swap(nofollow.IDOf(st), fd)
}

// connect is for kernels whose Landlock cannot judge Unix sockets. Nothing
// would refuse a call that went back to the kernel, so init makes every one.
func (r *request) connect() answer {
	if !r.Broker {
		return r.connectListed()
	}
	socket, err := r.borrow(r.int(0))
	if err != nil {
		return result(err)
	}
	addr, err := r.address()
	if err != nil {
		return result(err)
	}
	if addr.path() == "" {
		return r.connectTo(addr, socket)
	}
	f, err := r.allowedSocket(addr.path())
	if err != nil {
		return result(err)
	}
	return r.connectTo(unixAddress(f.exactly()), socket, f.fd)
}

// connectListed makes a connection to a listed socket, whose server may have made it since Landlock's rules were fixed.
func (r *request) connectListed() answer {
	addr, err := r.address()
	if err != nil || addr.path() == "" {
		return pass
	}
	f, err := r.socketFile(addr.path())
	if err != nil {
		return pass
	}
	target, found := f.fd, r.mayConnect(f)
	if !found {
		if target, found = r.socketBeneath(f); !found {
			return pass // it may be a command's own, which only Landlock can tell
		}
	}
	socket, err := r.borrow(r.int(0))
	if err != nil {
		return result(err)
	}
	return r.connectTo(unixAddress(HandleOf(target)), socket, target)
}

// connectTo connects the caller's socket. The address may lead through others of the request's descriptors.
func (r *request) connectTo(addr address, socket int, others ...int) answer {
	repeats := r.Repeats
	connect := func() answer {
		a := result(addr.call(unix.SYS_CONNECT, socket))
		if repeats && a.errno == unix.EISCONN {
			a.errno = 0
		} else if repeats && a.errno == unix.EALREADY {
			a.errno = unix.EINPROGRESS
		}
		return a
	}
	if flags, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK != 0 {
		return connect()
	}
	return r.block(connect, append(others, socket)...)
}

func (r *request) socketFile(path string) (file, error) {
	rt, err := r.routeOf(unix.AT_FDCWD, path, 0)
	if err != nil {
		return file{}, err
	}
	f, err := r.file(rt, true, false)
	if err == nil && !f.is(unix.S_IFSOCK) {
		err = unix.ECONNREFUSED
	}
	return f, err
}

// allowedSocket is socketFile, and refuses one that is neither the commands' own nor listed.
func (r *request) allowedSocket(path string) (file, error) {
	f, err := r.socketFile(path)
	if err != nil || r.mayConnect(f) {
		return f, err
	}
	_, known := r.unalias(f.path)
	r.refusal = &Refusal{Path: known, Why: HostSocket}
	return f, unix.EACCES
}

func (r *request) mayConnect(f file) bool {
	return r.bound.has(nofollow.IDOf(f.Stat_t)) || slices.ContainsFunc(r.Sockets, func(p rules.Pattern) bool { return p.Covers(f.path) })
}
