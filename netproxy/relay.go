package netproxy

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// ServeBridge relays each connection on l to one from dial, with no decision.
func (p *Proxy) ServeBridge(l net.Listener, dial func() (net.Conn, error)) error {
	name := l.Addr().String()
	return p.accept(l, Forward, func(s *session) {
		s.change(func() { s.out.to = name })
		done := s.connecting()
		conn, err := dial()
		done()
		if err != nil {
			s.client.reset()
			return
		}
		s.bridge(s.newUpstream(conn, name))
	})
}

// ServePublished is ServeBridge the other way round: l is outside, and dial
// leads in. It is the replies that Drain delivers.
func (p *Proxy) ServePublished(l net.Listener, dial func() (net.Conn, error)) error {
	name := "a client of " + l.Addr().String()
	return p.acceptEach(l, Forward, func(conn net.Conn) {
		p.Go(func() {
			inside, err := dial()
			if err != nil {
				_ = conn.Close()
				return
			}
			s := p.newSession(inside, Forward)
			s.out.to = name
			s.run(func(s *session) { s.bridge(s.newUpstream(conn, name)) }, func() {})
		})
	})
}

// bridge copies until both directions have ended. A half-close is passed on as
// a half-close, and a reset as a reset.
func (s *session) bridge(server *upstream) {
	defer server.close()
	s.change(func() { s.out.server = server })
	defer s.answerUntilDrained()()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.finishDown(server.wire, server.passAll(s.client))
	}()
	s.finishUp(server.wire, s.client.passAll(server.wire))
	<-done
	s.flush(server.wire)
}

// answerUntilDrained fails writes to the client from when Drain begins. A closed
// socket answers one with a reset, and drops what it still had to send.
func (s *session) answerUntilDrained() (stop func() bool) {
	return context.AfterFunc(s.draining, func() { s.client.writeWithin(0) })
}

func isWriteError(err error) bool {
	_, ok := errors.AsType[writeError](err)
	return ok
}

// finishUp passes on the way in which the flow from the client ended.
func (s *session) finishUp(server *wire, err error) {
	switch {
	case isWriteError(err):
		s.noteUnread(errServerLeft)
		// What the server said before it left should still reach the client,
		// which may however be too busy writing to read it.
		s.client.writeWithin(linger)
	case errors.Is(err, io.EOF):
		_ = server.CloseWrite() // if it is gone, the other direction finds out
	default:
		if asRefusal(err) == nil {
			s.flush(server) // a client that closes with input unread sends a reset
		}
		s.client.reset()
		server.reset()
	}
	s.enter(sent)
}

// finishDown is finishUp for the flow from the server.
func (s *session) finishDown(server *wire, err error) {
	switch {
	case isWriteError(err):
		s.dropAnswers(server)
	case errors.Is(err, io.EOF):
		_ = s.client.CloseWrite() // if it is gone, the other direction finds out
	default:
		s.noteUnread(errServerLeft)
		server.reset()
		s.client.reset()
	}
}

// noteUnread comes before a connection is given up, and reports what a client that has left still had to say.
func (s *session) noteUnread(cause error) {
	if queued(s.client.socket()) > maxFarewell && s.clientLeft(s.client) {
		s.undelivered(s.out.to, cause)
	}
}

// maxFarewell is room for the messages that only end a connection, such as TLS's
// close_notify and HTTP/2's GOAWAY, which servers often do not wait for.
const maxFarewell = 128

// dropAnswers follows the client's end. What it sent is still to reach the
// server, which may read no more until its own writes have been taken.
func (s *session) dropAnswers(server *wire) {
	server.writeWithin(MaxDelivery)
	s.running.Go(func() { _, _ = io.Copy(io.Discard, server.Conn) }) // until it is closed
}

// flush waits until all that was written to server has gone out. Once the socket
// is closed, anything that the server says would make the kernel drop the rest.
func (s *session) flush(server *wire) {
	for start := time.Now(); Unsent(server) > 0; time.Sleep(pollInterval) {
		if time.Since(start) > MaxDelivery {
			s.undelivered(s.out.to, errTooSlow)
			return
		}
	}
}
