package netproxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"

	"sbx/netproxy/hostport"
)

// An Inspection says how much of a connection goes to Proxy.Inspector.
type Inspection int

// The inspections.
const (
	InspectNothing Inspection = iota
	// InspectPlain takes HTTP/1, and leaves TLS and other protocols their tunnel.
	InspectPlain
	// InspectHTTP takes TLS and HTTP/1, and leaves other protocols their tunnel.
	InspectHTTP
	// InspectAll refuses those.
	InspectAll
)

// Intercepted is a client's connection to an allowed target, at the first byte
// of a TLS handshake or an HTTP/1 request.
type Intercepted struct {
	net.Conn
	Protocol Protocol
	Target   hostport.Target
	// Handshake is set if the client starts with TLS.
	Handshake bool
	// Secure is set if the server is to be reached over TLS.
	Secure bool
	// Single is set if only the first request is known to be meant for Target.
	Single bool

	session *session
}

// Sent says that nothing more is to be written to the server, so that
// [Proxy.Drain] need not wait for Proxy.Inspector to return.
func (c Intercepted) Sent() { c.session.enter(sent) }

// Sending takes that back.
func (c Intercepted) Sending() { c.session.enter(carrying) }

func (p *Proxy) inspection(t hostport.Target) Inspection {
	if p.Inspect == nil {
		return InspectNothing
	}
	return p.Inspect(t)
}

// intercept serves an open tunnel. It dials only for a protocol that is not inspected.
func (s *session) intercept(r route, level Inspection) {
	var server *upstream
	hangUp := func() {
		if server != nil {
			server.close()
		}
	}
	defer hangUp()
	if level == InspectAll {
		s.client.readWithin(s.handshakeTimeout())
	} else {
		s.client.readWithin(firstBytesWait)
	}
	_, err := s.client.peek(1)
	if level != InspectAll && errors.Is(err, os.ErrDeadlineExceeded) {
		// In some protocols the server speaks first.
		if server, err = s.dialTunnel(r); err == nil {
			awaitEither(s.client, server.wire)
		}
	}
	if level != InspectAll && errors.Is(err, io.EOF) {
		err = nil // a client with nothing to say may still be listening
	}
	c := Intercepted{Conn: s.client, session: s, Protocol: s.protocol, Target: r.target}
	if err == nil && level != InspectPlain && len(s.client.buf) > 0 && isRecordType(s.client.buf[0]) {
		s.client.readWithin(s.handshakeTimeout())
		c.Handshake, err = startsTLS(s.client)
		c.Secure = c.Handshake
	}
	s.client.readForever()
	switch {
	case errors.Is(err, io.EOF):
		return
	case err == nil && (c.Handshake || startsHTTP(s.client.buf)):
		hangUp()
		s.Inspector(s.withClient(), c)
		return
	case level == InspectAll:
		err = forbidden(r.target, Verdict{Reason: "the host's requests must be read, and this is not HTTP", Hint: "limit its request rules to a port, as in host:443; refuseOpaqueTunnels covers every port"})
	case err == nil && server == nil:
		server, err = s.dialTunnel(r)
	}
	if err != nil {
		s.report(err)
		s.client.reset()
		return
	}
	s.newGuard(r.target, server.wire).relay(nil)
}

// awaitEither returns once one of the two has spoken or left.
func awaitEither(a, b *wire) {
	a.readForever()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = a.peek(1) // the next read meets the same end
		b.readWithin(0)
	}()
	_, _ = b.peek(1)
	a.readWithin(0)
	<-done
	a.readForever()
	b.readForever()
}

// startsHTTP reports whether b begins with a method and a path.
func startsHTTP(b []byte) bool {
	method, rest, _ := bytes.Cut(b, []byte(" "))
	line, _, whole := bytes.Cut(rest, []byte("\n"))
	return len(method) > 0 && len(bytes.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")) == 0 &&
		(bytes.Contains(line, []byte(" HTTP/1.")) || !whole && bytes.HasPrefix(line, []byte("/")))
}

// interceptRequest hands on an absolute-form request as a server would have got it.
func (s *session) interceptRequest(req *request, to location) {
	s.client.buf = slices.Concat(outgoingHead(req, to, route{}), s.client.buf)
	s.Inspector(s.withClient(), Intercepted{Conn: s.client, session: s, Protocol: s.protocol, Target: to.target, Secure: to.scheme == "https", Single: true})
}

// Named returns the target that a request's Host stands for, and whether that is the connection's.
func (p *Proxy) Named(c Intercepted, host string) (hostport.Target, bool) {
	if host == "" {
		return c.Target, true
	}
	t, err := hostport.Parse(host, c.Target.Port)
	t = p.names.restore(t)
	return t, err == nil && isASCII(host) && t.Same(c.Target)
}

// Refusal returns the error for [WriteError] that tells a client of v.
func Refusal(t hostport.Target, v Verdict) error { return forbidden(t, v) }

// WriteError answers an intercepted request as the proxy answers its own failures.
func WriteError(w http.ResponseWriter, err error) {
	status, summary, body := explain(err)
	w.Header().Set(errorHeader, summary)
	http.Error(w, body[:len(body)-1], status)
}

type clientKey struct{}

func (s *session) withClient() context.Context {
	return context.WithValue(s.ctx, clientKey{}, s.client.RemoteAddr())
}

// ClientOf returns the address of the client that an Inspector's context is for, or nil.
func ClientOf(ctx context.Context) net.Addr {
	addr, _ := ctx.Value(clientKey{}).(net.Addr)
	return addr
}
