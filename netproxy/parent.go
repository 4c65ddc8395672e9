package netproxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"sbx/netproxy/hostport"
)

// A Parent is the proxy, or pair of proxies, that allowed traffic must use.
type Parent struct {
	proxyFor func(*url.URL) (*url.URL, error)
}

// NewParent takes the values of HTTP_PROXY, HTTPS_PROXY and NO_PROXY. The first
// carries requests for http:// URLs and the second everything else. Each is an
// http, https or socks5 URL, with an optional user and password, or is empty. Loopback
// is always reached directly. No error quotes a URL.
func NewParent(httpProxy, httpsProxy, noProxy string) (*Parent, error) {
	config := httpproxy.Config{HTTPProxy: httpProxy, HTTPSProxy: httpsProxy, NoProxy: noProxy}
	// httpproxy would ignore a bad URL, and traffic would go around the parent.
	for _, raw := range []*string{&config.HTTPProxy, &config.HTTPSProxy} {
		if *raw == "" {
			continue
		}
		if !strings.Contains(*raw, "://") {
			*raw = "http://" + *raw
		}
		u, err := url.Parse(*raw)
		if err == nil {
			_, err = parentTarget(u)
		}
		// An unescaped "/" in a password would make its start pass for a port.
		if err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return nil, errors.New("invalid parent proxy: want http://[user:password@]host[:port], or https:// or socks5://")
		}
	}
	return &Parent{config.ProxyFunc()}, nil
}

func parentTarget(u *url.URL) (hostport.Target, error) {
	port := defaultPort(u.Scheme)
	if isSOCKS(u) {
		port = socksPort
	} else if port == 0 {
		return hostport.Target{}, errors.New("unsupported scheme")
	}
	return hostport.Parse(u.Host, port)
}

const socksPort = 1080

// isSOCKS takes both schemes alike: the parent resolves the name.
func isSOCKS(u *url.URL) bool { return u != nil && (u.Scheme == "socks5" || u.Scheme == "socks5h") }

// choose returns the proxy that carries t, or nil.
func (p *Parent) choose(t hostport.Target, plain bool) (*url.URL, error) {
	if p == nil || t.Host.IsLocalhost() {
		return nil, nil
	}
	u := url.URL{Scheme: "https", Host: t.String()}
	if plain {
		u.Scheme = "http"
	}
	return p.proxyFor(&u)
}

// asRequests reports whether a parent takes the route's requests as they are, with no tunnel.
func (r route) asRequests() bool { return r.plain && r.isChained() && !isSOCKS(r.parent) }

// user returns the parent's credentials, or nil.
func (r route) user() *url.Userinfo {
	if r.parent == nil {
		return nil
	}
	return r.parent.User
}

func (p *Proxy) dialParent(ctx context.Context, r route) (_ net.Conn, err error) {
	defer func() {
		if err != nil {
			p.unreachable(fmt.Errorf("cannot connect to %s: %w", r.target, err))
		}
	}()
	conn, err := p.reachParent(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("parent proxy: %w", err)
	}
	if r.asRequests() {
		return conn, nil
	}
	var tunnel net.Conn
	if isSOCKS(r.parent) {
		tunnel, err = conn, connectSOCKS(ctx, conn, r)
	} else {
		tunnel, err = Connect(ctx, conn, r.target, r.user())
	}
	if err == nil {
		return tunnel, nil
	}
	_ = conn.Close()
	if refused, ok := errors.AsType[*ConnectError](err); ok {
		return nil, parentRefused(refused.Status)
	}
	return nil, fmt.Errorf("parent proxy: %w", err)
}

// dialled is a dialler whose connection is already made.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }

// connectSOCKS turns conn, which leads to the parent, into a tunnel.
func connectSOCKS(ctx context.Context, conn net.Conn, r route) error {
	var auth *proxy.Auth
	if user := r.user(); user != nil {
		auth = &proxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	dialer, err := proxy.SOCKS5("tcp", r.parent.Host, auth, dialled{conn})
	if err == nil {
		_, err = dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", r.target.String())
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}

const squidErrorHeader = "X-Squid-Error"

// isParentError picks out a parent's own error pages, which may quote the request, password and all.
func isParentError(status int, squidError string) bool {
	return status == http.StatusProxyAuthRequired || squidError != ""
}

// parentRefused leaves out the parent's own words, which may quote the password.
func parentRefused(status int) error {
	return fmt.Errorf("the parent proxy answered %d %s", status, http.StatusText(status))
}

func (p *Proxy) reachParent(ctx context.Context, r route) (net.Conn, error) {
	if r.socket != "" {
		return new(net.Dialer).DialContext(ctx, "unix", r.socket)
	}
	t, err := parentTarget(r.parent)
	if err != nil {
		return nil, err
	}
	addrs, err := p.resolve(ctx, t.Host)
	if err != nil {
		return nil, err
	}
	conn, err := p.dialFirst(ctx, addrs, t.Port)
	if err != nil || r.parent.Scheme != "https" {
		return conn, err
	}
	return p.startTLS(ctx, conn, t.Host)
}

// An upstream is a connection to a server, which ends when the Proxy does.
type upstream struct {
	*wire
	// socket is what lies under the wire, to which TLS may be added.
	socket net.Conn
	name   string
	forget func()
}

func (p *Proxy) newUpstream(conn net.Conn, name string) *upstream {
	w := newWire(conn)
	u := &upstream{wire: w, socket: w.socket(), name: name}
	stop := context.AfterFunc(p.ctx, func() {
		if p.drained.Load() {
			_ = u.socket.Close() // the kernel still has to send again what the network drops
		} else {
			w.reset()
		}
	})
	u.forget = func() {
		stop()
		p.change(func() { delete(p.servers, u) })
	}
	p.change(func() { p.servers[u] = true })
	return u
}

// NetConn leads [wire.socket] to the socket.
func (u *upstream) NetConn() net.Conn { return u.socket }

func (u *upstream) Close() error {
	u.forget()
	return u.wire.Close()
}

func (u *upstream) close() { _ = u.Close() }
