package sbx

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"sbx/bwrap"
)

// listen opens the published ports on the host, before the command can start.
func (r *run) listen(forwards []netip.AddrPort) (listeners []net.Listener, err error) {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(r.Publish))) {
		if port == 0 || port == bwrap.ProxyPort || slices.Contains(forwards, loopback(port)) {
			return listeners, fmt.Errorf("cannot publish port %d: inside the sandbox it leads back to the host", port)
		}
		l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(loopback(port)))
		if err != nil {
			return listeners, fmt.Errorf("cannot publish port %d: %w", port, err)
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

func (r *run) serve(box *bwrap.Sandbox, published []net.Listener) {
	g := r.gateway
	g.Publish(published, box.Dial)
	g.Go(func() error { return g.Serve(box.Proxies[0]) })
	for _, l := range box.Proxies[1:] {
		dial := func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }
		g.Go(func() error { return g.ServeBridge(l, dial) })
	}
	for _, l := range box.Forwards {
		g.ServeForwarded(l)
	}
	for _, l := range box.Redirects {
		g.Go(func() error { return g.ServeTransparent(l) })
	}
	for _, conn := range box.DNS {
		g.Go(func() error { return g.ServeDNS(conn) })
	}
	for _, l := range box.DNSStreams {
		g.Go(func() error { return g.ServeDNSStream(l) })
	}
}
