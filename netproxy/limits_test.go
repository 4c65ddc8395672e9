package netproxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/netproxy/hostport"
)

func TestMalformedRequests(t *testing.T) {
	for request, status := range map[string]int{
		"\x04\x01\x00\x50":                   http.StatusBadRequest,
		"hello\r\n\r\n":                      http.StatusBadRequest,
		get("/", "ok.test"):                  http.StatusBadRequest,
		get("http://ok.test/\x00", "a"):      http.StatusBadRequest,
		get("http://ok.test/", "a\r\nb"):     http.StatusBadRequest,
		"CONNECT ok.test:1 HTTP/1.1\r\nHost": http.StatusBadRequest,

		"PUT http://ok.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nz\r\n": http.StatusBadRequest,
		get("http://ok.test/", strings.Repeat("a", MaxHeaderBytes)):               http.StatusRequestHeaderFieldsTooLarge,
	} {
		r := newRig(t, mirror)
		c := r.dial().send(request)
		c.closeWrite()
		c.response(status)
		r.wantRefusal("")
		r.dial().send(get("http://ok.test/", "ok.test\r\nA: "+strings.Repeat("a", MaxHeaderBytes-99))).response(http.StatusOK)
	}
}

func TestStalledHandshakesAreRefused(t *testing.T) {
	const timeout = 300 * time.Millisecond
	r := newRig(t, echo, func(r *rig) {
		r.Limits.HandshakeTimeout = timeout
		decide := r.Decide
		r.Decide = func(ctx context.Context, t hostport.Target) Verdict {
			if t.Host.Name() == "slow.ok.test" {
				time.Sleep(2 * timeout)
			}
			return decide(ctx, t)
		}
	})
	idle, late := r.connect("ok.test:1"), r.connect("ok.test:1")
	asked := r.dial().send(connectRequest("slow.ok.test:1"))
	silent, socks := r.dial(), r.dial().send("\x05\x01")
	head := r.connect("ok.test:1").send("GET / HTTP/1.1\r\nHost: no.test\r\n")
	hello := r.connect("ok.test:1").send(records(clientHello("no.test"), 9)[:99])

	silent.response(http.StatusRequestTimeout)
	head.response(http.StatusRequestTimeout)
	socks.expect("\x05\xff")
	hello.expect(string(tlsAlert(nil)))
	if got := r.refusals(); len(got) != 4 {
		t.Errorf("refusals = %+v", got)
	}
	asked.expect(established).send("ping").expect("ping")
	idle.send("ping").expect("ping")
	late.send(get("/", "no.test")).response(http.StatusForbidden)
}

func (r *rig) awaitOpen(n int) {
	r.t.Helper()
	if !eventually(func() bool {
		r.Proxy.mu.Lock()
		defer r.Proxy.mu.Unlock()
		return r.open == n
	}) {
		r.t.Fatalf("never %d open connections", n)
	}
}

func TestConnectionLimit(t *testing.T) {
	r := newRig(t, echo, func(r *rig) { r.Limits.MaxConns = 1 })
	first := r.connect("ok.test:1")
	r.dial().send(connectRequest("ok.test:1")).response(http.StatusServiceUnavailable)
	r.wantRefusal("more than 1 open connections")
	r.dial().send("\x05\x01\x00").expect("\x05\xff")
	r.forward("ok.test:1").send("\x01").expectReset()
	first.send("ping").expect("ping").Close()
	r.awaitOpen(0)
	r.connect("ok.test:1")
}

func TestOldestHandshakeMakesRoom(t *testing.T) {
	r := newRig(t, echo, func(r *rig) { r.Limits.MaxPending = 2 })
	open := r.connect("ok.test:1")
	oldest, next := r.dial(), r.dial()
	r.connect("ok.test:1")
	oldest.response(http.StatusServiceUnavailable)
	r.wantRefusal("more than 2 unfinished handshakes")
	next.send(connectRequest("ok.test:1")).expect(established)
	open.send("ping").expect("ping")
}

type exhaustedListener struct {
	net.Listener
	failures int
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

func TestSurvivesRunningOutOfDescriptors(t *testing.T) {
	r := newRig(t, echo)
	r.addr = r.start(func(l net.Listener) error { return r.Serve(&exhaustedListener{l, 3}) })
	r.connect("ok.test:1")
	r.wantRefusal("too many open files")
}

func TestIdleTunnelsHoldOnlyTheirSockets(t *testing.T) {
	const tunnels = 200
	descriptors := func() int {
		runtime.GC() // twice, to empty the standard library's pool of pipes
		runtime.GC()
		entries, err := os.ReadDir("/dev/fd")
		check(t, err)
		return len(entries)
	}
	data := strings.Repeat("\x01", 3*copyBuffer)
	r := newRig(t, func(c net.Conn) {
		_, _ = io.WriteString(c, data)
		echo(c)
	})
	before := descriptors()
	for range tunnels {
		r.connect("ok.test:1").expect(data).send("\x01").expect("\x01")
	}
	// The client and the server, in this process too, hold the other two.
	if !eventually(func() bool { return descriptors() <= before+4*tunnels }) {
		t.Errorf("%d descriptors for %d tunnels", descriptors()-before, tunnels)
	}
}

func TestCloseEndsEverything(t *testing.T) {
	asking := make(chan bool)
	r := newRig(t, func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }, func(r *rig) {
		r.Decide = func(ctx context.Context, t hostport.Target) Verdict {
			if t.Host.Name() == "ask.test" {
				close(asking)
				<-ctx.Done()
			}
			return testPolicy(t.Host)
		}
	})
	clients := []*client{
		r.dial(),
		r.connect("ok.test:1"),
		r.dial().send(get("http://ok.test/", "ok.test")),
		r.dial().send(connectRequest("ask.test:1")),
	}
	<-asking
	check(t, r.Close())
	for _, c := range clients {
		if _, err := io.ReadAll(c); os.IsTimeout(err) {
			t.Error("a connection is still open")
		}
	}
	l := listen(t)
	check(t, r.Serve(l))
	if l.Close() == nil {
		t.Error("Serve after Close left its listener open")
	}
}
