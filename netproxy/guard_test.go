package netproxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2/hpack"

	"sbx/netproxy/hostport"
)

// A memoryConn yields its input step bytes at a time and keeps its output.
type memoryConn struct {
	net.Conn
	in   string
	step int
	out  bytes.Buffer
}

func (c *memoryConn) Read(p []byte) (int, error) {
	if c.in == "" {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), c.step)], c.in)
	c.in = c.in[n:]
	return n, nil
}

func (c *memoryConn) Write(p []byte) (int, error)     { return c.out.Write(p) }
func (c *memoryConn) SetReadDeadline(time.Time) error { return nil }

// inspect returns what a tunnel to ok.test passes on when in arrives in pieces of step bytes.
func inspect(t testing.TB, in string, step int) (passed string, refused *refusal) {
	server := new(memoryConn)
	s := &session{
		Proxy:  &Proxy{Decide: func(_ context.Context, t hostport.Target) Verdict { return testPolicy(t.Host) }},
		client: newWire(&memoryConn{in: in, step: step}),
	}
	err := s.newGuard(target(t, "ok.test:443"), newWire(server)).passUp()
	if refused = asRefusal(err); refused == nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatal(err)
	}
	return server.out.String(), refused
}

func frame(kind, flags byte, payload string) string {
	n := len(payload)
	return string([]byte{byte(n >> 16), byte(n >> 8), byte(n), kind, flags, 0, 0, 0, 1}) + payload
}

// headerBlocks encodes one block for each host, sharing a dynamic table.
func headerBlocks(name string, hosts ...string) (blocks []string) {
	var b bytes.Buffer
	e := hpack.NewEncoder(&b)
	for _, host := range hosts {
		b.Reset()
		_ = e.WriteField(hpack.HeaderField{Name: name, Value: host})
		blocks = append(blocks, b.String())
	}
	return blocks
}

const (
	preface    = http2Start + "\r\n\r\n" + http2PrefaceEnd
	sslRequest = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	chunkedPut = "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
)

// naming returns client streams whose last message names host.
func naming(host string) map[string]string {
	first, hello := get("/", "ok.test"), records(clientHello(host), 1<<14)
	upgrade := "GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\n"
	blocks := headerBlocks(":authority", "ok.test", "ok.test", host)
	block := headerBlocks("host", host)[0]
	return map[string]string{
		"Host":               get("/", host+":8080"),
		"absolute form":      get("http://"+host+"/", "ok.test"),
		"absolute and Host":  get("http://ok.test/", host),
		"blank lines":        "\r\n\n\r\n" + get("/", host),
		"odd method":         "m-search * HTTP/1.0\nhOsT:\t" + host + " \n\n",
		"long line":          get("/"+strings.Repeat("a", 9000), host),
		"no version":         "GET http://" + host + "/\r\n",
		"odd version":        "GET / RTSP/1.0\r\nA: b\r\nHost: " + host + "\r\n",
		"second request":     first + "\r\n" + get("/", host),
		"after a body":       "PUT / HTTP/1.1\r\nContent-Length: 3\r\n\r\n\x00\x01\x02" + get("/", host),
		"after chunks":       chunkedPut + "1;a=b\r\n\x00\r\n0\r\nA: b\r\n\r\n" + get("/", host),
		"ignored upgrade":    upgrade + get("/", host),
		"inner CONNECT":      connectRequest(host + ":443"),
		"TLS in CONNECT":     connectRequest("ok.test:443") + hello,
		"TLS":                hello,
		"trailing dot":       records(clientHello(host+"."), 1<<14),
		"tiny records":       records(clientHello(host), 1),
		"odd record version": "\x16\x00" + hello[2:],
		"second hello":       records(clientHello("ok.test"), 99) + "\x14\x03\x03\x00\x01\x01\x17\x03\x03\x00\x01x" + hello,
		"PostgreSQL":         sslRequest + hello,
		"PostgreSQL GSS":     sslRequest[:7] + "\x30" + sslRequest + hello,
		"h2c": preface + frame(4, 0, "") + frame(frameHeaders, flagEndHeaders, blocks[0]) + frame(0, 0, "data") +
			frame(frameHeaders, flagEndHeaders, blocks[1]) + frame(frameHeaders, flagEndHeaders, blocks[2]),
		"h2c continued": upgrade + preface + frame(frameHeaders, flagPadded|flagPriority, "\x0212345"+block[:3]+"\x00\x00") +
			frame(frameContinuation, flagEndHeaders, block[3:]),
	}
}

var steps = []int{1, 2, 7, 1 << 20}

func TestTrafficIsCheckedHoweverItIsSplit(t *testing.T) {
	allowed := naming("a.ok.test")
	for name, in := range naming("no.test") {
		for _, step := range steps {
			if passed, r := inspect(t, in, step); r == nil || r.Target.Host.Name() != "no.test" || passed == in {
				t.Errorf("%s by %d: passed %.99q, refusal %v", name, step, passed, r)
			}
			if passed, r := inspect(t, allowed[name], step); r != nil || passed != allowed[name] {
				t.Errorf("%s by %d, allowed: passed %.99q, refusal %v", name, step, passed, r)
			}
		}
	}
}

func ambiguous() map[string]string {
	hello, big := clientHello("ok.test"), strings.Repeat("a", MaxHeaderBytes)
	return map[string]string{
		"two Hosts":          get("/", "ok.test\r\nHost: no.test"),
		"Host list":          get("/", "ok.test, no.test"),
		"folded Host":        get("/", "ok.test\r\n no.test"),
		"Unicode Host":       get("/", "ｏk.test"),
		"space before colon": get("/", "ok.test\r\nHost : no.test"),
		"bare CR":            get("/", "ok.test\r\nA: b\rHost: no.test"),
		"only CRs":           "GET / HTTP/1.1\rHost: no.test\r\r",
		"mixed endings":      get("/", "ok.test\r\nA: b\nContent-Length: 9"),
		"tabs":               "GET\t/\thttp/1.1\r\nHost: no.test\r\n\r\n",
		"other scheme":       get("ftp://no.test/", "ok.test"),
		"user in URL":        get("http://ok.test@no.test/", "ok.test"),
		"two lengths":        get("/", "ok.test\r\nContent-Length: 1\r\nContent-Length: 2"),
		"signed length":      get("/", "ok.test\r\nContent-Length: +1"),
		"length and chunks":  get("/", "ok.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked"),
		"chunks in 1.0":      "PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
		"LF in chunk":        chunkedPut + "1;\nx\r\n0\r\n\r\n",
		"long chunk":         chunkedPut + "1\r\nxyz0\r\n\r\n",
		"Host in trailer":    chunkedPut + "0\r\nHost: no.test\r\n\r\n",
		"junk after request": get("/", "ok.test") + "\x00" + get("/", "no.test"),
		"huge line":          get("/"+big, "no.test"),
		"huge header":        get("/", "ok.test\r\nA: "+big),
		"padded line":        "GET" + strings.Repeat(" ", MaxHeaderBytes) + "http://no.test/\r\n",
		"two SNIs":           records(clientHello("ok.test", "no.test"), 1<<14),
		"NUL in SNI":         records(clientHello("no.test\x00.ok.test"), 1<<14),
		"two hellos":         records(hello+clientHello("no.test"), 1<<14),
		"cut hello":          records(hello, 1<<14)[:20],
		"warning first":      "\x15\x00\x00\x00\x02\x01\x5a" + records(hello, 1<<14),
		"empty record":       "\x16\x03\x01\x00\x00" + records(hello, 1<<14),
		"huge hello":         records("\x01\xff\xff\xff"+big, 1<<14),
		"bad preface":        http2Start + "\r\n\r\nXX\r\n\r\n",
		"bad HPACK":          preface + frame(frameHeaders, flagEndHeaders, "\xff\x7f"),
		"lone continuation":  preface + frame(frameContinuation, flagEndHeaders, ""),
	}
}

func TestAmbiguousTrafficIsRefused(t *testing.T) {
	for name, in := range ambiguous() {
		for _, step := range steps {
			if passed, r := inspect(t, in, step); r == nil || passed == in {
				t.Errorf("%s by %d: passed %.99q, refusal %v", name, step, passed, r)
			}
		}
	}
}

func TestOtherProtocolsAreNotHeld(t *testing.T) {
	r := newRig(t, echo)
	for _, messages := range [][]string{
		{"SSH-2.0-OpenSSH_9.9 Debian\r\n", "\x00\x00"},
		{"GET key\r\n", "GET /key\r\n"},
		{"GET /key\r\n", "PING\r\n", "*1\r\n$4\r\nPING\r\n"},
		{"G", "ET ", "k"},
		{"\r\n"},
		{"\x00"},
		{sslRequest, "\x00\x00\x00\x09\x00\x03\x00\x00\x00"},
		{"\x16\x01\x00\x00\x01\x00\x00\x00"}, // a little-endian length
		{strings.Repeat("x", 2*MaxHeaderBytes)},
	} {
		c := r.connect("ok.test:1")
		for _, m := range messages {
			c.send(m).expect(m)
		}
	}
}

func TestHostIsCheckedInEveryTunnel(t *testing.T) {
	eachTunnel(t, mirror, func(t *testing.T, r *rig, c *client) {
		for range 2 {
			c.send(get("/", "a.ok.test")).response(http.StatusOK)
		}
		c.send(get("/", "no.test")).response(http.StatusForbidden)
		if got := recorded(r, &r.events); len(got) != 3 || got[2].Subject() != "no.test:443" || got[2].Via != target(t, "ok.test:443") {
			t.Errorf("events = %+v", got)
		}
	})
}

func TestTunnelsToAddressesAreCheckedToo(t *testing.T) {
	r := newRig(t, mirror)
	r.connect(serverAddr + ":80").send(get("/", serverAddr)).response(http.StatusOK)
	r.connect(serverAddr + ":80").send(get("/", "no.test")).response(http.StatusForbidden)
	r.forward("localhost:80").send(get("/", "127.0.0.1")).response(http.StatusOK)
	r.forward("ok.test:80").send(get("/", "127.0.0.1")).response(http.StatusForbidden)
}

func TestCleartextHTTP2(t *testing.T) {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	l := listen(t)
	r := newRig(t, echo, func(r *rig) { r.server = l.Addr().String() })
	server := http.Server{Protocols: &h2c, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(w, req.Body)
	})}
	go func() { _ = server.Serve(l) }()
	defer server.Close()

	tunnel, data := r.connect("ok.test:80"), strings.Repeat("x", 200<<10)
	transport := http.Transport{Protocols: &h2c, DialContext: func(context.Context, string, string) (net.Conn, error) { return tunnel, nil }}
	for _, host := range []string{"ok.test", "a.ok.test", "ok.test", "no.test"} {
		req, err := http.NewRequest(http.MethodPost, "http://ok.test/", strings.NewReader(data))
		check(t, err)
		req.Host = host
		var body []byte
		resp, err := transport.RoundTrip(req)
		if err == nil {
			body, err = io.ReadAll(resp.Body)
			resp.Body.Close()
		}
		if (string(body) == data) != (host != "no.test") {
			t.Errorf("%s: %d bytes, %v", host, len(body), err)
		}
	}
	r.wantRefusal("no.test:80")
}

func (*memoryConn) RemoteAddr() net.Addr { return nil }
