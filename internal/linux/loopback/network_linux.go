// Package loopback is the network of a sandbox that has no namespace for one. Init makes each of the command's
// sockets, tied to the loopback device, and binds and connects them for it. A connection goes to a server of the
// sandbox's own, or else init accepts it and passes it to the launcher, with the address that was dialled.
// So the proxy has no port that another process could use.
package loopback

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/netns"
)

// ResolvConf has names looked up by TCP, since not every host lets init answer a datagram from port 53.
const ResolvConf = "nameserver 127.0.0.1\noptions use-vc\n"

const dnsPort = 53

// A Config says which connections go to the launcher. The fields are those of [backend.Network] and [netns.Config].
type Config struct {
	Bridges, Forwards, Askable []netip.AddrPort
	Open, OpensLoopback        bool
}

// A Network serves the TCP and UDP sockets of one sandbox.
type Network struct {
	Config
	// IsOwn reports whether the UDP socket with that inode is the sandbox's.
	IsOwn func(inode uint64) bool
	// datagrams is held to look at the UDP sockets on a port, and while one of init's own is among them.
	datagrams sync.Mutex
	lookups   atomic.Int32
	servers   servers
	diverter  diverter

	// mu guards the rest.
	mu sync.Mutex
	// ways lead to the launcher's listeners. That of the zero address takes the connections to other machines.
	ways    map[netip.AddrPort]*way
	refused map[uint16]bool
}

// New returns a Network, and the sockets from which the launcher makes each [Listener].
func New(config Config) (*Network, *netns.Sockets, error) {
	n := &Network{Config: config, ways: map[netip.AddrPort]*way{}, refused: map[uint16]bool{}}
	sockets := &netns.Sockets{}
	var err error
	offer := func(role netns.Role, addrs ...netip.AddrPort) {
		for _, addr := range addrs {
			fd, offerErr := n.ListenAt(addr)
			if offerErr == nil {
				sockets.FDs, sockets.Roles = append(sockets.FDs, fd), append(sockets.Roles, role)
			} else if !errors.Is(offerErr, unix.EADDRINUSE) { // the first to name an address has it
				err = offerErr
			}
		}
	}
	offer(netns.Proxy, backend.Loopback(backend.ProxyPort))
	offer(netns.Bridge, config.Bridges...)
	offer(netns.Forward, config.Forwards...)
	offer(netns.DNSStream, backend.Loopback(dnsPort))
	if config.Open {
		offer(netns.Redirect, netip.AddrPort{})
	}
	return n, sockets, err
}

// ListenAt leads the connections to addr to the launcher, for as long as that keeps the returned socket open.
func (n *Network) ListenAt(addr netip.AddrPort) (fd int, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.ways[addr]; old != nil && old.isOpen() {
		return 0, unix.EADDRINUSE
	} else if old != nil {
		old.Close()
	}
	w, fd, err := newWay(addr)
	if n.ways[addr] = w; err != nil {
		delete(n.ways, addr)
	}
	return fd, err
}

// wayTo returns nil if the launcher does not listen at addr.
func (n *Network) wayTo(addr netip.AddrPort) *way {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.ways[addr]; w != nil && w.isOpen() {
		return w
	}
	return nil
}

// Connect connects a TCP socket.
func (n *Network) Connect(socket int, to netip.AddrPort) error {
	addr := to.Addr().Unmap()
	if addr.IsUnspecified() {
		addr = localhost(addr)
	}
	to = netip.AddrPortFrom(addr, to.Port())
	elsewhere := n.wayTo(netip.AddrPort{})
	if !addr.IsLoopback() {
		if elsewhere == nil {
			return unix.ENETUNREACH
		}
		return n.diverter.divert(socket, to, elsewhere)
	}
	if to != backend.Loopback(backend.ProxyPort) {
		if at, ok := n.servers.find(to); ok {
			return n.servers.connect(socket, at)
		}
	}
	if w := n.wayTo(to); w != nil {
		return n.diverter.divert(socket, to, w)
	} else if elsewhere != nil && (n.OpensLoopback || slices.Contains(n.Askable, to)) {
		return n.diverter.divert(socket, to, elsewhere)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refused[to.Port()] = true
	return unix.ECONNREFUSED
}

// RefusedPorts returns, in order, the ports that have refused a connection since it was last called.
func (n *Network) RefusedPorts() []uint16 {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer clear(n.refused)
	return slices.Sorted(maps.Keys(n.refused))
}

// Dial connects to a server of the command's, on either loopback address.
func (n *Network) Dial(port uint16) (fd int, ok bool) {
	for _, addr := range backend.Loopbacks(port) {
		if _, own := n.servers.find(addr); !own {
			continue
		}
		if fd, err := dial(addr, 0); err == nil {
			return fd, true
		}
	}
	return 0, false
}
