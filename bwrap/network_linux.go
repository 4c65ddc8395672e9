package bwrap

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

const dnsPort = 53

type networkResult struct {
	err error
	// noRedirect is why clients that ignore the proxy variables will fail.
	noRedirect string
}

// openNetwork opens sockets in the sandbox's network namespace, which has no
// way out, and passes them to the launcher. That is the only egress.
func (in *initProcess) openNetwork() networkResult {
	result := in.listenAll()
	if result.err == nil {
		result.err = in.handOver()
	}
	return result
}

// A socket listens inside the sandbox, for the launcher to serve.
type socket struct {
	role socketRole
	fd   int
}

// handOver sends as few messages as it can, since each one wakes the launcher.
func (in *initProcess) handOver() error {
	for sockets := range slices.Chunk(in.listening, maxFDs) {
		m := message{kind: msgSockets}
		for _, s := range sockets {
			m.text, m.fds = m.text+string(rune(s.role)), append(m.fds, s.fd)
		}
		err := in.launcher.send(m)
		m.closeFDs()
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *initProcess) listenAll() (result networkResult) {
	for _, addr := range in.Network.Proxies {
		if result.err = in.listen(roleProxy, addr); result.err != nil {
			return result
		}
	}
	for _, addr := range in.Network.Forwards {
		if port := addr.Port(); port == ProxyPort || port == redirectPort {
			return networkResult{err: fmt.Errorf("cannot open the host's port %d: sbx uses it inside the sandbox", port)}
		}
		// A host may lack IPv6, and a low port needs a capability. The proxy still leads there.
		err := in.listen(roleForward, addr)
		if err != nil && !addr.Addr().Is6() && !errors.Is(err, unix.EACCES) {
			return networkResult{err: err}
		}
	}
	if !in.Capable {
		return networkResult{noRedirect: "this host gives the sandbox no capabilities in its own namespaces"}
	}
	dns := netip.AddrPortFrom(loopback4, dnsPort)
	_ = in.listen(roleDNSStream, dns) // the port may be one of Forwards, and every answer fits a datagram
	err := in.listen(roleDNS, dns)
	if err == nil && in.Network.Redirect {
		err = in.redirect()
	}
	if err != nil {
		result.noRedirect = err.Error()
	}
	return result
}

func (in *initProcess) redirect() error {
	if err := in.listen(roleRedirect, netip.AddrPortFrom(loopback4, redirectPort)); err != nil {
		return err
	}
	r := in.Redirects.Both
	if in.listen(roleRedirect, netip.AddrPortFrom(loopback6, redirectPort)) != nil {
		r = in.Redirects.IPv4
	}
	if err := askKernel(unix.NETLINK_NETFILTER, r.Rules); err != nil {
		return fmt.Errorf("nftables TPROXY: %w", err)
	}
	if err := askKernel(unix.NETLINK_ROUTE, r.Routes); err != nil {
		return fmt.Errorf("adding the routes: %w", err)
	}
	return nil
}

func (in *initProcess) listen(role socketRole, addr netip.AddrPort) error {
	kind := unix.SOCK_STREAM
	if role == roleDNS {
		kind = unix.SOCK_DGRAM
	}
	fd, sockaddr, err := socketFor(addr, kind)
	if err != nil {
		return err
	}
	switch {
	case role != roleRedirect:
	case addr.Addr().Is4():
		err = unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1)
	default:
		err = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_TRANSPARENT, 1)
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
	in.listening = append(in.listening, socket{role, fd})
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

// dialInside connects to a server of the command's, and answers with the
// socket. It answers with nothing if there is no server.
func dialInside(answer channel, port uint16) {
	defer answer.close()
	for _, addr := range []netip.Addr{loopback4, loopback6} {
		fd, sockaddr, err := socketFor(netip.AddrPortFrom(addr, port), unix.SOCK_STREAM)
		if err != nil {
			continue
		}
		err = restarting(func() error { return unix.Connect(fd, sockaddr) })
		if err == nil {
			err = answer.send(message{kind: msgSockets, fds: []int{fd}})
		}
		unix.Close(fd)
		if err == nil {
			return
		}
	}
}
