package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"sbx/hostport"
	"sbx/netproxy"
	"sbx/profile"
)

// bridges are the listeners whose connections are relayed with no decision.
type bridges struct {
	once    sync.Once
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (b *bridges) context() context.Context {
	b.once.Do(func() { b.ctx, b.cancel = context.WithCancel(context.Background()) })
	return b.ctx
}

func (b *bridges) close() {
	b.context()
	b.cancel()
	b.running.Wait()
}

// Go runs one of the proxy's Serve methods in the background.
func (g *Gateway) Go(serve func() error) {
	g.bridges.running.Go(func() {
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
		g.Bridge(l, func() (net.Conn, error) { return dialInside(t.Port) })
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

// Bridge relays each connection on l to one from dial, in the background.
func (g *Gateway) Bridge(l net.Listener, dial func() (net.Conn, error)) {
	ctx := g.bridges.context()
	context.AfterFunc(ctx, func() { l.Close() })
	g.bridges.running.Go(func() {
		for {
			client, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(50 * time.Millisecond) // out of descriptors, for now
				continue
			}
			g.bridges.running.Go(func() {
				defer client.Close()
				server, err := dial()
				if err != nil {
					return
				}
				defer server.Close()
				defer context.AfterFunc(ctx, func() { client.Close(); server.Close() })()
				netproxy.Relay(client, server)
			})
		}
	})
}
