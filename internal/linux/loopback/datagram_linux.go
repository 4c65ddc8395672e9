package loopback

import (
	"cmp"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"sbx/internal/netstat"
)

// datagramsAt reports whether the sandbox and the host have UDP sockets on a port. The caller holds the lock.
func (n *Network) datagramsAt(port uint16) (own, hosts bool) {
	for _, s := range netstat.SocketsAt(port, true) {
		isOwn := n.IsOwn(s.Inode)
		own, hosts = own || isOwn, hosts || !isOwn
	}
	return own, hosts
}

// Send sends a datagram for a muted socket, if only the sandbox has sockets on that port of 127.0.0.1 or ::1.
// With the zero address it goes to the socket's peer. segment is that of UDP_SEGMENT, or 0 for the socket's own.
func (n *Network) Send(socket int, data []byte, to netip.AddrPort, segment int) error {
	peer, notConnected := unix.Getpeername(socket)
	if to = cmp.Or(to, addrOf(peer)); !to.IsValid() {
		return unix.EDESTADDRREQ
	}
	addr := to.Addr().Unmap()
	switch {
	case to.Port() == 0:
		return unix.EINVAL
	case addr != localhost(addr) && !addr.IsUnspecified():
		return unix.ENETUNREACH
	case to.Port() == dnsPort && addr.Is6():
		return unix.ECONNREFUSED
	}
	n.datagrams.Lock()
	defer n.datagrams.Unlock()
	if to.Port() == dnsPort { // a container's firewall often sends that to a resolver outside, whoever has the port
		return n.lookUp(socket, data)
	}
	switch own, hosts := n.datagramsAt(to.Port()); {
	case hosts:
		return unix.EPERM
	case !own && notConnected == nil:
		return unix.ECONNREFUSED // which the kernel would give on the next call
	case !own:
		return nil
	}
	twin, err := twinOf(socket, localhost(addr))
	if err != nil {
		return err
	}
	defer unix.Close(twin)
	if segment == 0 {
		segment, _ = unix.GetsockoptInt(socket, unix.SOL_UDP, unix.UDP_SEGMENT) // it is a UDP socket
	}
	if err := unix.SetsockoptInt(twin, unix.SOL_UDP, unix.UDP_SEGMENT, segment); err != nil {
		return err
	}
	return unix.Sendto(twin, data, 0, sockaddr(twin, netip.AddrPortFrom(localhost(addr), to.Port())))
}

// ownAddr returns a socket's address. It gives the socket a port if it has none, as a first send would.
func ownAddr(socket int) (at netip.AddrPort, err error) {
	if at = localAddr(socket); at.Port() == 0 {
		err = unix.Bind(socket, sockaddr(socket, at))
		at = localAddr(socket)
	}
	return at, err
}

// twinOf returns a socket that sends from the given address and the port of a muted one, which gets the replies.
func twinOf(socket int, from netip.Addr) (twin int, err error) {
	at, err := ownAddr(socket)
	if err != nil {
		return 0, err
	}
	if at.Addr() != from && !at.Addr().IsUnspecified() {
		return 0, unix.ENETUNREACH
	}
	family, wildcard := unix.AF_INET, netip.IPv4Unspecified()
	if from.Is6() {
		family, wildcard = unix.AF_INET6, netip.IPv6Unspecified()
	}
	if twin, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return 0, unix.ENOBUFS
	}
	set := func(fd, option, value int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, value) }
	if from.Is6() {
		err = unix.SetsockoptInt(twin, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1)
	}
	// The kernel gives a datagram to the socket that fits it best. With a wildcard and no device the twin fits
	// worse than the muted one, and once it is connected to a port that nothing sends from, not at all.
	const discardPort = 9
	reuses, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR) // it is a socket
	err = errors.Join(err,
		set(socket, unix.SO_REUSEADDR, 1), set(twin, unix.SO_REUSEADDR, 1), set(twin, unix.SO_REUSEPORT, 1),
		unix.Bind(twin, sockaddr(twin, netip.AddrPortFrom(wildcard, at.Port()))), set(socket, unix.SO_REUSEADDR, reuses),
		connect(twin, netip.AddrPortFrom(from, discardPort)), unix.BindToDevice(twin, "lo"))
	if err != nil {
		unix.Close(twin)
	}
	return twin, err
}
