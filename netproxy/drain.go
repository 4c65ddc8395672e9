package netproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A client's write returns once the proxy's socket has the bytes, which may be
// before the server is even dialled. So a client can end with much still to
// deliver, and the proxy keeps track of every connection's way out.

const (
	// MaxDelivery bounds the delivery of what a client that has gone had sent.
	MaxDelivery = time.Minute
	// DefaultStallTimeout is the default for Limits.StallTimeout.
	DefaultStallTimeout = 5 * time.Second
	// pollInterval is how often sockets' queues are looked at. Nothing announces that one is empty.
	pollInterval = 2 * time.Millisecond
)

var (
	errServerLeft = errors.New("it closed the connection")
	errTooSlow    = errors.New("it took more than a minute")
)

// An UndeliveredError says that some of what a client sent did not go out.
type UndeliveredError struct {
	To    string
	Cause error
}

func (e *UndeliveredError) Error() string {
	return fmt.Sprintf("not all that was sent to %s was delivered: %v", e.To, e.Cause)
}

func (e *UndeliveredError) Unwrap() error { return e.Cause }

// A stage is how far an outflow has come.
type stage int

const (
	carrying   stage = iota
	connecting       // all that the client has sent for the server is still in its socket
	sent             // all of it has been written to the server's
)

// An outflow is the direction of a connection that leads out. Proxy.mu guards it.
type outflow struct {
	from  *wire
	to    string // "" until the client has named it
	stage stage
	// server is nil while there is none, and where a Transport keeps them.
	server *upstream
}

// change runs f under the lock, and has Drain look again.
func (p *Proxy) change(f func()) {
	p.mu.Lock()
	p.initLocked()
	f()
	p.mu.Unlock()
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (s *session) enter(next stage) { s.change(func() { s.out.stage = next }) }

// connecting marks a wait for a decision or a server, until done is called.
func (s *session) connecting() (done func()) {
	if len(s.client.buf) == 0 {
		s.enter(connecting)
	}
	return func() { s.enter(carrying) }
}

// undelivered reports a loss, unless Drain has given up and reports it itself.
func (p *Proxy) undelivered(to string, cause error) {
	if p.Undelivered != nil && p.ctx.Err() == nil {
		p.Undelivered(&UndeliveredError{to, cause})
	}
}

// clientLeft reports whether it is too late to tell the client of a failure.
func (p *Proxy) clientLeft(client *wire) bool {
	return p.draining.Err() != nil || hasHungUp(client.socket())
}

// Go runs serve, which calls one of the Serve methods, in the background.
// Drain counts it from now on, even if it has yet to begin.
func (p *Proxy) Go(serve func()) {
	p.change(func() { p.accepting++ })
	p.running.Go(func() {
		defer p.change(func() { p.accepting-- })
		serve()
	})
}

// Drain is for when the clients have ended. It takes the connections that are
// waiting, passes on all that was sent, and then begins what Close does. It
// waits for no answer, and not at all if there is nothing to pass on.
//
// It gives up when nothing has moved for Limits.StallTimeout, after
// MaxDelivery, or when ctx is done, and returns an error for each destination
// that is then left short.
func (p *Proxy) Drain(ctx context.Context) []*UndeliveredError {
	p.change(func() { p.startDraining() })
	stall := cmp.Or(p.Limits.StallTimeout, DefaultStallTimeout)
	start := time.Now()
	var last backlog
	for moved := start; ; {
		p.mu.Lock()
		now := p.backlogLocked(time.Since(moved) >= idleAfter)
		if now.queued != last.queued || now.unsent != last.unsent || len(now.flows) > len(last.flows) {
			moved = time.Now()
		}
		last = now
		cause := context.Cause(ctx)
		switch {
		case time.Since(moved) >= stall:
			cause = fmt.Errorf("it took nothing for %v", stall)
		case time.Since(start) >= MaxDelivery:
			cause = errTooSlow
		}
		if cause != nil || p.accepting == 0 && len(now.flows)+len(now.servers) == 0 {
			defer p.mu.Unlock()
			return p.abandonLocked(now, cause)
		}
		p.mu.Unlock()
		select {
		case <-p.changed:
		case <-time.After(pollInterval):
		}
	}
}

// A backlog is what has yet to go out.
type backlog struct {
	flows   []*outflow
	servers []*upstream
	// queued is the bytes in the clients' sockets, and unsent those in the servers'.
	queued, unsent int
}

// backlogLocked leaves out, if idle is set, the clients that are still there and say nothing.
func (p *Proxy) backlogLocked(idle bool) (b backlog) {
	for out := range p.outflows {
		client := out.from.socket()
		b.queued += queued(client)
		open := !isReadable(client)
		if out.stage == sent || open && idle || !open && out.stage == connecting && !holdsData(client) {
			continue
		}
		b.flows = append(b.flows, out)
	}
	for server := range p.servers {
		if n := Unsent(server.socket); n > 0 {
			b.servers, b.unsent = append(b.servers, server), b.unsent+n
		}
	}
	return b
}

func (p *Proxy) abandonLocked(b backlog, cause error) (errs []*UndeliveredError) {
	var short []string
	for _, out := range b.flows {
		short = append(short, out.to)
		if out.server != nil {
			newWire(out.server.socket).reset() // so that a part is not taken for the whole
		}
	}
	for _, server := range b.servers {
		short = append(short, server.name)
	}
	p.drained.Store(true)
	p.cancel()
	slices.Sort(short)
	for _, to := range slices.Compact(short) {
		if to != "" {
			errs = append(errs, &UndeliveredError{to, cause})
		}
	}
	return errs
}
