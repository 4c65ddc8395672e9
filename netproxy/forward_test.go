package netproxy

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// script plays a server that alternately waits for a text and says one.
func script(steps ...string) func(net.Conn) {
	return func(c net.Conn) {
		in := bufio.NewReader(c)
		for step := range slices.Chunk(steps, 2) {
			for heard := ""; !strings.HasSuffix(heard, step[0]); {
				b, err := in.ReadByte()
				if err != nil {
					return
				}
				heard += string(b)
			}
			_, _ = io.WriteString(c, step[1])
		}
	}
}

func TestRequestIsRewritten(t *testing.T) {
	r := newRig(t, mirror)
	_, got := r.dial().send("POST http://OK.test/a%2Fb/../c?x HTTP/1.1\r\nhost: other.ok.test\r\n" +
		"Proxy-Authorization: x\r\nProxy-Connection: keep-alive\r\nConnection: X-Hop, Content-Length, close\r\n" +
		"X-Hop: 1\r\nx-kept: 2\r\nContent-Length: 2\r\n\r\nhi").response(http.StatusOK)
	if want := "POST /a%2Fb/../c?x HTTP/1.1\r\nHost: ok.test\r\nConnection: close\r\nx-kept: 2\r\nContent-Length: 2\r\n\r\nhi"; got != want {
		t.Errorf("the server got %q, want %q", got, want)
	}
}

func TestEveryRequestIsDecided(t *testing.T) {
	for _, last := range []string{get("http://no.test/", "ok.test"), get("http://ok.test/", "no.test")} {
		r := newRig(t, mirror)
		c := r.dial().send(get("http://ok.test/", "ok.test") + get("http://ok.test", "ok.test") + get("http://a.ok.test/", "a.ok.test") + last)
		for range 3 {
			c.response(http.StatusOK)
		}
		c.response(http.StatusForbidden)
		r.wantRefusal("no.test:80")
		if got := recorded(r, &r.dials); len(got) != 2 {
			t.Errorf("dialled %v, want once for each host", got)
		}
	}
}

func TestClosedServerIsRedialled(t *testing.T) {
	closed := make(chan bool, 2)
	r := newRig(t, func(c net.Conn) {
		script("\r\n\r\n", "HTTP/1.1 204 No Content\r\n\r\n")(c)
		closed <- c.Close() == nil
	})
	c := r.dial()
	for range 2 {
		c.send(get("http://ok.test/", "ok.test")).response(http.StatusNoContent)
		<-closed
	}
}

func TestBodiesStream(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	r := newRig(t, script(
		"\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n",
		"one", head+"4\r\nab",
		"two\r\n0\r\nSum: 1\r\n\r\n", "cd\r\n0\r\nGrpc-Status: 0\r\n\r\n",
		"\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
		"\r\n\r\n", "HTTP/1.0 200 OK\r\n\r\nuntil close",
	))
	r.dial().send("PUT http://ok.test/ HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n").
		expect("HTTP/1.1 100 Continue\r\n\r\n").
		send("6\r\none").expect(head + "4\r\nab").
		send("two\r\n0\r\nSum: 1\r\n\r\n").expect("cd\r\n0\r\nGrpc-Status: 0\r\n\r\n").
		send("HEAD http://ok.test/ HTTP/1.1\r\n\r\n").expect("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n").
		send(get("http://ok.test/", "ok.test")).expect("HTTP/1.0 200 OK\r\n\r\nuntil close").expectEnd(io.EOF)
}

func TestHalfCloseAfterRequest(t *testing.T) {
	r := newRig(t, func(c net.Conn) {
		_, _ = io.ReadAll(c)
		_, _ = io.WriteString(c, "HTTP/1.1 204 No Content\r\n\r\n")
	})
	c := r.dial().send(get("http://ok.test/", "ok.test"))
	c.closeWrite()
	c.response(http.StatusNoContent)
}

func TestUpgrade(t *testing.T) {
	const switching = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n\x81\x02hi"
	r := newRig(t, func(c net.Conn) {
		script("Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n", switching)(c)
		echo(c)
	})
	open := func() *client {
		return r.dial().send("GET http://ok.test/ HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n").expect(switching)
	}
	c := open().send("\x81\x82maskhi").expect("\x81\x82maskhi")
	c.closeWrite()
	c.expectEnd(io.EOF)
	open().send(get("/", "no.test")).response(http.StatusForbidden)
}

func TestHTTPSURLsAreVerified(t *testing.T) {
	config, roots := certificate(t)
	r := newRig(t, func(c net.Conn) { mirror(tls.Server(c, config)) }, func(r *rig) { r.RootCAs = roots })
	c := r.dial()
	for range 2 {
		if _, got := c.send(get("https://ok.test/x", "ok.test")).response(http.StatusOK); got != get("/x", "ok.test") {
			t.Errorf("the server got %q", got)
		}
	}
	if _, body := c.send(get("https://a.b.ok.test/", "a.b.ok.test")).response(http.StatusBadGateway); !strings.Contains(body, "certificate") {
		t.Errorf("body = %q", body)
	}
}

func TestBadResponses(t *testing.T) {
	for _, response := range []string{"", "SSH-2.0\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"} {
		r := newRig(t, script("\r\n\r\n", response))
		r.dial().send(get("http://ok.test/", "ok.test")).response(http.StatusBadGateway)
	}
	r := newRig(t, script("\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut"))
	if _, err := io.ReadAll(r.dial().send(get("http://ok.test/", "ok.test"))); err == nil {
		t.Error("a cut body ended cleanly")
	}
}
