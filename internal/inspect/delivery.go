package inspect

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"sbx/netproxy"
)

// settleTime covers the two steps that net/http takes with no sign: flushing a
// request that it calls written, and starting the handler of one that it has read.
const settleTime = 250 * time.Millisecond

const pollInterval = 2 * time.Millisecond

// A delivery follows a request to the server. net/http would cancel it as soon
// as the client has left, though the client may have sent it whole and want no answer.
type delivery struct {
	conn     atomic.Pointer[net.Conn]
	written  atomic.Pointer[time.Time]
	answered atomic.Bool
}

// follow returns req with a context that ends with run, or once the client has
// left and the request has gone out. Call done when the exchange is over.
func (d *delivery) follow(run context.Context, req *http.Request) (_ *http.Request, done func()) {
	ctx, cancel := context.WithCancel(run)
	stop := context.AfterFunc(req.Context(), func() {
		defer cancel()
		for start := time.Now(); !d.isOut() && ctx.Err() == nil && time.Since(start) < netproxy.MaxDelivery; {
			time.Sleep(pollInterval)
		}
	})
	return req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:      func(info httptrace.GotConnInfo) { d.conn.Store(&info.Conn) },
		WroteRequest: func(httptrace.WroteRequestInfo) { d.written.Store(new(time.Now())) },
	})), func() { stop(); cancel() }
}

func (d *delivery) isOut() bool {
	written := d.written.Load()
	return written != nil && (d.answered.Load() || time.Since(*written) > settleTime && netproxy.Unsent(*d.conn.Load()) == 0)
}

// handlers are those of one connection. HTTP/2's can outlive it, and must not outlive the run.
type handlers struct {
	mu      sync.Mutex
	running sync.WaitGroup
	closed  bool
	// expected is when a request was read whose handler has not begun.
	expected time.Time
}

func (h *handlers) expect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expected = time.Now()
}

func (h *handlers) begin() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.expected = (time.Time{}); !h.closed {
		h.running.Add(1)
	}
	return !h.closed
}

func (h *handlers) end() { h.running.Done() }

func (h *handlers) close() {
	h.mu.Lock()
	for time.Since(h.expected) < settleTime {
		h.mu.Unlock()
		time.Sleep(pollInterval)
		h.mu.Lock()
	}
	h.closed = true
	h.mu.Unlock()
	h.running.Wait()
}
