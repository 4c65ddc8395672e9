package netproxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"time"

	"sbx/netproxy/hostport"
)

// attemptDelay is the head start of each address over the next (RFC 8305, section 5).
const attemptDelay = 250 * time.Millisecond

// A route is an allowed target and the one way to reach it.
type route struct {
	target   hostport.Target
	plain    bool      // it carries requests for http:// URLs, which a parent takes without CONNECT
	deadline time.Time // for connecting

	addrs  []netip.Addr // the addresses that passed CheckAddr
	parent *url.URL     // or a parent proxy
	socket string       // or one on a Unix socket
}

func (r route) isChained() bool { return r.parent != nil || r.socket != "" }

// authorize decides on t and finds its route. The caller reports a refusal.
func (s *session) authorize(t hostport.Target, plain bool) (route, error) {
	s.change(func() { s.out.to = t.String() })
	v := s.decide(t)
	if !v.Allowed {
		return route{}, forbidden(t, v)
	}
	r, err := s.findRoute(t, plain)
	if asRefusal(err) == nil {
		s.observe(Event{Protocol: s.protocol, Target: t, Verdict: v})
	}
	return r, err
}

// chain returns a route with the parent that carries t, if one does.
func (p *Proxy) chain(t hostport.Target, plain bool) (route, error) {
	r := route{target: t, plain: plain, deadline: time.Now().Add(DialTimeout)}
	if p.ParentSocket != nil {
		r.socket = p.ParentSocket(t)
	}
	var err error
	if r.socket == "" {
		r.parent, err = p.Parent.choose(t, plain)
	}
	return r, err
}

func (p *Proxy) findRoute(t hostport.Target, plain bool) (route, error) {
	r, err := p.chain(t, plain)
	if err != nil || r.isChained() {
		return r, err
	}
	if addr := t.Host.Addr(); addr.IsValid() {
		r.addrs = []netip.Addr{addr}
		return r, nil
	}
	if p.CheckAddr == nil {
		return r, forbidden(t, Verdict{Reason: "no policy for addresses"})
	}
	ctx, cancel := context.WithDeadline(p.ctx, r.deadline)
	defer cancel()
	addrs, err := p.resolve(ctx, t.Host)
	if err != nil {
		return r, err
	}
	var firstRefusal *refusal
	for _, addr := range addrs {
		if v := p.CheckAddr(t, addr.Unmap()); v.Allowed {
			r.addrs = append(r.addrs, addr.Unmap())
		} else if firstRefusal == nil {
			firstRefusal = forbidden(t, v)
		}
	}
	if len(r.addrs) == 0 {
		return r, firstRefusal
	}
	return r, nil
}

// resolve returns at least one address, or an error.
func (p *Proxy) resolve(ctx context.Context, h hostport.Host) (addrs []netip.Addr, err error) {
	switch {
	case h.Addr().IsValid():
		addrs = []netip.Addr{h.Addr()}
	case h.IsLocalhost(): // never a question for DNS (RFC 6761, section 6.3)
		addrs = []netip.Addr{loopback4(), netip.IPv6Loopback()}
	case p.Resolve != nil:
		addrs, err = p.Resolve(ctx, h.Name())
	default:
		addrs, err = p.lookups.resolve(ctx, h.Name(), time.Now(), lookUp)
	}
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(dnsErr.Err) // without the address of the host's resolver
	} else if err == nil && len(addrs) == 0 {
		err = errors.New("no addresses")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %s: %w", h, err)
	}
	return addrs, nil
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (p *Proxy) dial(r route) (*upstream, error) {
	ctx, cancel := context.WithDeadline(p.ctx, r.deadline)
	defer cancel()
	var conn net.Conn
	var err error
	if r.isChained() {
		conn, err = p.dialParent(ctx, r)
	} else {
		conn, err = p.dialFirst(ctx, r.addrs, r.target.Port)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", r.target, err)
	}
	return p.newUpstream(conn, r.target.String()), nil
}

// dial makes the server the session's own.
func (s *session) dial(r route) (*upstream, error) {
	server, err := s.Proxy.dial(r)
	s.change(func() { s.out.server = server })
	return server, err
}

// dialFirst returns a connection to whichever address answers first.
func (p *Proxy) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	if len(addrs) == 1 {
		return p.dialOne(ctx, netip.AddrPortFrom(addrs[0], port))
	}
	type result struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result)
	var firstErr error
	for left, running := alternate(addrs), 0; len(left) > 0 || running > 0; {
		var next <-chan time.Time
		if len(left) > 0 {
			addr := netip.AddrPortFrom(left[0], port)
			left, running, next = left[1:], running+1, time.After(attemptDelay)
			p.running.Go(func() {
				conn, err := p.dialOne(ctx, addr)
				select {
				case results <- result{conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			})
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, nil
			}
			running, firstErr = running-1, cmp.Or(firstErr, r.err)
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, firstErr
}

// alternate interleaves the address families (RFC 8305, section 4).
func alternate(addrs []netip.Addr) []netip.Addr {
	var same, other, all []netip.Addr
	for _, addr := range addrs {
		if addr.Is4() == addrs[0].Is4() {
			same = append(same, addr)
		} else {
			other = append(other, addr)
		}
	}
	for len(same) > 0 {
		all = append(all, same[0])
		same, other = other, same[1:]
	}
	return append(all, other...)
}

func (p *Proxy) dialOne(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if p.Dial != nil {
		return p.Dial(ctx, addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}

// startTLS verifies that conn leads to h. It closes conn if it fails.
func (p *Proxy) startTLS(ctx context.Context, conn net.Conn, h hostport.Host) (net.Conn, error) {
	client := tls.Client(conn, &tls.Config{ServerName: h.String(), RootCAs: p.RootCAs})
	if err := client.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS with %s: %w", h, err)
	}
	return client, nil
}
