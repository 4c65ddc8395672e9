package netproxy

import (
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"sbx/netproxy/hostport"
)

// maxRemembered bounds the other hosts that a tunnel need not ask about again.
const maxRemembered = 16

// A guard is the traffic check of one tunnel. It reads what the client sends,
// and passes each message on once the hosts that it names are allowed.
type guard struct {
	*session
	target  hostport.Target
	server  *wire
	allowed []hostport.Target

	requests    int                // HTTP/1 requests passed on
	httpOnly    bool               // the last of them leaves no room for another protocol
	inLooseHead bool               // a request line without a version has been passed on
	reply       func(error) []byte // words a refusal, where the client's protocol has room for one
	sawHello    atomic.Bool        // a ClientHello has gone to the server
	accepted    atomic.Bool        // and the server has answered without asking for another
}

func (s *session) newGuard(t hostport.Target, server *wire) *guard {
	return &guard{session: s, target: t, server: server}
}

// relay carries both directions to their end. If ready is not nil, the client
// is not read until it has returned.
func (g *guard) relay(ready func() error) {
	defer g.answerUntilDrained()()
	var refused atomic.Bool
	var downErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		downErr = g.passDown()
		if !refused.Load() {
			g.finishDown(g.server, downErr)
		}
	}()

	var err error
	if ready != nil {
		err = ready()
	}
	if err == nil {
		err = g.passUp()
	}
	r := asRefusal(err)
	if r == nil {
		g.finishUp(g.server, err)
		<-done
		g.flush(g.server)
		return
	}

	refused.Store(true)
	r.Via = g.target
	g.report(r)
	if g.reply == nil {
		g.finishUp(g.server, r)
		<-done
		return
	}
	g.enter(sent)
	g.client.writeWithin(linger)
	if g.requests == 0 {
		g.server.reset()
	} else {
		// The refusal must not land in the middle of an earlier response.
		_ = g.server.CloseWrite()
		g.server.readWithin(linger)
	}
	<-done
	if g.requests == 0 || errors.Is(downErr, io.EOF) {
		g.client.sayLast(g.reply(r))
	} else {
		g.client.reset()
	}
}

// passUp carries what the client sends. It returns io.EOF at a clean end.
func (g *guard) passUp() error {
	for more := true; more; {
		g.reply = nil
		if _, err := g.client.wait(); err != nil {
			return err
		}
		first, err := g.client.peek(1)
		if err != nil {
			return err
		}
		switch {
		case g.httpOnly:
			more, err = g.passHTTP()
		case isRecordType(first[0]):
			more, err = false, g.passTLS()
		case first[0] == 0:
			more, err = g.passPostgres()
		default:
			more, err = g.passHTTP()
		}
		if err != nil {
			return err
		}
	}
	return g.client.passAll(g.server)
}

// hold runs read, which waits for the rest of a message, against the clock.
// Running out of time is a refusal, never a pass.
func (g *guard) hold(read func() error) error {
	g.client.readWithin(g.handshakeTimeout())
	defer g.client.readForever()
	return g.stalled(read())
}

// passPostgres passes on the request with which PostgreSQL clients ask for TLS
// or GSSAPI, and reports whether there was one. A ClientHello may follow either.
func (g *guard) passPostgres() (bool, error) {
	// SSLRequest and GSSENCRequest, from "Message Formats" in PostgreSQL's manual.
	const ssl, gss = "\x00\x00\x00\x08\x04\xd2\x16\x2f", "\x00\x00\x00\x08\x04\xd2\x16\x30"
	for seen := ""; len(seen) < len(ssl); {
		if _, err := g.client.peek(1); err != nil {
			return false, err
		}
		n := min(len(g.client.buf), len(ssl)-len(seen))
		seen += string(g.client.buf[:n])
		if !strings.HasPrefix(ssl, seen) && seen != gss {
			return false, nil
		}
		if err := g.client.pass(g.server, int64(n)); err != nil {
			return false, err
		}
	}
	return true, nil
}

// checkHost rules on a Host or :authority. Its port is ignored, since only the
// tunnel's is reached.
func (g *guard) checkHost(s string) error {
	if s == "" {
		return nil
	}
	t, err := parseTarget(s, g.target.Port)
	if err != nil || !isASCII(s) {
		return invalidHost(s)
	}
	return g.check(hostport.Target{Host: t.Host, Port: g.target.Port})
}

// isASCII guards names that are passed on as written: a server would not read
// others the way that IDNA does.
func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII })
}

// check rules on a target that the traffic names.
func (g *guard) check(t hostport.Target) error {
	t = g.names.restore(t)
	if t.Same(g.target) || slices.Contains(g.allowed, t) {
		return nil
	}
	e := Event{Protocol: g.protocol, Target: t, Via: g.target, Verdict: g.decide(t)}
	if e.Allowed && g.inspection(t) != InspectNothing {
		e.Verdict = Verdict{Reason: "its requests are inspected, so it needs a connection of its own"}
	}
	if !e.Allowed {
		r := forbidden(t, e.Verdict)
		r.Via = g.target
		return r
	}
	g.observe(e)
	if len(g.allowed) < maxRemembered {
		g.allowed = append(g.allowed, t)
	}
	return nil
}
