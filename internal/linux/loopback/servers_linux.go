package loopback

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/netstat"
)

// servers tells the sandbox's listeners from the host's, with which they share the ports.
type servers struct {
	// mu is held from a look at the kernel's table until own agrees with it.
	mu sync.Mutex
	// own are the inodes of the sockets that init has made listen.
	own map[uint64]bool
}

// look returns the listeners on a port, or on all with 0. The caller holds the lock.
func (s *servers) look(port uint16) (own, hosts []netstat.Socket) {
	open := map[uint64]bool{}
	for _, l := range netstat.Listeners() {
		switch open[l.Inode] = true; {
		case port != 0 && l.Port != port:
		case s.own[l.Inode]:
			own = append(own, l)
		default:
			hosts = append(hosts, l)
		}
	}
	if len(open) > 0 { // or the kernel may not have answered
		maps.DeleteFunc(s.own, func(inode uint64, _ bool) bool { return !open[inode] })
	}
	return own, hosts
}

// mayTake returns a test of whether a socket could get a connection to addr. IPv6's wildcard usually takes both families.
func mayTake(addr netip.Addr) func(netstat.Socket) bool {
	return func(l netstat.Socket) bool {
		return l.Addr == addr || l.Addr.IsUnspecified() && (l.Addr.Is6() || addr.Is4())
	}
}

// find returns where to connect for a loopback address, if a server of the sandbox's would answer and none of the host's could.
func (s *servers) find(to netip.AddrPort) (at netip.AddrPort, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.own) == 0 {
		return at, false
	}
	own, hosts := s.look(to.Port())
	addr := to.Addr()
	if !slices.ContainsFunc(own, func(l netstat.Socket) bool { return l.Addr == addr }) {
		addr = localhost(addr) // the one address of a wildcard that Listen has tried
	}
	return netip.AddrPortFrom(addr, to.Port()), slices.ContainsFunc(own, mayTake(to.Addr())) && !slices.ContainsFunc(hosts, mayTake(addr))
}

// Ports returns those on which the sandbox listens, in order.
func (n *Network) Ports() (ports []uint16) {
	n.servers.mu.Lock()
	defer n.servers.mu.Unlock()
	if len(n.servers.own) == 0 {
		return nil
	}
	own, _ := n.servers.look(0)
	for _, l := range own {
		ports = append(ports, l.Port)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Bind binds a socket to a loopback address, or to a wildcard, which its device narrows to the same.
func (*Network) Bind(socket int, addr netip.AddrPort) error {
	if a := addr.Addr().Unmap(); !a.IsLoopback() && !a.IsUnspecified() {
		return unix.EADDRNOTAVAIL
	}
	// With SO_REUSEADDR, a UDP socket would take what is meant for a server of the host's.
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE) // it is a socket
	if kind == unix.SOCK_DGRAM && addr.Port() != 0 && len(netstat.SocketsAt(addr.Port(), true)) > 0 {
		return unix.EADDRINUSE
	}
	return unix.Bind(socket, sockaddr(socket, addr))
}

// Listen makes a TCP socket a server of the sandbox's, unless its address leads to anything of the host's.
func (n *Network) Listen(socket, backlog int) error {
	s := &n.servers
	s.mu.Lock()
	defer s.mu.Unlock()
	var st unix.Stat_t
	if err := unix.Fstat(socket, &st); err != nil {
		return err
	}
	if at := localAddr(socket); at.Port() == 0 {
		if err := unix.Bind(socket, sockaddr(socket, at)); err != nil {
			return err
		}
	}
	at := localAddr(socket)
	addrs := []netip.Addr{at.Addr()}
	if at.Addr().IsUnspecified() {
		addrs[0] = localhost(at.Addr())
		if only, _ := unix.GetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY); at.Addr().Is6() && only == 0 {
			addrs = append(addrs, localhost(netip.IPv4Unspecified()))
		}
	}
	own, hosts := s.look(at.Port())
	for _, addr := range addrs {
		tried := func(l netstat.Socket) bool { return l.Addr == addr || addr == localhost(addr) && mayTake(addr)(l) }
		if slices.ContainsFunc(hosts, mayTake(addr)) || !slices.ContainsFunc(own, tried) && answers(netip.AddrPortFrom(addr, at.Port())) {
			return unix.EADDRINUSE
		}
	}
	err := unix.Listen(socket, backlog)
	if err == nil {
		if s.own == nil {
			s.own = map[uint64]bool{}
		}
		s.own[st.Ino] = true
	}
	return err
}

// answers reports whether an address with no listener takes a connection all the same. A firewall's rule
// may send it elsewhere, as Docker's does with 127.0.0.11:53, and would do so with a listener there too.
func answers(addr netip.AddrPort) bool {
	fd, err := dial(addr, unix.SOCK_NONBLOCK)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	const patience = 200 // milliseconds; a refusal comes at once
	if !await(fd, unix.POLLOUT, patience) {
		return true
	}
	_, err = unix.Getpeername(fd)
	return err == nil && localAddr(fd) != addr
}
