// Package netproxy is an egress proxy that is handed its listeners and its
// policy. Every way in takes the same steps:
//
//	HTTP, CONNECT, SOCKS5,  ->  Decide  ->  Resolve, CheckAddr, Dial  ->  traffic check  ->  relay
//	transparent, forward                    (or a parent proxy)
//
// The traffic check holds back a TLS ClientHello, an HTTP/1 request head or a
// cleartext HTTP/2 header block until Decide has allowed the hosts it names.
// It cannot see:
//
//   - anything encrypted: the Host inside TLS, a renegotiation, or the inner
//     name of an Encrypted Client Hello (the outer name is checked);
//   - TLS or HTTP that starts in the middle of another protocol (STARTTLS,
//     MySQL, nested SOCKS, a PROXY line), except after PostgreSQL's SSLRequest
//     and after an HTTP Upgrade or CONNECT;
//   - a request inside the declared body of another, which only a server that
//     ignores the declared length would act on.
//
// A caller that has to see more takes the connection over with Inspect.
package netproxy

import (
	"container/list"
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"sbx/netproxy/hostport"
)

// The fixed limits.
const (
	// MaxHeaderBytes bounds an HTTP head, an HTTP/2 header block, and a
	// ClientHello with its record headers.
	MaxHeaderBytes = 64 << 10
	// MaxNames bounds the names that get a made-up address. None is ever
	// evicted, as a client may still hold its address.
	MaxNames = 1 << 15
	// DialTimeout bounds resolving, dialling and a parent's handshake together.
	DialTimeout = 30 * time.Second
)

// The defaults for Limits.
const (
	DefaultHandshakeTimeout = 30 * time.Second
	DefaultMaxConns         = 16384
	DefaultMaxPending       = 8192
)

// Limits bounds what clients can tie up. A zero field takes its default.
type Limits struct {
	// HandshakeTimeout is how long a client has to name its target, and to
	// finish a message that the traffic check is holding back. An idle
	// connection has no time limit.
	HandshakeTimeout time.Duration
	// MaxConns is the number of open client connections. More are refused.
	MaxConns int
	// MaxPending is the number of connections that have yet to name a target.
	// The oldest is refused, so that stalled clients cannot lock others out.
	MaxPending int
	// StallTimeout is how long Drain waits while nothing moves.
	StallTimeout time.Duration
}

// A Proxy serves any number of listeners. Its fields must not change after the
// first Serve call, and its functions are called concurrently. A policy
// function that is nil refuses everything.
type Proxy struct {
	// Decide rules on a target before any look-up, and on any other host that
	// the traffic names. It may block, but must return when ctx is done.
	Decide func(ctx context.Context, t hostport.Target) Verdict
	// DecideName rules on a DNS query. It must not block.
	DecideName func(hostport.Host) Verdict
	// CheckAddr rules on each address of an allowed name. It is not called for
	// IP literals, nor for targets that go to a parent proxy.
	CheckAddr func(t hostport.Target, addr netip.Addr) Verdict
	// Observe, if set, is told of every decision before the client is.
	Observe func(Event)
	// Inspect, if set, says whether the HTTP on a connection to an allowed
	// target goes to Inspector, in place of the server.
	Inspect func(t hostport.Target) Inspection
	// Inspector serves a connection to its end.
	Inspector func(ctx context.Context, c Intercepted)
	// Answer, if set, is given the path and query of a GET that is meant for the proxy itself. It returns JSON, or nil to refuse it.
	Answer func(request string) []byte

	// Resolve and Dial default to the host's resolver and to TCP.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	// Parent, if set, carries the allowed traffic.
	Parent *Parent
	// ParentSocket, if set, returns the Unix socket of an HTTP proxy that
	// carries t in place of Parent, or "".
	ParentSocket func(t hostport.Target) string
	// Unreachable, if set, is told why an allowed connection failed, where the
	// client's own error is unlikely to show the cause.
	Unreachable func(error)
	// Undelivered, if set, is told of data that was lost without its sender knowing.
	Undelivered func(*UndeliveredError)
	// RootCAs verifies https:// URLs and parents. Nil means the host's roots.
	RootCAs *x509.CertPool

	// Token, if set, is the password that clients of Serve must give, with any
	// user name.
	Token  string
	Limits Limits

	names   nameTable
	lookups recentLookups
	running sync.WaitGroup

	mu         sync.Mutex
	ctx        context.Context
	cancel     context.CancelFunc
	open       int       // sessions being served
	turnedAway int       // sessions being told that there is no room
	pending    list.List // of *session, oldest first

	// These are for Drain.
	draining      context.Context
	startDraining context.CancelFunc
	drained       atomic.Bool
	changed       chan struct{}
	accepting     int // goroutines that may yet add an outflow
	outflows      map[*outflow]bool
	servers       map[*upstream]bool
}

// Close ends every listener and connection, and waits for them. The Serve
// methods, which block and own their listeners, then return nil.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.initLocked()
	p.cancel()
	p.mu.Unlock()
	p.running.Wait()
	return nil
}

func (p *Proxy) initLocked() {
	if p.ctx == nil {
		p.ctx, p.cancel = context.WithCancel(context.Background())
		p.draining, p.startDraining = context.WithCancel(context.Background())
		p.changed, p.outflows, p.servers = make(chan struct{}, 1), map[*outflow]bool{}, map[*upstream]bool{}
	}
}

// serve runs loop, which must return once closeListener has been called.
func (p *Proxy) serve(closeListener func() error, loop func() error) error {
	p.mu.Lock()
	p.initLocked()
	closed := p.ctx.Err() != nil
	if !closed {
		p.running.Add(1)
		defer p.running.Done()
	}
	p.mu.Unlock()
	defer func() { _ = closeListener() }()
	if closed {
		return nil
	}
	defer context.AfterFunc(p.ctx, func() { _ = closeListener() })()
	if err := loop(); p.ctx.Err() == nil {
		return err
	}
	return nil
}
