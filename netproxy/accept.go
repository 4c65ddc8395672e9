package netproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"sbx/netproxy/hostport"
)

// maxTurnedAway bounds the connections over the limit that wait to be told
// why. The rest are reset.
const maxTurnedAway = 128

// Serve speaks HTTP proxying, CONNECT and SOCKS5 on l.
func (p *Proxy) Serve(l net.Listener) error {
	return p.accept(l, HTTP, func(s *session) {
		first, err := s.client.peek(1)
		switch {
		case err != nil:
			s.failRequest(err)
		case first[0] == socksVersion:
			s.serveSOCKS()
		default:
			s.serveHTTP()
		}
	})
}

// ServeTransparent takes each accepted socket's local address for its
// destination, as TPROXY leaves it, unless l has a Destination method to ask.
func (p *Proxy) ServeTransparent(l net.Listener) error {
	destination := net.Conn.LocalAddr
	if l, ok := l.(interface{ Destination(net.Conn) net.Addr }); ok {
		destination = l.Destination
	}
	return p.accept(l, Transparent, func(s *session) {
		dialled := destination(s.client)
		addr, ok := dialled.(*net.TCPAddr)
		if !ok || addr.IP == nil {
			s.failUnaware(invalidHost(dialled.String()))
			return
		}
		to := addr.AddrPort()
		s.serveUnaware(hostport.Target{Host: hostport.FromAddr(to.Addr()), Port: to.Port()})
	})
}

// ServeForward sends every connection on l to t, if Decide allows it.
func (p *Proxy) ServeForward(l net.Listener, t hostport.Target) error {
	return p.accept(l, Forward, func(s *session) { s.serveUnaware(t) })
}

func (p *Proxy) accept(l net.Listener, protocol Protocol, handle func(*session)) error {
	return p.acceptEach(l, protocol, func(conn net.Conn) { p.admit(conn, protocol, handle) })
}

// acceptEach ends when the Proxy does, or once Drain has begun and no connection is waiting.
func (p *Proxy) acceptEach(l net.Listener, protocol Protocol, take func(net.Conn)) error {
	const minPause, maxPause = 5 * time.Millisecond, 250 * time.Millisecond
	stopPacing(l)
	p.change(func() { p.accepting++ })
	defer p.change(func() { p.accepting-- })
	acceptWithin := func(d time.Duration) {
		if l, ok := l.(interface{ SetDeadline(time.Time) error }); ok {
			_ = l.SetDeadline(time.Now().Add(d)) // it may be closed
		}
	}
	defer context.AfterFunc(p.draining, func() { acceptWithin(0) })()
	return p.serve(l.Close, func() error {
		var pause time.Duration
		for {
			if p.draining.Err() != nil {
				if !isReadable(l) {
					return nil
				}
				acceptWithin(maxPause) // on macOS a connection can leave the queue again
			}
			conn, err := l.Accept()
			if err == nil {
				pause = 0
				take(conn)
				continue
			} else if errors.Is(err, os.ErrDeadlineExceeded) {
				continue
			}
			errno, ok := shortage(err)
			if !ok {
				return err
			}
			if pause == 0 {
				p.observe(Event{Protocol: protocol, Verdict: Verdict{Reason: "new connections must wait: " + errno.Error()}})
			}
			pause = min(max(2*pause, minPause), maxPause)
			select {
			case <-time.After(pause):
			case <-p.ctx.Done():
				return nil
			}
		}
	})
}

// shortage reports whether err passes as other connections end.
func shortage(err error) (syscall.Errno, bool) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno, errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.ENOBUFS || errno == syscall.ENOMEM
}

func (p *Proxy) admit(conn net.Conn, protocol Protocol, handle func(*session)) {
	s := p.newSession(conn, protocol)
	count := &p.open
	var full *refusal

	p.mu.Lock()
	if limit := cmp.Or(p.Limits.MaxConns, DefaultMaxConns); p.open >= limit {
		full = refuse(http.StatusServiceUnavailable, fmt.Sprintf("more than %d open connections", limit))
		count, handle = &p.turnedAway, func(s *session) { s.turnAway(full) }
	} else if protocol == HTTP {
		s.startHandshakeLocked()
	}
	drop := full != nil && p.turnedAway >= maxTurnedAway
	if !drop {
		*count++
	}
	p.mu.Unlock()

	if drop {
		s.report(full)
		s.client.reset()
		return
	}
	s.run(handle, func() { *count-- })
}

// run serves s in the background, and then calls leave under the lock.
func (s *session) run(handle func(*session), leave func()) {
	s.change(func() { s.outflows[&s.out] = true })
	s.running.Go(func() {
		stop := context.AfterFunc(s.ctx, s.client.reset)
		handle(s)
		stop()
		s.change(func() {
			s.leaveQueueLocked()
			delete(s.outflows, &s.out)
			leave()
		})
		_ = s.client.Close()
	})
}

// turnAway gives r in the client's own protocol.
func (s *session) turnAway(r *refusal) {
	if s.protocol != HTTP {
		s.failUnaware(r)
		return
	}
	s.client.readWithin(firstBytesWait)
	if first, err := s.client.peek(1); err == nil && first[0] == socksVersion {
		s.protocol = SOCKS
		s.fail(r, []byte{socksVersion, methodNone})
		return
	}
	s.failHTTP(r)
}
