package netproxy

import (
	"cmp"
	"container/list"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"sbx/netproxy/hostport"
)

const (
	// firstBytesWait is how long a client that is already refused has to show
	// which protocol it speaks.
	firstBytesWait = 250 * time.Millisecond
	// linger is how long the last bytes of a failed connection have to arrive.
	linger = time.Second
)

// A session is one client connection.
type session struct {
	*Proxy
	protocol Protocol
	client   *wire
	out      outflow

	queued  *list.Element // its place in Proxy.pending, under Proxy.mu
	evicted atomic.Bool
}

func (p *Proxy) newSession(conn net.Conn, protocol Protocol) *session {
	client := newWire(conn)
	return &session{Proxy: p, protocol: protocol, client: client, out: outflow{from: client}}
}

func (p *Proxy) handshakeTimeout() time.Duration {
	return cmp.Or(p.Limits.HandshakeTimeout, DefaultHandshakeTimeout)
}

func (p *Proxy) maxPending() int { return cmp.Or(p.Limits.MaxPending, DefaultMaxPending) }

func (s *session) startHandshakeLocked() {
	if s.pending.Len() >= s.maxPending() {
		oldest := s.pending.Front().Value.(*session)
		oldest.leaveQueueLocked()
		oldest.evicted.Store(true)
		oldest.client.readWithin(0)
	}
	s.client.readWithin(s.handshakeTimeout())
	s.queued = s.pending.PushBack(s)
}

func (s *session) leaveQueueLocked() {
	if s.queued != nil {
		s.pending.Remove(s.queued)
		s.queued = nil
	}
}

// endHandshake stops the clock, since a person may take any time to decide.
func (s *session) endHandshake() {
	s.mu.Lock()
	s.leaveQueueLocked()
	s.mu.Unlock()
	s.evicted.Store(false)
	s.client.readForever()
}

// stalled turns a read that ended part-way through a message into a refusal.
func (s *session) stalled(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return refuse(http.StatusBadRequest, "the connection ended in the middle of a message")
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case s.evicted.Load():
		return refuse(http.StatusServiceUnavailable, fmt.Sprintf("more than %d unfinished handshakes", s.maxPending()))
	}
	return refuse(http.StatusRequestTimeout, fmt.Sprintf("handshake not finished within %v", s.handshakeTimeout()))
}

func (s *session) isToken(password []byte) bool {
	return subtle.ConstantTimeCompare(password, []byte(s.Token)) == 1
}

func (s *session) decide(t hostport.Target) Verdict {
	if s.Decide == nil {
		return Verdict{Reason: "no policy for connections"}
	}
	return s.Decide(s.ctx, t)
}

// report tells the observer of err, if it is a refusal.
func (s *session) report(err error) {
	if r := asRefusal(err); r != nil {
		r.Protocol = s.protocol
		s.observe(r.Event)
	}
}

func (s *session) fail(err error, reply []byte) {
	s.report(err)
	s.client.sayLast(reply)
}

func (s *session) failHTTP(err error) { s.fail(err, errorResponse(err)) }

// failRequest follows a failure to read a request. A client that simply left
// needs no answer.
func (s *session) failRequest(err error) {
	if r := asRefusal(s.stalled(err)); r != nil {
		s.failHTTP(r)
	}
}

// serveUnaware serves a client that believes it has reached t itself.
func (s *session) serveUnaware(t hostport.Target) {
	if err := s.tunnel(t, nil); err != nil {
		s.failUnaware(err)
	}
}

// failUnaware explains a refusal to an HTTP client. Any other client, and any
// other error, gets the reset that a closed port would give.
func (s *session) failUnaware(err error) {
	s.report(err)
	if asRefusal(err) != nil {
		s.client.readWithin(firstBytesWait)
		if kind, _, _ := scanLine(s.client, io.Discard); kind == requestLine {
			s.client.sayLast(errorResponse(err))
			return
		}
	} else if !errors.Is(err, syscall.ECONNREFUSED) {
		s.unreachable(err)
	}
	s.client.reset()
}

// tunnel is the one path of every protocol but plain HTTP. It connects to t,
// sends the client greeting, and carries the traffic to its end. It returns an
// error only if the tunnel was never opened.
func (s *session) tunnel(t hostport.Target, greeting []byte) error {
	done := s.connecting()
	r, err := s.authorize(s.names.restore(t), false)
	done()
	if err != nil {
		s.noteUnsent(err)
		return err
	}
	if level := s.inspection(r.target); level != InspectNothing {
		_, _ = s.client.Write(greeting) // the first read finds out if the client is gone
		s.intercept(r, level)
		return nil
	}
	if s.parentTakesRequests(r.target) {
		_, _ = s.client.Write(greeting) // the first read finds out if the client is gone
		if err := s.serveWeb(r.target); err != nil {
			s.failUnaware(err)
		}
		return nil
	}
	return s.open(r, greeting)
}

// open dials, greets the client and relays.
func (s *session) open(r route, greeting []byte) error {
	server, err := s.dialTunnel(r)
	if err != nil {
		return err
	}
	defer server.close()
	if len(greeting) > 0 {
		_, _ = s.client.Write(greeting) // the relay finds out if the client is gone
	}
	s.newGuard(r.target, server.wire).relay(nil)
	return nil
}

// dialTunnel dials for a client that may already be sending.
func (s *session) dialTunnel(r route) (*upstream, error) {
	defer s.connecting()()
	server, err := s.dial(r)
	if err != nil {
		s.noteUnsent(err)
	}
	return server, err
}

// noteUnsent follows a failure to connect. A client that wrote first, and waits
// for no answer, would never learn of it. A refusal has a report of its own.
func (s *session) noteUnsent(err error) {
	socket := s.client.socket()
	if asRefusal(err) != nil || len(s.client.buf) == 0 && !holdsData(socket) {
		return
	}
	if s.clientLeft(s.client) || !startsHTTP(append(slices.Clip(s.client.buf), peekQueued(socket)...)) {
		s.undelivered(s.out.to, err)
	}
}

// Cut resets the open connections to each target that refused picks.
func (p *Proxy) Cut(refused func(hostport.Target) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for out := range p.outflows {
		if t, err := hostport.Parse(out.to, 0); err == nil && refused(t) {
			out.from.reset()
		}
	}
}
