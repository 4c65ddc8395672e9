package netproxy

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/text"
	"sbx/netproxy/hostport"
)

func TestServerSpeaksFirstAndHalfCloses(t *testing.T) {
	heard := make(chan string)
	eachTunnel(t, func(c net.Conn) {
		_, _ = io.WriteString(c, "220 ready\r\n")
		_ = c.(Conn).CloseWrite()
		b, _ := io.ReadAll(c)
		heard <- string(b)
	}, func(t *testing.T, _ *rig, c *client) {
		c.expect("220 ready\r\n").expectEnd(io.EOF)
		c.send("QUIT\r\n").closeWrite()
		if got := <-heard; got != "QUIT\r\n" {
			t.Errorf("the server heard %q", got)
		}
	})
}

func TestBulkDataAfterClientHalfCloses(t *testing.T) {
	data := make([]byte, 4<<20)
	rand.Read(data[2:])
	eachTunnel(t, func(c net.Conn) {
		b, _ := io.ReadAll(c)
		_, _ = c.Write(b)
	}, func(_ *testing.T, _ *rig, c *client) {
		c.send(string(data)).closeWrite()
		c.expect(string(data)).expectEnd(io.EOF)
	})
}

func TestResetIsPassedOn(t *testing.T) {
	eachTunnel(t, func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1))
		newWire(c).reset()
	}, func(_ *testing.T, _ *rig, c *client) { c.send("x").expectReset() })
}

func TestUnreachableServerResetsAnUnawareClient(t *testing.T) {
	connected := make(chan bool)
	r := newRig(t, echo, func(r *rig) {
		r.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) {
			<-connected // or the reset may fail the client's own dial
			return nil, syscall.ECONNREFUSED
		}
	})
	c := r.forward("ok.test:1").send(get("/", "ok.test"))
	close(connected)
	c.expectReset()
}

func TestRelay(t *testing.T) {
	r := newRig(t, echo)
	addr := r.start(func(l net.Listener) error {
		return r.ServeBridge(l, func() (net.Conn, error) { return net.Dial("tcp", r.server) })
	})
	c := dial(t, addr).send("ping")
	c.closeWrite()
	c.expect("ping").expectEnd(io.EOF)
}

func TestRefusalInEveryProtocol(t *testing.T) {
	r := newRig(t, echo)
	for _, c := range []*client{
		r.dial().send(connectRequest("No.test.:443")),
		r.dial().send(get("http://no.test:443/", "ok.test")),
		r.forward("no.test:443").send(get("/", "ok.test")),
	} {
		header, body := c.response(http.StatusForbidden)
		if body != "blocked no.test:443 (not listed)\nhint: list no.test\n" || !strings.Contains(header.Get(errorHeader), "not listed") {
			t.Errorf("header %q, body %q", header, body)
		}
	}
	r.socks("no.test", replyNotAllowed)
	r.forward("no.test:443").expectReset()
	r.transparent(netip.MustParseAddr("198.18.0.1")).send("SSH-2.0-x\r\n").expectReset()
	got := r.refusals()
	if len(got) != 6 || slices.ContainsFunc(got, func(e Event) bool { return e.Source != rule("default") }) {
		t.Errorf("refusals = %+v", got)
	}
	if len(recorded(r, &r.lookups))+len(recorded(r, &r.dials)) > 0 {
		t.Error("a refused target was resolved or dialled")
	}
	r.transparent(netip.MustParseAddr(serverAddr)).send("ping").expect("ping")
}

func TestInvalidNamesAreRefusedBeforeAnyLookUp(t *testing.T) {
	r := newRig(t, echo)
	for _, name := range []string{"no.test\x00.ok.test", "\x1b[2J.ok.test", "user:secret@ok.test", "127.1", ""} {
		r.dial().send(connectRequest(name + ":443")).response(http.StatusForbidden)
		r.dial().send(get("http://"+name+"/", "ok.test")).response(http.StatusForbidden)
		r.socks(name, replyNotAllowed)
	}
	for _, e := range r.refusals() {
		if e.Raw == "" || e.Raw != text.Escape(e.Raw) || strings.Contains(e.Raw, "secret") {
			t.Errorf("Raw = %q", e.Raw)
		}
	}
	if len(r.refusals()) != 15 || len(recorded(r, &r.lookups)) > 0 {
		t.Errorf("refusals %v, look-ups %v", r.refusals(), r.lookups)
	}
	r.socks("A.ok.test.", replySucceeded)
}

func TestReasonStaysText(t *testing.T) {
	r := newRig(t, echo, func(r *rig) {
		r.Decide = func(context.Context, hostport.Target) Verdict {
			return Verdict{Reason: "a\r\nX-Injected: 1", Hint: "\x1b[2J"}
		}
	})
	header, body := r.dial().send(connectRequest("ok.test:1")).response(http.StatusForbidden)
	if header.Get("X-Injected") != "" || body != `blocked ok.test:1 (a\r\nX-Injected: 1)`+"\n"+`hint: \x1b[2J`+"\n" {
		t.Errorf("header %q, body %q", header, body)
	}
}

func TestMissingPolicyRefuses(t *testing.T) {
	newRig(t, echo, func(r *rig) { r.Decide = nil }).socks("ok.test", replyNotAllowed)
	r := newRig(t, echo, func(r *rig) { r.CheckAddr = nil })
	r.socks("ok.test", replyNotAllowed)
	r.socks(serverAddr, replySucceeded)
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	const silent = "2001:db8::2"
	r := newRig(t, echo, func(r *rig) {
		r.Resolve = func(_ context.Context, name string) ([]netip.Addr, error) {
			record(r, &r.lookups, name)
			return map[string][]netip.Addr{
				"rebound.ok.test": addrs("::ffff:127.0.0.1", "::1"),
				"mixed.ok.test":   addrs("127.0.0.1", "2001:db8::1", silent, serverAddr),
				"silent.ok.test":  addrs(silent, serverAddr),
				"closed.ok.test":  addrs("2001:db8::1", "192.0.2.2"),
			}[name], nil
		}
		dial := r.Dial
		r.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			if addr.Addr().String() == silent {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return dial(ctx, addr)
		}
	})
	r.socks("rebound.ok.test", replyNotAllowed)
	r.wantRefusal("resolves to loopback")
	r.socks("mixed.ok.test", replySucceeded).send("ping").expect("ping")
	if got := recorded(r, &r.dials); !slices.Equal(got, []string{"[2001:db8::1]:443", serverAddr + ":443"}) {
		t.Errorf("dialled %v", got)
	}
	if len(recorded(r, &r.lookups)) != 2 || len(recorded(r, &r.events)) != 2 {
		t.Errorf("want one look-up and one event each: %v, %v", r.lookups, r.events)
	}
	r.socks("silent.ok.test", replySucceeded)
	r.socks("closed.ok.test", replyConnectionRefused)
	r.socks("absent.ok.test", replyHostUnreachable)
	r.dial().send(connectRequest("absent.ok.test:1")).response(http.StatusBadGateway)
}

func TestSOCKSRequests(t *testing.T) {
	r := newRig(t, echo)
	for request, code := range map[string]byte{
		"\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50":                                           replySucceeded,
		"\x05\x01\x00\x04" + strings.Repeat("\x00", 10) + "\xff\xff\xc0\x00\x02\x01\x00\x50": replySucceeded,
		"\x05\x01\x00\x01\xc0\x00\x02\x02\x00\x50":                                           replyNotAllowed,
		"\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x00":                                           replyNotAllowed,
		"\x05\x03\x00\x01\xc0\x00\x02\x01\x00\x50":                                           replyCommandUnsupported,
		"\x05\x01\x00\x09": replyFailure,
	} {
		c := r.dial().send("\x05\x01\x00" + request + "early").expect("\x05\x00" + string(socksReply(code)))
		if code == replySucceeded {
			c.expect("early")
		}
	}
}

func TestToken(t *testing.T) {
	r := newRig(t, mirror, func(r *rig) { r.Token = "token" })
	header, _ := r.dial().send(get("http://ok.test/", "ok.test")).response(http.StatusProxyAuthRequired)
	if header.Get("Proxy-Authenticate") == "" || len(r.refusals()) > 0 {
		t.Errorf("challenge %q, refusals %v", header, r.refusals())
	}
	_, err := Connect(t.Context(), r.dial(), target(t, "ok.test:1"), url.UserPassword("u", "wrong"))
	if refused, ok := errors.AsType[*ConnectError](err); !ok || refused.Status != http.StatusProxyAuthRequired || !strings.Contains(err.Error(), "password") {
		t.Errorf("Connect: %v", err)
	}
	r.dial().send("\x05\x01\x00").expect("\x05\xff")
	r.dial().send("\x05\x01\x02\x01\x01u\x05wrong" + socksRequest("ok.test")).expect("\x05\x02\x01\x01").expectEnd(io.EOF)
	if len(r.refusals()) != 3 || len(recorded(r, &r.dials)) > 0 {
		t.Errorf("refusals %v, dials %v", r.refusals(), r.dials)
	}

	_, err = Connect(t.Context(), r.dial(), target(t, "ok.test:1"), url.UserPassword("u", "token"))
	check(t, err)
	r.dial().send("\x05\x02\x00\x02\x01\x01u\x05token" + socksRequest("ok.test")).expect("\x05\x02\x01\x00\x05\x00")
}

func TestAResetComesWithItsCause(t *testing.T) {
	var causes []string
	connected := make(chan bool) // or the reset might overtake the client's connect
	r := newRig(t, echo, func(r *rig) {
		r.Unreachable = func(err error) { record(r, &causes, err.Error()) }
		r.Resolve = func(_ context.Context, name string) ([]netip.Addr, error) {
			<-connected
			return map[string][]netip.Addr{"closed.ok.test": addrs("192.0.2.2")}[name], nil
		}
	})
	for _, to := range []string{"closed.ok.test:1", "gone.ok.test:1"} {
		c := r.forward(to)
		connected <- true
		c.expectReset()
	}
	if got := recorded(r, &causes); len(got) != 1 || !strings.Contains(got[0], "cannot resolve gone.ok.test") {
		t.Errorf("causes = %q", got)
	}
}
