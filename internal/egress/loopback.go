package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/backend"
	"sbx/internal/netstat"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// Forwards returns the loopback addresses that lead to the same ones on the host.
func (g *Gateway) Forwards() []netip.AddrPort {
	n := g.network.Load()
	var forwards []netip.AddrPort
	for _, port := range n.LocalPorts() {
		forwards = append(forwards, backend.Loopbacks(port)...)
	}
	for _, r := range n.Allow {
		host, _ := r.Pattern.Host()
		addr := netip.AddrPortFrom(host.Addr(), r.Pattern.Port())
		if addr.Addr().IsLoopback() && addr.Port() != 0 && !slices.Contains(forwards, addr) && n.CheckConnect(targetOf(addr)).Allowed() {
			forwards = append(forwards, addr)
		}
	}
	return forwards
}

func targetOf(addr netip.AddrPort) hostport.Target {
	return hostport.Target{Host: hostport.FromAddr(addr.Addr()), Port: addr.Port()}
}

// OpensLoopback reports whether an entry opens every port of a loopback address.
func (g *Gateway) OpensLoopback() bool {
	n := g.network.Load()
	for _, r := range n.Allow {
		host, _ := r.Pattern.Host()
		if r.Pattern.Port() == 0 && (host.Name() == "localhost" || host.Addr().IsLoopback()) && n.CheckName(host).Allowed() {
			return true
		}
	}
	return false
}

// maxAskable bounds what a start pays for a host with many servers.
const maxAskable = 50

// Askable returns the host's present servers at localhost that a person could be asked about, less those on the published ports.
func (g *Gateway) Askable(published []uint16) []netip.AddrPort {
	n := g.network.Load()
	addrs := slices.DeleteFunc(netstat.Localhost(), func(addr netip.AddrPort) bool {
		return n.CheckConnect(targetOf(addr)).Verdict != profile.Ask || slices.Contains(published, addr.Port())
	})
	return addrs[:min(len(addrs), maxAskable)]
}

// ServeForwarded serves a listener at one of Forwards, in the background.
func (g *Gateway) ServeForwarded(l net.Listener) {
	t := targetOf(l.Addr().(*net.TCPAddr).AddrPort())
	if t.Host.IsSelf() {
		t.Host, _ = hostport.ParseHost("localhost") // the server may listen on either
	}
	g.Go(func() error { return g.ServeForward(l, t) })
}

// Hosts returns the sandbox's /etc/hosts. It keeps only the names for servers
// inside, so that every other name comes to the stub resolver.
func (g *Gateway) Hosts() string {
	hostname, _ := os.Hostname() // "" adds nothing
	var b strings.Builder
	b.WriteString("127.0.0.1 localhost\n::1 localhost\n")
	outside, _ := os.ReadFile("/etc/hosts") // a host need not have one
	const maxLines = 200                    // block lists run to many thousands
	lines := 0
	for line := range strings.Lines(string(outside) + "\n127.0.0.1 " + hostname) {
		line, _, _ = strings.Cut(line, "#")
		if !strings.HasPrefix(line, "127.") && !strings.HasPrefix(line, "::1") || lines > maxLines && !strings.HasSuffix(line, hostname) {
			continue
		}
		lines++
		fields := strings.Fields(line)
		for _, name := range fields[1:] {
			if host, err := hostport.ParseHost(name); err == nil && name != "localhost" && !g.network.Load().CheckName(host).Allowed() {
				b.WriteString(fields[0] + " " + name + "\n")
			}
		}
	}
	return b.String()
}

// Go runs one of the proxy's Serve methods in the background.
func (g *Gateway) Go(serve func() error) {
	g.Proxy.Go(func() {
		if err := serve(); err != nil && !errors.Is(err, net.ErrClosed) {
			g.options.Notify(profile.Notice{Text: "the proxy stopped listening: " + err.Error()})
		}
	})
}

// Publish relays each connection on l, which is the host's, to the same port inside, until l is closed.
func (g *Gateway) Publish(l net.Listener, dialInside func(port uint16) (net.Conn, error)) {
	t := targetOf(l.Addr().(*net.TCPAddr).AddrPort())
	g.published.Store(t, l)
	g.Go(func() error {
		defer g.published.CompareAndDelete(t, l)
		return g.ServePublished(l, func() (net.Conn, error) { return dialInside(t.Port) })
	})
}

// dialUnpublished refuses a published port. With all of localhost allowed and no server inside, a connection would go round without end.
func (g *Gateway) dialUnpublished(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if _, published := g.published.Load(targetOf(addr)); published {
		return nil, syscall.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}
