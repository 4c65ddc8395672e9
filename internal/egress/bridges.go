package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"sbx/netproxy/hostport"
	"sbx/profile"
)

// Go runs one of the proxy's Serve methods in the background.
func (g *Gateway) Go(serve func() error) {
	g.Proxy.Go(func() {
		if err := serve(); err != nil && !errors.Is(err, net.ErrClosed) {
			g.options.Notify(profile.Notice{Text: "the proxy stopped listening: " + err.Error()})
		}
	})
}

// Publish relays each connection on the listeners, which are the host's, to the
// same port inside. It comes before anything is served.
func (g *Gateway) Publish(listeners []net.Listener, dialInside func(port uint16) (net.Conn, error)) {
	var published []hostport.Target
	for _, l := range listeners {
		t := targetOf(l.Addr().(*net.TCPAddr).AddrPort())
		published = append(published, t)
		g.Go(func() error { return g.ServePublished(l, func() (net.Conn, error) { return dialInside(t.Port) }) })
	}
	if published == nil || g.Dial != nil {
		return
	}
	// With all of localhost allowed and no server inside yet, a connection would go round without end.
	g.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		if slices.Contains(published, targetOf(addr)) {
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	}
}
