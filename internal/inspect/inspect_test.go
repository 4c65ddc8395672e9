package inspect_test

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"
	_ "unsafe" // for go:linkname

	"sbx/internal/fspath"
	"sbx/internal/inspect"
	"sbx/internal/secrets"
	"sbx/netproxy"
	"sbx/netproxy/hostport"
	"sbx/profile"
)

// managedDir is where [profile.Load] looks for managed settings, in place of the system's directory.
//
//go:linkname managedDir sbx/profile.managedDir
var managedDir string

func init() { managedDir = "$HOME/managed" }

const (
	secret   = "made-up-token-0123456789"
	settings = `{"sandbox": {
		"network": {"allowedDomains": ["*.example.com"], "tlsTerminate": {"extraCaCertPaths": [%q]}},
		"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["api.example.com"]}]}
	}}`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a client whose every request goes through an Inspector to a server on loopback.
type rig struct {
	client      *http.Client
	placeholder string
	// received holds the X-Token header and the body of each request that reached the server.
	received chan string
}

// newRig has a judge that refuses writes to /locked.
func newRig(t *testing.T, respond http.HandlerFunc) *rig {
	t.Helper()
	r := &rig{received: make(chan string, 8)}
	handler := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body) // a short body fails the comparison
		r.received <- req.Header.Get("X-Token") + " " + string(body)
		respond(w, req)
	})
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS() // its certificate is for *.example.com
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)

	home := fspath.RealPath(t.TempDir())
	must(t, os.Mkdir(home+"/project", 0o755))
	must(t, os.WriteFile(home+"/server.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o644))
	env := profile.Environ{"HOME=" + home, "TOKEN=" + secret}
	policy, err := profile.Load(profile.Options{Env: env, Dir: home + "/project", Settings: fmt.Sprintf(settings, home+"/server.pem")})
	must(t, err)
	vault, err := secrets.Open(policy, env)
	must(t, err)
	if r.placeholder = vault.Env.Get("TOKEN"); r.placeholder == "" || r.placeholder == secret {
		t.Fatalf("the placeholder is %q", r.placeholder)
	}

	proxy := &netproxy.Proxy{
		Decide:    func(context.Context, hostport.Target) netproxy.Verdict { return netproxy.Verdict{Allowed: true} },
		CheckAddr: func(hostport.Target, netip.Addr) netproxy.Verdict { return netproxy.Verdict{Allowed: true} },
		Inspect:   func(hostport.Target) netproxy.Inspection { return netproxy.InspectAll },
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
		Dial: func(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
			if addr.Port() == 80 {
				return net.Dial("tcp", plain.Listener.Addr().String())
			}
			return net.Dial("tcp", secure.Listener.Addr().String())
		},
	}
	in := inspect.New(inspect.Options{
		Policy: policy, Env: env, Vault: vault, Proxy: proxy, Notify: func(profile.Notice) {},
		Judge: func(_ context.Context, _ netproxy.Protocol, req profile.Request) netproxy.Verdict {
			return netproxy.Verdict{Allowed: !req.Write || req.Path != "/locked", Reason: "it is read-only"}
		},
	})
	files, err := in.Files()
	must(t, err)
	proxy.Inspector = in.Serve
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	proxy.Go(func() { _ = proxy.Serve(l) }) // it ends with Close
	t.Cleanup(func() { proxy.Close() })

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(files[inspect.BundleFile]))
	r.client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: l.Addr().String()}), TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
	t.Cleanup(r.client.CloseIdleConnections)
	return r
}

// send takes header as names and values in turn.
func (r *rig) send(t *testing.T, method, target, body string, header ...string) (head, string) {
	t.Helper()
	req, err := http.NewRequest(method, target, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := r.client.Do(req)
	must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	return head{resp.StatusCode, resp.Status, resp.Header}, string(data)
}

// A head is a response without its body.
type head struct {
	StatusCode int
	Status     string
	Header     http.Header
}

func TestSecretGoesOnlyToItsHost(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) {})
	for _, tt := range []struct{ url, want string }{
		{"https://api.example.com/", secret},
		{"https://other.example.com/", r.placeholder},
		{"http://api.example.com/", r.placeholder},
	} {
		if resp, body := r.send(t, "POST", tt.url, "token="+r.placeholder, "X-Token", r.placeholder); resp.StatusCode != http.StatusOK {
			t.Fatalf("%s gives %s: %s", tt.url, resp.Status, body)
		}
		if got, want := <-r.received, tt.want+" token="+tt.want; got != want {
			t.Errorf("%s received %q, want %q", tt.url, got, want)
		}
	}
}

func TestResponseIsScrubbed(t *testing.T) {
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("X-Echo", secret)
		switch req.URL.Path {
		case "/pieces":
			fmt.Fprint(w, secret[:9])
			w.(http.Flusher).Flush()
			fmt.Fprint(w, secret[9:])
		case "/base64":
			fmt.Fprint(w, encode(secret))
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			fmt.Fprint(z, secret)
			z.Close()
		default:
			http.ServeContent(w, req, "", time.Time{}, strings.NewReader(secret))
		}
	})
	for _, tt := range []struct {
		url, want string
		header    []string
	}{
		{"https://api.example.com/", r.placeholder, nil},
		{"https://other.example.com/", r.placeholder, nil},
		{"https://api.example.com/pieces", r.placeholder, nil},
		{"https://api.example.com/base64", encode(r.placeholder), nil},
		{"https://api.example.com/gzip", r.placeholder, nil},
		{"https://api.example.com/range", r.placeholder[4:20], []string{"Range", "bytes=4-19"}},
	} {
		resp, body := r.send(t, "GET", tt.url, "", tt.header...)
		if echo := resp.Header.Get("X-Echo"); body != tt.want || echo != r.placeholder {
			t.Errorf("%s gives the body %q and the header %q, want %q and %q", tt.url, body, echo, tt.want, r.placeholder)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tt := range []struct {
		name, method, url string
		header            []string
		status, received  int
		body              string
	}{
		{"read", "GET", "api.example.com/locked", nil, 200, 1, "served"},
		{"write elsewhere", "DELETE", "api.example.com/open", nil, 200, 1, "served"},
		{"write", "DELETE", "api.example.com/locked?a=b", nil, 403, 0, "it is read-only"},
		{"overridden method", "GET", "api.example.com/locked", []string{"X-HTTP-Method-Override", "DELETE"}, 403, 0, "it is read-only"},
		{"same host", "GET", "api.example.com/", []string{"Host", "api.example.com:443"}, 200, 1, "served"},
		{"another host", "GET", "api.example.com/", []string{"Host", "other.example.com"}, 403, 0, "names another host"},
		{"certificate for another name", "GET", "api.invalid/", nil, 403, 0, "certificate does not verify"},
		{"searchable response", "GET", "api.example.com/?identity", nil, 200, 1, "served"},
		{"unsearchable response", "GET", "api.example.com/?br", nil, 403, 1, "cannot be searched"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Encoding", req.URL.RawQuery)
				fmt.Fprint(w, "served")
			})
			resp, body := r.send(t, tt.method, "https://"+tt.url, "", tt.header...)
			if resp.StatusCode != tt.status || !strings.Contains(body, tt.body) {
				t.Errorf("got %d %q, want %d %q", resp.StatusCode, body, tt.status, tt.body)
			}
			if got := len(r.received); got != tt.received {
				t.Errorf("the server received %d requests, want %d", got, tt.received)
			}
		})
	}
}
