// Package netns sets up a sandbox's network namespace, which has no way out. It
// opens sockets in there for the launcher to serve, and that is the only egress.
package netns

import (
	"errors"
	"fmt"
	"net/netip"

	"sbx/internal/backend"

	"golang.org/x/sys/unix"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

const dnsPort = 53

// A Config says which sockets to open.
type Config struct {
	// Bridges and Forwards are loopback addresses. The proxy's own is always opened.
	Bridges, Forwards []netip.AddrPort
	// Redirects are the requests that send all other TCP to the launcher, or nil.
	Redirects *Redirects
}

// A Role says how the launcher is to serve a socket.
type Role int

// The roles.
const (
	Proxy Role = iota
	Bridge
	Forward
	Redirect
	DNS
	DNSStream
)

// Sockets are those that listen inside, and the role of each.
type Sockets struct {
	FDs   []int
	Roles []Role
	// NoRedirect says why clients that ignore the proxy variables will fail, or is "".
	NoRedirect string
}

// Listen opens the sockets. The resolver and the redirect need capabilities.
func Listen(config Config, capable bool) (*Sockets, error) {
	s := &Sockets{}
	err := s.listen(Proxy, backend.Loopback(backend.ProxyPort))
	for _, addr := range config.Bridges {
		err = errors.Join(err, s.listen(Bridge, addr))
	}
	if err != nil {
		return nil, err
	}
	for _, addr := range config.Forwards {
		if port := addr.Port(); port == backend.ProxyPort || port == redirectPort {
			return nil, fmt.Errorf("cannot open the host's port %d: sbx uses it inside the sandbox", port)
		}
		// A host may lack IPv6, and a low port needs a capability. The proxy still leads there.
		if err := s.listen(Forward, addr); err != nil && !addr.Addr().Is6() && !errors.Is(err, unix.EACCES) {
			return nil, err
		}
	}
	if !capable {
		s.NoRedirect = "this host gives the sandbox no capabilities in its own namespaces"
		return s, nil
	}
	resets()
	_ = s.listen(DNSStream, backend.Loopback(dnsPort)) // the port may be one of Forwards, and every answer fits a datagram
	if err = s.listen(DNS, backend.Loopback(dnsPort)); err == nil && config.Redirects != nil {
		err = s.redirect(config.Redirects)
	}
	if err != nil {
		s.NoRedirect = err.Error()
	}
	return s, nil
}

// ListenAt opens one more stream socket.
func ListenAt(addr netip.AddrPort) (fd int, err error) {
	var s Sockets
	if err := s.listen(Forward, addr); err != nil {
		return 0, err
	}
	return s.FDs[0], nil
}

func (s *Sockets) redirect(redirects *Redirects) error {
	if err := s.listen(Redirect, netip.AddrPortFrom(loopback4, redirectPort)); err != nil {
		return err
	}
	return redirects.apply(s.listen(Redirect, netip.AddrPortFrom(loopback6, redirectPort)) == nil)
}

func (redirects *Redirects) apply(hasIPv6 bool) error {
	r := redirects.IPv4
	if hasIPv6 {
		r = redirects.Both
	}
	if err := askKernel(unix.NETLINK_NETFILTER, r.Rules); err != nil && redirects.Simpler != nil {
		return redirects.Simpler.apply(hasIPv6)
	} else if err != nil {
		return fmt.Errorf("nftables TPROXY: %w", err)
	}
	if err := askKernel(unix.NETLINK_ROUTE, r.Routes); err != nil {
		return fmt.Errorf("adding the routes: %w", err)
	}
	return nil
}

func (s *Sockets) listen(role Role, addr netip.AddrPort) error {
	kind := unix.SOCK_STREAM
	if role == DNS {
		kind = unix.SOCK_DGRAM
	}
	fd, sockaddr, err := socketFor(addr, kind)
	if err != nil {
		return err
	}
	switch {
	case role == DNS:
	case role != Redirect:
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // a server may have had the port a moment ago
	case addr.Addr().Is4():
		err = unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1)
	default:
		err = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_TRANSPARENT, 1)
	}
	if err == nil && role == Redirect { // or a connection that has ended would keep a server inside off its port for a minute
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(fd, sockaddr)
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return fmt.Errorf("listening on %v: %w", addr, err)
	}
	s.FDs, s.Roles = append(s.FDs, fd), append(s.Roles, role)
	return nil
}

func socketFor(addr netip.AddrPort, kind int) (int, unix.Sockaddr, error) {
	if addr.Addr().Is4() {
		fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
		return fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}, err
	}
	fd, err := unix.Socket(unix.AF_INET6, kind|unix.SOCK_CLOEXEC, 0)
	return fd, &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}, err
}

// Dial connects to a server of the command's, on either loopback address.
func Dial(port uint16) (fd int, ok bool) {
	for _, addr := range []netip.Addr{loopback4, loopback6} {
		fd, sockaddr, err := socketFor(netip.AddrPortFrom(addr, port), unix.SOCK_STREAM)
		if err != nil {
			continue
		}
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Connect(fd, sockaddr)
		}
		if err == nil {
			return fd, true
		}
		unix.Close(fd)
	}
	return 0, false
}
