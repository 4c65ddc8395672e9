package netproxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"
)

// sink returns a server that reads once start is closed, and what each connection brought it.
func sink(start <-chan struct{}, greeting string) (func(net.Conn), <-chan string) {
	got := make(chan string, 100)
	return func(c net.Conn) {
		_, _ = io.WriteString(c, greeting)
		<-start
		data, _ := io.ReadAll(c)
		got <- string(data)
	}, got
}

func soon() <-chan struct{} {
	start := make(chan struct{})
	time.AfterFunc(30*time.Millisecond, func() { close(start) })
	return start
}

// fill writes until no buffer on the way takes more, and returns how much that was.
func fill(c net.Conn) (total int) {
	for piece := make([]byte, 1<<16); ; {
		_ = c.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
		n, err := c.Write(piece)
		if total += n; err != nil {
			return total
		}
	}
}

func (r *rig) drain() {
	r.t.Helper()
	if lost := r.Drain(context.Background()); lost != nil {
		r.t.Errorf("lost: %v", lost)
	}
	check(r.t, r.Close())
}

func stallAfter(d time.Duration) func(*rig) { return func(r *rig) { r.Limits.StallTimeout = d } }

// neverConnects is a network on which every dial hangs.
func neverConnects(r *rig) {
	r.Dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }
}

func TestDrainTakesWaitingConnections(t *testing.T) {
	const socks = "\x05\x01\x00\x05\x01\x00\x03\x07ok.test\x00\x50"
	forward := func(r *rig, l net.Listener) error { return r.ServeForward(l, target(t, "ok.test:80")) }
	proxy := func(r *rig, l net.Listener) error { return r.Serve(l) }
	bridge := func(r *rig, l net.Listener) error {
		return r.ServeBridge(l, func() (net.Conn, error) { return net.Dial("tcp", r.server) })
	}
	for name, way := range map[string]struct {
		serve func(*rig, net.Listener) error
		head  string
	}{
		"forward": {forward, ""}, "bridge": {bridge, ""}, "socks": {proxy, socks}, "connect": {proxy, connectRequest("ok.test:80")},
		"http": {proxy, "POST http://ok.test/ HTTP/1.1\r\nContent-Length: 5\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			server, got := sink(soon(), "")
			r, l := newRig(t, server), listen(t)
			const clients = 20
			for range clients {
				dial(t, l.Addr().String()).send(way.head + "hello").Close()
			}
			r.Go(func() { _ = way.serve(r, l) })
			r.drain()
			for range clients {
				select {
				case data := <-got:
					if !strings.HasSuffix(data, "hello") {
						t.Fatalf("the server got %q", data)
					}
				case <-time.After(patience):
					t.Fatal("a connection never arrived")
				}
			}
		})
	}
}

func TestDrainWaitsForASlowReader(t *testing.T) {
	start := make(chan struct{})
	server, got := sink(start, "")
	r := newRig(t, func(c net.Conn) {
		go func() { <-start; fill(c) }() // answers that nobody will read
		server(c)
	})
	c := r.forward("ok.test:80")
	size := fill(c)
	c.Close()
	time.AfterFunc(50*time.Millisecond, func() { close(start) })
	r.drain()
	if n := len(<-got); n != size {
		t.Errorf("the server got %d of %d bytes", n, size)
	}
}

func TestAClientsResetLosesNothingThatWasPassedOn(t *testing.T) {
	start := make(chan struct{})
	server, got := sink(start, "greeting")
	r := newRig(t, server)
	const size = 512 << 10
	c := r.forward("ok.test:80").send(strings.Repeat("\x00", size))
	eventually(func() bool { return isReadable(c.Conn) && Unsent(c.Conn) == 0 })
	c.Close() // with the greeting unread
	time.AfterFunc(50*time.Millisecond, func() { close(start) })
	r.drain()
	if n := len(<-got); n != size {
		t.Errorf("the server got %d of %d bytes", n, size)
	}
}

func TestDrainNamesWhatItGivesUp(t *testing.T) {
	for name, network := range map[string]func(*rig){"no reader": func(*rig) {}, "no connection": neverConnects} {
		t.Run(name, func(t *testing.T) {
			never := make(chan struct{})
			defer close(never)
			server, _ := sink(never, "")
			r := newRig(t, server, stallAfter(50*time.Millisecond), network)
			c := r.forward("ok.test:80")
			fill(c)
			c.Close()
			if lost := r.Drain(context.Background()); len(lost) != 1 || lost[0].To != "ok.test:80" {
				t.Errorf("lost: %v", lost)
			}
		})
	}
}

// A wait would end in a stall, which drain takes for a failure.
func TestDrainWaitsForNoAnswer(t *testing.T) {
	never := make(chan struct{})
	defer close(never)
	server, _ := sink(never, "")
	r := newRig(t, server)
	r.dial().Close()
	r.forward("ok.test:80").send("ping").Close()
	r.dial().send(get("http://ok.test/", "ok.test")).Close()
	r.drain()

	r = newRig(t, server, neverConnects)
	r.dial().send(connectRequest("ok.test:443")).Close()
	r.forward("ok.test:443").send("\x16\x03\x01\x00\x01\x01").Close()
	r.drain()
}

func TestAFailedDialIsReportedIfDataIsLost(t *testing.T) {
	lost := make(chan *UndeliveredError, 10)
	refuse := make(chan struct{})
	r := newRig(t, echo, func(r *rig) {
		r.Undelivered = func(e *UndeliveredError) { lost <- e }
		r.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { <-refuse; return nil, syscall.ECONNREFUSED }
	})
	r.forward("probe.ok.test:80").Close()
	r.forward("ok.test:80").send("hello").Close()
	waiting := r.forward("web.ok.test:80").send(get("/", "web.ok.test"))
	close(refuse)
	waiting.expectReset()
	if e := <-lost; e.To != "ok.test:80" || !errors.Is(e, syscall.ECONNREFUSED) {
		t.Errorf("lost: %v", e)
	}
	if r.drain(); len(lost) > 0 {
		t.Errorf("also lost: %v", <-lost)
	}
}
