package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"slices"
	"time"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/profile"
)

func init() {
	backend.RoleConnect.Serve(2, func(args []string) error { return egress.Pipe(os.Getenv("HTTPS_PROXY"), args[0], args[1]) })
}

// deliveryGrace is how long delivery goes on after a time-out, a signal or the end of the context.
const deliveryGrace = 500 * time.Millisecond

// deliver passes on what was sent over the network, once all the senders have ended.
func (n *network) deliver(hurry context.Context) error {
	defer n.gateway.Close()
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	// Whoever wants the run over gets that soon, but not at the cost of its last words.
	defer context.AfterFunc(hurry, func() { time.AfterFunc(deliveryGrace, func() { cancel(errors.New("the run was cut short")) }) })()
	return n.gateway.Drain(ctx)
}

// A network joins one sandbox to its gateway.
type network struct {
	backend.Network
	rules   *profile.Network
	gateway *egress.Gateway
	// published listen on the host, for the servers of a sandbox with a loopback of its own.
	published []net.Listener
	// forwards listen inside, for the host's ports.
	forwards []net.Listener
	// stale is set while the rules open something that is settled when a sandbox is built.
	stale error
}

// newNetwork takes the published ports, before the command can start, and puts their closing on undo.
func newNetwork(policy *profile.Policy, r Request, g *egress.Gateway, features backend.Features, undo *cleanup.Stack) (*network, error) {
	n := &network{rules: &policy.Network, gateway: g, Network: backend.Network{
		Open: g.Open(), OpensLoopback: g.OpensLoopback(), Live: r.LiveNetwork, Forwards: g.Forwards(), Hosts: g.Hosts(),
		Publish: slices.Compact(slices.Sorted(slices.Values(r.Publish))),
	}}
	if !features.OwnLoopback {
		g.Token = rand.Text() // every process of every user can reach the proxy's port
	}
	for _, port := range n.Publish {
		l, err := n.takePort(port, features)
		if err != nil {
			return nil, err
		} else if l != nil {
			undo.Close(l)
			n.published = append(n.published, l)
		}
	}
	if !features.OwnLoopback { // there is nothing to relay, only a right to listen
		n.Publish = slices.Compact(slices.Sorted(slices.Values(append(n.Publish, policy.Network.Publish...))))
	}
	return n, nil
}

// takePort listens on the host, for a server inside. With no loopback of the sandbox's own, it only checks that the port is free.
func (n *network) takePort(port uint16, features backend.Features) (net.Listener, error) {
	if port == 0 || features.OwnLoopback && port == backend.ProxyPort || slices.Contains(n.Forwards, backend.Loopback(port)) {
		return nil, fmt.Errorf("cannot publish port %d: inside the sandbox it leads back to the host", port)
	}
	l, err := net.Listen("tcp", backend.Loopback(port).String())
	if err == nil && !features.OwnLoopback {
		// The command will listen there itself, and must not be given somebody else's server. On
		// macOS, listening on one address succeeds even while a server has them all, so that is tried too.
		l.Close()
		if l, err = net.Listen("tcp", fmt.Sprint(":", port)); err == nil {
			return nil, l.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot publish port %d: %w", port, err)
	}
	return l, nil
}

// CheckFree fails if a server of the host's has a port that a sandbox which shares its loopback is to listen on.
func CheckFree(port uint16) error {
	_, err := new(network).takePort(port, backend.Features{})
	return err
}

// update moves a kept sandbox to the rules of settings that have been read again.
func (n *network) update(rules *profile.Network, sandbox backend.Sandbox, features backend.Features) error {
	defer n.gateway.ForgetSaved()
	return n.apply(rules, sandbox, features)
}

// apply puts other rules in force. Those that close something hold even if it fails.
func (n *network) apply(rules *profile.Network, sandbox backend.Sandbox, features backend.Features) error {
	if reflect.DeepEqual(rules, n.rules) {
		return n.stale
	}
	g := n.gateway
	g.Reconsider(rules)
	n.rules, n.Forwards, n.stale = rules, g.Forwards(), nil
	if g.Hosts() != n.Hosts || g.OpensLoopback() != n.OpensLoopback {
		n.stale = &backend.StaleError{Why: "the settings about localhost have changed"}
	}
	if !features.OwnLoopback {
		return n.stale
	}
	addrOf := func(l net.Listener) netip.AddrPort { return l.Addr().(*net.TCPAddr).AddrPort() }
	n.forwards = slices.DeleteFunc(n.forwards, func(l net.Listener) bool { return !slices.Contains(n.Forwards, addrOf(l)) && l.Close() == nil })
	for _, addr := range n.Forwards {
		if slices.ContainsFunc(n.forwards, func(l net.Listener) bool { return addrOf(l) == addr }) {
			continue
		}
		// If a server inside has the port, or the host has no IPv6, the proxy still leads there.
		if l, err := sandbox.Listen(addr); err == nil {
			n.forwards = append(n.forwards, l)
			g.ServeForwarded(l)
		}
	}
	return n.stale
}

// proxies returns the URLs by which a command reaches sbx's proxy, or the user's own.
func (n *network) proxies(layout backend.Layout) environ.Proxies {
	to := func(scheme string, own uint16) *url.URL {
		u := &url.URL{Scheme: scheme, Host: layout.Proxy.Addr().String()}
		if own != 0 {
			u.Host = backend.Loopback(own).String()
		} else if n.gateway.Token != "" {
			u.User = url.UserPassword("sbx", n.gateway.Token)
		}
		return u
	}
	return environ.Proxies{HTTP: to("http", n.rules.HTTPProxyPort), SOCKS: to("socks5h", n.rules.SOCKSProxyPort), OwnSOCKS: n.rules.SOCKSProxyPort != 0}
}

func (n *network) serve(sandbox backend.Sandbox) {
	g, layout := n.gateway, sandbox.Layout()
	for _, l := range n.published {
		if layout.SharesPorts { // the server takes the port itself
			l.Close()
		} else {
			g.Publish(l, sandbox.Dial)
		}
	}
	g.Go(func() error { return g.Serve(layout.Proxy) })
	for _, l := range layout.Bridges {
		dial := func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }
		g.Go(func() error { return g.ServeBridge(l, dial) })
	}
	n.forwards = slices.Clone(layout.Forwards)
	for _, l := range layout.Forwards {
		g.ServeForwarded(l)
	}
	for _, l := range layout.Redirects {
		g.Go(func() error { return g.ServeTransparent(l) })
	}
	for _, conn := range layout.DNS {
		g.Go(func() error { return g.ServeDNS(conn) })
	}
	for _, l := range layout.DNSStreams {
		g.Go(func() error { return g.ServeDNSStream(l) })
	}
}
