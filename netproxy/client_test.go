package netproxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"testing"
	"time"
)

// A client is a connection whose methods fail the test.
type client struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func newClient(t testing.TB, c net.Conn) *client {
	t.Cleanup(func() { c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	return &client{c, t, bufio.NewReaderSize(c, 64)}
}

func dial(t testing.TB, addr string) *client {
	c, err := net.Dial("tcp", addr)
	check(t, err)
	return newClient(t, c)
}

func (c *client) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *client) closeWrite() { check(c.t, c.Conn.(Conn).CloseWrite()) }

func (c *client) send(s string) *client {
	c.t.Helper()
	_, err := io.WriteString(c.Conn, s)
	check(c.t, err)
	return c
}

func (c *client) expect(want string) *client {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); err != nil || string(got) != want {
		c.t.Fatalf("read %.200q (%v), want %.200q", got[:n], err, want)
	}
	return c
}

func (c *client) expectEnd(want error) {
	c.t.Helper()
	if b, err := c.in.ReadByte(); !errors.Is(err, want) {
		c.t.Fatalf("read %q (%v), want %v", b, err, want)
	}
}

func (c *client) expectReset() {
	c.t.Helper()
	c.expectEnd(syscall.ECONNRESET)
}

func (c *client) response(status int) (http.Header, string) {
	c.t.Helper()
	resp, err := http.ReadResponse(c.in, nil)
	check(c.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		c.t.Fatalf("got %s %q (%v), want %d", resp.Status, body, err, status)
	}
	return resp.Header, string(body)
}

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func connectRequest(to string) string { return "CONNECT " + to + " HTTP/1.1\r\n\r\n" }

func socksRequest(host string) string {
	return "\x05\x01\x00\x03" + string([]byte{byte(len(host))}) + host + "\x01\xbb"
}

func get(url, host string) string { return "GET " + url + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

func (r *rig) dial() *client { return dial(r.t, r.addr) }

func (r *rig) connect(to string) *client {
	r.t.Helper()
	return r.dial().send(connectRequest(to)).expect(established)
}

func (r *rig) socks(host string, code byte) *client {
	r.t.Helper()
	return r.dial().send("\x05\x01\x00").expect("\x05\x00").send(socksRequest(host)).expect(string(socksReply(code)))
}

func (r *rig) forward(to string) *client {
	t := target(r.t, to)
	return dial(r.t, r.start(func(l net.Listener) error { return r.ServeForward(l, t) }))
}

// transparent connects as if TPROXY had caught a connection to addr.
func (r *rig) transparent(addr netip.Addr) *client {
	local := net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, 443))
	return dial(r.t, r.start(func(l net.Listener) error { return r.ServeTransparent(redirect{l, local}) }))
}

type redirect struct {
	net.Listener
	local net.Addr
}

func (l redirect) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return redirected{c.(*net.TCPConn), l.local}, nil
}

type redirected struct {
	*net.TCPConn
	local net.Addr
}

func (c redirected) LocalAddr() net.Addr { return c.local }
func (c redirected) NetConn() net.Conn   { return c.TCPConn }

// eachTunnel runs test with every way of opening a tunnel to ok.test:443.
func eachTunnel(t *testing.T, serve func(net.Conn), test func(*testing.T, *rig, *client)) {
	for name, open := range map[Protocol]func(*rig) *client{
		CONNECT: func(r *rig) *client { return r.connect("ok.test:443") },
		SOCKS:   func(r *rig) *client { return r.socks("ok.test", replySucceeded) },
		Forward: func(r *rig) *client { return r.forward("ok.test:443") },
		Transparent: func(r *rig) *client {
			addr, _ := r.names.address(target(r.t, "ok.test:443").Host)
			return r.transparent(addr)
		},
	} {
		t.Run(string(name), func(t *testing.T) {
			r := newRig(t, serve)
			test(t, r, open(r))
			want := Event{Protocol: name, Target: target(t, "ok.test:443"), Verdict: Verdict{Allowed: true, Source: rule("allow")}}
			got := recorded(r, &r.events)
			if got[0].Client == nil {
				t.Error("the event names no client")
			}
			if got[0].Client = nil; got[0] != want {
				t.Errorf("first event = %+v, want %+v", got[0], want)
			}
		})
	}
}
