package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"time"

	"sbx/internal/backend"
	"sbx/internal/cleanup"
	"sbx/internal/egress"
	"sbx/internal/environ"
	"sbx/internal/terminal"
	"sbx/profile"
)

func init() {
	backend.RoleConnect.Serve(2, func(args []string) error { return egress.Pipe(os.Getenv("HTTPS_PROXY"), args[0], args[1]) })
}

func (r *Run) openGateway(user *terminal.Terminal) (err error) {
	o := r.options
	if o.Ask == nil && o.Foreground && user != nil {
		o.Ask = func(ctx context.Context, q egress.Question) egress.Answer { return ask(ctx, user, q) }
	}
	r.gateway, err = egress.New(egress.Options{
		Policy: o.Policy, Env: o.Command.Env, Ask: o.Ask, Live: o.LiveNetwork, Observe: r.messages.observe, Notify: r.messages.notify,
	})
	if err != nil {
		return err
	}
	r.cleanup.Do(r.gateway.Close)
	if o.Offline {
		r.gateway.GoOffline()
	}
	return nil
}

// lastWords is how long delivery goes on after a time-out, a signal or the end of the context.
const lastWords = 500 * time.Millisecond

// deliver passes on what the command sent over the network. A loss is an error
// only where there are no Messages to say it in.
func (r *Run) deliver() error {
	defer r.gateway.Close()
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	// Whoever wants the run over gets that soon, but not at the cost of its last words.
	defer context.AfterFunc(r.hurry, func() { time.AfterFunc(lastWords, func() { cancel(errors.New("the run was cut short")) }) })()
	if err := r.gateway.Drain(ctx); r.options.Messages == nil {
		return err
	}
	return nil
}

// A network joins one sandbox to its gateway.
type network struct {
	backend.Network
	rules   *profile.Network
	gateway *egress.Gateway
	// published listen on the host, for the servers of a sandbox with a loopback of its own.
	published []net.Listener
}

// newNetwork takes the published ports, before the command can start, and puts their closing on undo.
func newNetwork(o Options, g *egress.Gateway, features backend.Features, undo *cleanup.Stack) (*network, error) {
	n := &network{rules: &o.Policy.Network, gateway: g, Network: backend.Network{
		Open: g.Open(), OpensLoopback: g.OpensLoopback(), Live: o.LiveNetwork, Forwards: g.Forwards(), Hosts: g.Hosts(),
		Publish: slices.Compact(slices.Sorted(slices.Values(o.Publish))),
	}}
	if !features.OwnLoopback {
		g.Token = rand.Text() // every process of every user can reach the proxy's port
	}
	for _, port := range n.Publish {
		if port == 0 || features.OwnLoopback && port == backend.ProxyPort || slices.Contains(n.Forwards, backend.Loopback(port)) {
			return nil, fmt.Errorf("cannot publish port %d: inside the sandbox it leads back to the host", port)
		}
		l, err := net.Listen("tcp", backend.Loopback(port).String())
		if err == nil && !features.OwnLoopback {
			// The command will listen there itself, and must not be given somebody else's server. On
			// macOS, listening on one address succeeds even while a server has them all, so that is tried too.
			l.Close()
			l, err = net.Listen("tcp", fmt.Sprint(":", port))
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot publish port %d: %w", port, err)
		case features.OwnLoopback:
			undo.Close(l)
			n.published = append(n.published, l)
		default:
			l.Close()
		}
	}
	return n, nil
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
	g.Publish(n.published, sandbox.Dial)
	g.Go(func() error { return g.Serve(layout.Proxy) })
	for _, l := range layout.Bridges {
		dial := func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }
		g.Go(func() error { return g.ServeBridge(l, dial) })
	}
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
