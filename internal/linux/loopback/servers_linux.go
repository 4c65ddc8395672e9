package loopback

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

// connect connects to what find has returned. If the server's queue is full, the kernel tries again later,
// when a server of the host's may have the port. So such a handshake is ended with the server, or after a while.
func (s *servers) connect(socket int, to netip.AddrPort) error {
	const pause, patience = 20 * time.Millisecond, 10 * time.Second
	watched, err := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return unix.ENOBUFS
	}
	abort := func() {
		if isConnecting(watched) {
			_ = unix.Shutdown(watched, unix.SHUT_RDWR) // it may have just failed
		}
	}
	var returned atomic.Bool
	watch := time.AfterFunc(pause, func() {
		defer unix.Close(watched)
		// Many watchers would wait for each other in find, so the deadline has a timer of its own.
		aborted := make(chan struct{})
		deadline := time.AfterFunc(patience, func() { abort(); close(aborted) })
		for ; !returned.Load() || isConnecting(watched); time.Sleep(pause) {
			if _, own := s.find(to); !own {
				abort()
			}
		}
		if !deadline.Stop() {
			<-aborted
		}
	})
	err = connect(socket, to)
	if returned.Store(true); !isConnecting(socket) && watch.Stop() {
		unix.Close(watched)
	}
	return err
}

func isConnecting(socket int) bool {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.State == unix.BPF_TCP_SYN_SENT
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
func (n *Network) Bind(socket int, addr netip.AddrPort) error {
	if a := addr.Addr().Unmap(); !a.IsLoopback() && !a.IsUnspecified() {
		return unix.EADDRNOTAVAIL
	}
	// With SO_REUSEADDR or SO_REUSEPORT, it could take what is meant for a server of the host's.
	switch kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); { // it is a socket
	case addr.Port() == 0:
	case kind == unix.SOCK_DGRAM:
		n.datagrams.Lock()
		defer n.datagrams.Unlock()
		if _, hosts := n.datagramsAt(addr.Port()); hosts {
			return unix.EADDRINUSE
		}
	default:
		n.servers.mu.Lock()
		_, hosts := n.servers.look(addr.Port())
		n.servers.mu.Unlock()
		for _, a := range served(socket, addr.Addr().Unmap()) {
			if slices.ContainsFunc(hosts, mayTake(a)) {
				return unix.EADDRINUSE
			}
		}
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
	own, hosts := s.look(at.Port())
	for _, addr := range served(socket, at.Addr()) {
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

// served returns the addresses at which a socket that is bound to addr is dialled.
func served(socket int, addr netip.Addr) []netip.Addr {
	if !addr.IsUnspecified() {
		return []netip.Addr{addr}
	} else if only, _ := unix.GetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY); addr.Is6() && only == 0 {
		return []netip.Addr{localhost(addr), localhost(netip.IPv4Unspecified())}
	}
	return []netip.Addr{localhost(addr)}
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
