package netproxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"sbx/netproxy/hostport"
)

func isRefused(host string) bool {
	t, err := hostport.Parse(host, 443)
	return host != "" && (err != nil || !testPolicy(t.Host).Allowed)
}

// FuzzGuard shows what was passed on to net/http and crypto/tls, which must find no refused host in it.
func FuzzGuard(f *testing.F) {
	for _, seeds := range []map[string]string{naming("ok.test"), naming("no.test"), ambiguous()} {
		for _, seed := range seeds {
			if len(seed) < 4096 {
				f.Add(seed, uint8(0))
			}
		}
	}
	f.Fuzz(func(t *testing.T, in string, step uint8) {
		passed, refused := inspect(t, in, int(step)+1)
		if _, whole := inspect(t, in, len(in)); !strings.HasPrefix(in, passed) || (whole == nil) != (refused == nil) {
			t.Fatalf("passed %q; refusal %v in pieces, %v whole", passed, refused, whole)
		}
		for stream := bufio.NewReader(strings.NewReader(passed)); ; {
			req, err := http.ReadRequest(stream)
			if err != nil || req.ProtoMajor != 1 {
				break
			}
			if isRefused(req.Host) {
				t.Fatalf("net/http finds %q in %q", req.Host, passed)
			}
			if _, err := io.Copy(io.Discard, req.Body); err != nil {
				break
			}
		}
		_ = tls.Server(&memoryConn{in: passed, step: len(passed)}, &tls.Config{
			GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				if isRefused(hello.ServerName) {
					t.Fatalf("crypto/tls finds %q in %q", hello.ServerName, passed)
				}
				return nil, io.EOF
			},
		}).Handshake()
	})
}

// FuzzRewrite checks that a forwarded head is one request, to the target that was decided on.
func FuzzRewrite(f *testing.F) {
	f.Add(get("http://ok.test:81/a?b", "no.test"))
	f.Add("PUT https://[::1] HTTP/1.1\nConnection: content-length, a\nA: b\nContent-Length: 3\n\n")
	f.Fuzz(func(t *testing.T, in string) {
		h, err := peekHead(newWire(&memoryConn{in: in, step: 3}), "")
		if err != nil {
			return
		}
		req, err := parseRequest(h)
		if err != nil {
			return
		}
		to, err := parseURL(req.target)
		if err != nil {
			return
		}
		out := bufio.NewReader(bytes.NewReader(outgoingHead(req, to, route{})))
		got, err := http.ReadRequest(out)
		if err != nil {
			return
		}
		named, err := hostport.Parse(got.Host, defaultPort(to.scheme))
		if err != nil || named != to.target || got.ContentLength != int64(req.body) || out.Buffered() > 0 {
			t.Fatalf("became %+v", got)
		}
	})
}

func FuzzResponse(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\nrest")
	f.Add("HTTP/1.0 404\nContent-Length: 1\n\nxy")
	f.Fuzz(func(t *testing.T, in string) {
		w := newWire(&memoryConn{in: in, step: 5})
		resp, err := peekResponse(w)
		if err != nil {
			return
		}
		var out strings.Builder
		if length, err := resp.bodyLength(untilClose); err == nil && passBody(&out, w, resp.size, length) == nil {
			if rest, _ := io.ReadAll(w); out.String()+string(rest) != in {
				t.Fatalf("passed %q and left %q", out.String(), rest)
			}
		}
	})
}

func FuzzSOCKS(f *testing.F) {
	f.Add("\x05\x01\x00" + socksRequest("ok.test"))
	f.Add("\x05\x01\x02\x01\x01u\x01p\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50")
	f.Fuzz(func(t *testing.T, in string) {
		s := session{Proxy: new(Proxy), client: newWire(&memoryConn{in: in, step: 1})}
		if _, err := s.greetSOCKS(); err != nil {
			return
		}
		if got, err := readSOCKSRequest(s.client); err == nil && target(t, got.String()) != got {
			t.Fatalf("%v is not normal", got)
		}
	})
}

func FuzzDNS(f *testing.F) {
	f.Add(query(f, "ok.test.", dnsmessage.TypeA))
	f.Add(query(f, "no.test.", dnsmessage.TypeA))
	f.Fuzz(func(t *testing.T, in []byte) {
		reply := (&Proxy{DecideName: testPolicy}).answer(in, nil)
		if reply == nil {
			return
		}
		var m dnsmessage.Message
		check(t, m.Unpack(reply))
		for _, a := range m.Answers {
			if h, err := hostport.ParseHost(a.Header.Name.String()); err != nil || !h.IsLocalhost() && !testPolicy(h).Allowed {
				t.Fatalf("answered for %q", a.Header.Name)
			}
		}
	})
}
