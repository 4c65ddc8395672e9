package netproxy

import (
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/netproxy/hostport"
)

const parentCredentials = "Proxy-Authorization: Basic bWU6czNAY3JldA==\r\n" // me:s3@cret

func withParent(scheme, noProxy string) func(*rig) {
	return func(r *rig) {
		url := scheme + "me:s3%40cret@parent.ok.test:3128"
		var err error
		r.Parent, err = NewParent(url, url, noProxy)
		check(r.t, err)
		r.CheckAddr = nil // would refuse, if it were asked
	}
}

func TestParentCarriesTunnels(t *testing.T) {
	config, roots := certificate(t)
	parent := script("CONNECT ok.test:22 HTTP/1.1\r\nHost: ok.test:22\r\n"+parentCredentials+"\r\n", "HTTP/1.0 200 OK\r\n\r\nbanner", "ping", "pong")
	for scheme, serve := range map[string]func(net.Conn){
		"":         parent,
		"https://": func(c net.Conn) { parent(tls.Server(c, config)) },
	} {
		r := newRig(t, serve, withParent(scheme, ""), func(r *rig) { r.RootCAs = roots })
		r.socks("no.test", replyNotAllowed)
		r.connect("ok.test:22").expect("banner").send("ping").expect("pong")
		if got := recorded(r, &r.lookups); !slices.Equal(got, []string{"parent.ok.test"}) {
			t.Errorf("looked up %v", got)
		}
	}
}

func TestParentCarriesRequests(t *testing.T) {
	r := newRig(t, script("GET http://ok.test/x HTTP/1.1\r\nHost: ok.test\r\n"+parentCredentials+"\r\n", "HTTP/1.1 204 No Content\r\n\r\n"), withParent("http://", ""))
	r.dial().send(get("http://OK.test./x", "ok.test")).response(http.StatusNoContent)
	r.dial().send("TRACE http://ok.test/ HTTP/1.1\r\n\r\n").response(http.StatusForbidden)
}

func TestParentGetsPort80AsRequests(t *testing.T) {
	const done = "HTTP/1.1 204 No Content\r\n\r\n"
	absolute := func(path string) string {
		return "GET http://ok.test" + path + " HTTP/1.1\r\nHost: ok.test\r\n" + parentCredentials + "\r\n"
	}
	r := newRig(t, script(absolute("/1"), done, absolute("/2"), done), withParent("http://", ""))
	for _, c := range []*client{r.forward("ok.test:80"), r.connect("ok.test:80")} {
		c.send(get("/1", "ok.test")).response(http.StatusNoContent)
		c.send(get("/2", "ok.test")).response(http.StatusNoContent)
	}
	if events := recorded(r, &r.events); len(events) != 2 {
		t.Errorf("events = %+v, want one for each connection", events)
	}
}

func TestParentGetsTheRestOfPort80AsATunnel(t *testing.T) {
	r := newRig(t, func(c net.Conn) {
		script("CONNECT ok.test:80 HTTP/1.1\r\nHost: ok.test:80\r\n"+parentCredentials+"\r\n", "HTTP/1.1 200 OK\r\n\r\n")(c)
		echo(c)
	}, withParent("http://", ""))
	for _, sent := range []string{"SSH-2.0\r\n", get("/", "other.ok.test"), "GET / HTTP/1.1\r\nHost: ok.test\r\nUpgrade: websocket\r\n\r\n"} {
		r.forward("ok.test:80").send(sent).expect(sent)
	}
	r.forward("ok.test:80").send(get("/", "no.test")).response(http.StatusForbidden)
}

func TestSOCKSParent(t *testing.T) {
	// Another Proxy plays the parent.
	parent := newRig(t, mirror, func(r *rig) { r.Token = "s3@cret" })
	for password, status := range map[string]int{"s3%40cret": http.StatusOK, "wrong-cret": http.StatusBadGateway} {
		var failures []error
		r := newRig(t, echo, func(r *rig) {
			var err error
			url := "socks5://me:" + password + "@parent.ok.test"
			r.Parent, err = NewParent(url, url, "")
			check(t, err)
			r.server, r.Unreachable = parent.addr, func(err error) { record(r, &failures, err) }
		})
		_, body := r.dial().send(get("http://ok.test/x", "ok.test")).response(status)
		if failed := recorded(r, &failures); status == http.StatusOK && body != get("/x", "ok.test") || strings.Contains(body, "cret") || (status == http.StatusOK) != (failed == nil) {
			t.Errorf("%s: body %q, failures %v", password, body, failed)
		}
		if status == http.StatusOK {
			r.connect("ok.test:80").send(get("/y", "ok.test")).response(status)
		}
	}
}

func TestParentIsBypassed(t *testing.T) {
	r := newRig(t, mirror, func(r *rig) {
		checkAddr := r.CheckAddr
		withParent("http://", "direct.ok.test")(r)
		r.CheckAddr = checkAddr
	})
	for _, host := range []string{"a.direct.ok.test", "localhost"} {
		if _, got := r.dial().send(get("http://"+host+"/", host)).response(http.StatusOK); got != get("/", host) {
			t.Errorf("the server got %q", got)
		}
	}
}

func TestParentPasswordStaysOutside(t *testing.T) {
	for _, response := range []string{
		"HTTP/1.1 407 s3@cret\r\nX-Proxy-Error: s3@cret\r\n\r\n" + parentCredentials,
		"HTTP/1.1 503 No\r\nX-Squid-Error: ERR_DNS_FAIL 0\r\n\r\n" + parentCredentials,
		"s3@cret\r\n" + parentCredentials + "\r\n",
	} {
		r := newRig(t, script("\r\n\r\n", response), withParent("http://", ""))
		for _, request := range []string{connectRequest("ok.test:1"), get("http://ok.test/", "ok.test")} {
			if _, body := r.dial().send(request).response(http.StatusBadGateway); strings.Contains(body, "cret") || strings.Contains(body, "Basic") {
				t.Errorf("body = %q", body)
			}
		}
	}
	for _, bad := range []string{"socks4://me:secret@p.test", "http://me:secret@", "http://me:%secret@p.test", "http://me:1/secret@p.test"} {
		if _, err := NewParent("", bad, ""); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("NewParent(%q): %v", bad, err)
		}
	}
}

func TestParentSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "p") // t.TempDir may be too long for a socket
	check(t, err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "s")
	r := newRig(t, echo, func(r *rig) {
		r.ParentSocket = func(t hostport.Target) string { return map[string]string{"mitm.ok.test": path}[t.Host.Name()] }
	})
	l, err := net.Listen("unix", path)
	check(t, err)
	startServer(t, l, script("Host: mitm.ok.test:1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n", "ping", "pong"))
	r.connect("mitm.ok.test:1").send("ping").expect("pong")
	r.connect("ok.test:1").send("ping").expect("ping")
}
