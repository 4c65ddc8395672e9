package loopback

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
)

// Socket makes an IPv4 or IPv6 socket from which no packet can leave the machine. kind may have socket(2)'s flags.
func (*Network) Socket(family, kind, protocol int) (fd int, err error) {
	base := kind &^ (unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC)
	switch {
	case base == unix.SOCK_RAW:
		return 0, unix.EPERM
	case base == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	case base == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
	default: // Multipath TCP and SCTP, for two, make connections of their own
		return 0, unix.EPROTONOSUPPORT
	}
	if fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol); err != nil {
		return 0, err
	}
	// Only a capability can undo this.
	if err = unix.BindToDevice(fd, "lo"); err == nil && base == unix.SOCK_DGRAM {
		err = mute(fd)
	}
	if err != nil {
		unix.Close(fd)
	}
	return fd, err
}

// mute makes every send on a UDP socket fail, for good. sendmsg takes an address, and even a device, from memory
// that no filter can read. [Network.Send] sends for it.
func mute(socket int) error {
	if err := unix.Shutdown(socket, unix.SHUT_WR); !errors.Is(err, unix.ENOTCONN) { // which takes effect all the same
		return err
	}
	return nil
}

// localhost returns the loopback address of addr's family.
func localhost(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return backend.Loopback(0).Addr()
	}
	return netip.IPv6Loopback()
}

// sockaddr spells addr for a socket of either family.
func sockaddr(socket int, addr netip.AddrPort) unix.Sockaddr {
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET && addr.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}
}

func addrOf(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port))
	}
	return netip.AddrPort{}
}

func localAddr(socket int) netip.AddrPort {
	sa, _ := unix.Getsockname(socket) // it is a socket
	return addrOf(sa)
}

func connect(socket int, to netip.AddrPort) error { return unix.Connect(socket, sockaddr(socket, to)) }

// newStream returns a TCP socket of init's own, for addr's family.
func newStream(addr netip.Addr, flags int) (int, error) {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	return new(Network).Socket(family, unix.SOCK_STREAM|flags, 0)
}

func dial(to netip.AddrPort, flags int) (int, error) {
	fd, err := newStream(to.Addr(), flags)
	if err != nil {
		return 0, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = connect(fd, to)
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// await reports whether one of events, or a failure, comes to fd within that many milliseconds.
func await(fd int, events int16, milliseconds int) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, milliseconds); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
