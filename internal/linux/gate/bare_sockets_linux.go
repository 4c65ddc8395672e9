package gate

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A Network makes the IP sockets of a bare sandbox, and decides where they lead.
type Network interface {
	Socket(family, kind, protocol int) (fd int, err error)
	Bind(socket int, addr netip.AddrPort) error
	// Listen and Connect are given only TCP sockets.
	Listen(socket, backlog int) error
	Connect(socket int, to netip.AddrPort) error
	// Send is given only UDP sockets. With the zero address it sends to the peer. segment is that of UDP_SEGMENT, or 0.
	Send(socket int, data []byte, to netip.AddrPort, segment int) error
}

func (r *request) serveSocket() (answer, bool) {
	switch r.call {
	case unix.SYS_SOCKET:
		return r.makeSocket(r.int(0), r.int(1), r.int(2)), true
	case unix.SYS_BIND:
		return r.bindMade(), true
	case unix.SYS_LISTEN:
		return r.listenMade(), true
	case unix.SYS_CONNECT:
		return r.connectMade(), true
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		return r.sendMade(), true
	}
	return pass, false
}

func (r *request) makeSocket(family, kind, protocol int) answer {
	s := madeSocket{family: family, kind: kind &^ (unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC)}
	var err error
	switch {
	case family == unix.AF_INET || family == unix.AF_INET6:
		s.fd, err = r.Bare.Network.Socket(family, kind, protocol)
	case family == unix.AF_UNIX && (s.kind == unix.SOCK_STREAM || s.kind == unix.SOCK_SEQPACKET),
		family == unix.AF_NETLINK && (protocol == unix.NETLINK_ROUTE || protocol == unix.NETLINK_SOCK_DIAG): // which lead only to the kernel
		s.fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	case family == unix.AF_UNIX || family == unix.AF_VSOCK: // a datagram socket can send to any path with no connect
		err = unix.EPERM
	case family == unix.AF_NETLINK:
		err = unix.EPROTONOSUPPORT
	default:
		err = unix.EAFNOSUPPORT
	}
	if err != nil {
		return result(err)
	}
	a, handed := r.handDatagrams(s, kind&unix.SOCK_CLOEXEC)
	if !handed {
		a = r.listener.hand(r.id, s.fd, kind&unix.SOCK_CLOEXEC)
	}
	if a.errno != 0 {
		unix.Close(s.fd)
	} else {
		r.Bare.sockets.add(s)
	}
	return a
}

// made returns a copy of the socket on one of the caller's descriptors. The error is EISCONN if init has let go of that.
func (r *request) made(fd int) (madeSocket, error) {
	if fd < 0 {
		return madeSocket{}, unix.EBADF
	}
	var st unix.Stat_t
	err := r.inProc(func(c *caller) error { return unix.Fstatat(c.dir, fmt.Sprint("fd/", fd), &st, 0) })
	if errors.Is(err, unix.ENOENT) {
		return madeSocket{}, unix.EBADF
	} else if err != nil {
		return madeSocket{}, err
	} else if st.Mode&unix.S_IFMT != unix.S_IFSOCK {
		if flags, _ := r.flagsOf(fd, file{fd: -1}); flags&unix.O_PATH != 0 {
			return madeSocket{}, unix.EBADF
		}
		return madeSocket{}, unix.ENOTSOCK
	}
	s, err := r.Bare.sockets.copy(nofollow.IDOf(st))
	s.fd, err = r.keep(s.fd, err)
	return s, err
}

// madeAndAddress reads the arguments of bind or connect.
func (r *request) madeAndAddress() (s madeSocket, addr address, err error) {
	if s, err = r.made(r.int(0)); err == nil {
		addr, err = r.address()
	}
	if err == nil && len(addr) < familySize {
		err = unix.EINVAL
	}
	return s, addr, err
}

func (r *request) bindMade() answer {
	s, addr, err := r.madeAndAddress()
	if errors.Is(err, unix.EISCONN) {
		return result(unix.EINVAL)
	} else if err != nil {
		return result(err)
	}
	sockets := &r.Bare.sockets
	var bind func() error
	switch {
	case s.family == unix.AF_NETLINK:
		defer sockets.drop(s.id)
		return result(addr.call(unix.SYS_BIND, s.fd))
	case s.family != unix.AF_UNIX:
		to, err := addr.inet(s.family)
		if err != nil {
			return result(err)
		}
		bind = func() error { return r.Bare.Network.Bind(s.fd, to) }
	case addr.family() != unix.AF_UNIX || len(addr) > unix.SizeofSockaddrUnix:
		return result(unix.EINVAL)
	case addr.path() == "":
		bind = func() error { return addr.private().call(unix.SYS_BIND, s.fd) }
	default:
		a := r.bind()
		if a == pass && r.refusal != nil {
			return r.refused()
		} else if a == pass {
			rt, err := r.routeOf(unix.AT_FDCWD, addr.path(), 0)
			if err == nil {
				_, err = r.open(rt, true)
			}
			return result(cmp.Or(err, error(unix.EADDRINUSE))) // the path ends in no name
		}
		return a
	}
	// A program that looks for a free port binds a socket and closes it, after which only init's copy has the port.
	if err = bind(); errors.Is(err, unix.EADDRINUSE) && sockets.collect() {
		err = bind()
	}
	sockets.collectSoon()
	return result(err)
}

// listenMade may go back to the kernel: a socket that listens without init's help is on the loopback device, and gets no
// connection from the sandbox. A Unix socket must, since it tells its clients who made the call.
func (r *request) listenMade() answer {
	s, err := r.made(r.int(0))
	if err != nil || s.family == unix.AF_NETLINK || s.kind == unix.SOCK_DGRAM {
		return pass
	} else if s.family == unix.AF_UNIX {
		if own, _ := unix.Getsockname(s.fd); own != nil && own.(*unix.SockaddrUnix).Name != "" && own.(*unix.SockaddrUnix).Name != "@" {
			r.Bare.sockets.drop(s.id)
		}
		return pass
	}
	if err = r.Bare.Network.Listen(s.fd, r.int(1)); err == nil {
		r.Bare.sockets.drop(s.id)
	}
	return result(err)
}

func (r *request) connectMade() answer {
	s, addr, err := r.madeAndAddress()
	if err != nil {
		return result(err)
	}
	fds, bare := []int{s.fd}, r.Bare
	connect := func() error { return addr.call(unix.SYS_CONNECT, s.fd) }
	switch {
	case s.family != unix.AF_NETLINK && s.kind == unix.SOCK_DGRAM && addr.family() == unix.AF_UNSPEC:
		return result(nil) // the kernel would also untie it from the loopback device
	case s.family == unix.AF_NETLINK || s.kind == unix.SOCK_DGRAM || addr.family() == unix.AF_UNSPEC:
		return result(connect()) // nothing is sent, and it may be connected again
	case s.family != unix.AF_UNIX:
		to, err := addr.inet(s.family)
		if err != nil {
			return result(err)
		}
		connect = func() error { return bare.Network.Connect(s.fd, to) }
	case addr.family() != unix.AF_UNIX || len(addr) == familySize || len(addr) > unix.SizeofSockaddrUnix:
		return result(unix.EINVAL)
	case addr.path() == "":
		addr = addr.private()
	default:
		f, err := r.allowedSocket(cmp.Or(bare.Aliases[addr.path()], addr.path()))
		if f.path != "" && (r.Rules.Access(f.path) == rules.Hidden || fspath.Within(f.path, fspath.Parent(bare.Files)) && !fspath.Within(f.path, bare.Files)) {
			r.refusal, err = nil, unix.EACCES
		}
		if err != nil {
			return result(err)
		}
		fds, addr = append(fds, f.fd), unixAddress(f.exactly())
	}
	call := func() answer {
		a := result(connect())
		if a.errno == 0 || a.errno == unix.EINPROGRESS {
			bare.sockets.drop(s.id)
		}
		return a
	}
	if flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK != 0 {
		return call()
	}
	return r.block(call, fds...)
}

func (a address) family() int { return int(binary.NativeEndian.Uint16(a)) }

// inet reads the address for a socket of that family.
func (a address) inet(family int) (netip.AddrPort, error) {
	const shortest6 = 24 // as in RFC 2133, with no scope
	switch {
	case len(a) < unix.SizeofSockaddrInet4 || family == unix.AF_INET6 && len(a) < shortest6:
		return netip.AddrPort{}, unix.EINVAL
	case a.family() != family:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:])), binary.BigEndian.Uint16(a[2:])), nil
	}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(a[8:])), binary.BigEndian.Uint16(a[2:])), nil
}

// abstractSuffix sets this sandbox's abstract sockets apart from the host's and from other sandboxes'.
var abstractSuffix = sync.OnceValue(func() []byte { return []byte(".sbx-" + rand.Text()[:12]) })

// private returns the sandbox's own form of an abstract address. An empty one asks for any name.
func (a address) private() address {
	name, suffix := a[familySize:], abstractSuffix()
	switch {
	case bytes.HasSuffix(name, suffix): // from getsockname
		return a
	case len(name) == 0:
		name = []byte("\x00" + rand.Text()[:5])
	case len(a)+len(suffix) > unix.SizeofSockaddrUnix:
		name = fmt.Appendf(nil, "\x00%x", sha256.Sum256(name))
	}
	return unixAddress(string(name) + string(suffix))
}
