package netproxy

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sbx/netproxy/hostport"
)

// patience turns a hang into a failure.
const patience = 20 * time.Second

// serverAddr is what names resolve to. Dialling it reaches the rig's server.
const serverAddr = "192.0.2.1"

// A rig is a Proxy in front of one loopback server. Its policy allows
// ok.test, the names under it, localhost and serverAddr.
type rig struct {
	*Proxy
	t      testing.TB
	addr   string // of Serve
	server string

	mu      sync.Mutex
	events  []Event
	lookups []string
	dials   []string
}

type rule string

func (r rule) String() string { return string(r) }

func testPolicy(h hostport.Host) Verdict {
	if s := h.String(); strings.HasSuffix("."+s, ".ok.test") || s == serverAddr || s == "localhost" {
		return Verdict{Allowed: true, Source: rule("allow")}
	}
	return Verdict{Reason: "not listed", Hint: "list " + h.String(), Source: rule("default")}
}

func newRig(t testing.TB, serve func(net.Conn), options ...func(*rig)) *rig {
	checkGoroutines(t)
	r := &rig{t: t, server: startServer(t, listen(t), serve)}
	r.Proxy = &Proxy{
		Decide:     func(_ context.Context, t hostport.Target) Verdict { return testPolicy(t.Host) },
		DecideName: testPolicy,
		CheckAddr: func(t hostport.Target, addr netip.Addr) Verdict {
			return Verdict{Allowed: !addr.IsLoopback() || t.Host.IsLocalhost(), Reason: "resolves to loopback"}
		},
		Observe: func(e Event) { record(r, &r.events, e) },
		Resolve: func(_ context.Context, name string) ([]netip.Addr, error) {
			record(r, &r.lookups, name)
			return addrs(serverAddr), nil
		},
		Dial: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			record(r, &r.dials, addr.String())
			if s := addr.Addr().String(); s != serverAddr && s != "127.0.0.1" {
				return nil, syscall.ECONNREFUSED
			}
			return new(net.Dialer).DialContext(ctx, "tcp", r.server)
		},
	}
	for _, option := range options {
		option(r)
	}
	r.addr = r.start(r.Serve)
	return r
}

func record[T any](r *rig, list *[]T, item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, item)
}

func recorded[T any](r *rig, list *[]T) []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(*list)
}

func (r *rig) refusals() []Event {
	return slices.DeleteFunc(recorded(r, &r.events), func(e Event) bool { return e.Allowed })
}

// wantRefusal checks that there was one refusal, whose subject or reason holds text.
func (r *rig) wantRefusal(text string) {
	r.t.Helper()
	if got := r.refusals(); len(got) != 1 || !strings.Contains(got[0].Subject()+" "+got[0].Reason, text) {
		r.t.Errorf("refusals = %+v, want one with %q", got, text)
	}
}

func (r *rig) run(serve func() error) {
	done := make(chan error)
	go func() { done <- serve() }()
	r.t.Cleanup(func() {
		check(r.t, r.Close())
		check(r.t, <-done)
	})
}

func (r *rig) start(serve func(net.Listener) error) string {
	l := listen(r.t)
	r.run(func() error { return serve(l) })
	return l.Addr().String()
}

func checkGoroutines(t testing.TB) {
	before := runtime.NumGoroutine()
	t.Cleanup(func() {
		if !eventually(func() bool { return runtime.NumGoroutine() <= before }) {
			stacks := make([]byte, 1<<16)
			t.Errorf("leaked goroutines:\n%s", stacks[:runtime.Stack(stacks, true)])
		}
	})
}

func eventually(ok func() bool) bool {
	for start := time.Now(); !ok(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			return false
		}
	}
	return true
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func addrs(list ...string) (parsed []netip.Addr) {
	for _, s := range list {
		parsed = append(parsed, netip.MustParseAddr(s))
	}
	return parsed
}

func target(t testing.TB, s string) hostport.Target {
	parsed, err := hostport.Parse(s, 0)
	check(t, err)
	return parsed
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return l
}

func startServer(t testing.TB, l net.Listener, serve func(net.Conn)) string {
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				serve(c)
			}()
		}
	}()
	return l.Addr().String()
}

func echo(c net.Conn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 512))
}

// mirror answers each HTTP request with a copy of it.
func mirror(c net.Conn) {
	var seen strings.Builder
	for in := bufio.NewReader(io.TeeReader(c, &seen)); ; seen.Reset() {
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		if _, err := io.Copy(io.Discard, req.Body); err != nil {
			return
		}
		fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", seen.Len(), seen.String())
	}
}

// certificate returns a server's configuration for ok.test and the names under it.
func certificate(t testing.TB) (*tls.Config, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{"ok.test", "*.ok.test"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	cert, err := x509.ParseCertificate(der)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}, roots
}
