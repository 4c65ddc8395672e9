package netproxy

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
)

func vector(lengthSize int, s string) string {
	return string([]byte{byte(len(s) >> 16), byte(len(s) >> 8), byte(len(s))}[3-lengthSize:]) + s
}

// clientHello has a GREASE ECH extension, and one server name extension for each name.
func clientHello(names ...string) string {
	extensions := "\xfe\x0d" + vector(2, "\x00\x00\x01\x00\x01\x2a"+vector(2, strings.Repeat("k", 32))+vector(2, strings.Repeat("p", 144)))
	for _, name := range names {
		extensions += "\x00\x00" + vector(2, vector(2, "\x00"+vector(2, name)))
	}
	return "\x01" + vector(3, "\x03\x03"+strings.Repeat("r", randomSize)+"\x00"+vector(2, "\x13\x01")+"\x01\x00"+vector(2, extensions))
}

func records(message string, size int) string {
	var b strings.Builder
	for part := range slices.Chunk([]byte(message), size) {
		b.WriteString("\x16\x03\x01" + vector(2, string(part)))
	}
	return b.String()
}

func TestTLSHandshakes(t *testing.T) {
	base, roots := certificate(t)
	for name, adjust := range map[string]func(*tls.Config){
		"1.3":   func(*tls.Config) {},
		"1.2":   func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 },
		"retry": func(c *tls.Config) { c.CurvePreferences = []tls.CurveID{tls.CurveP384} },
	} {
		config := base.Clone()
		adjust(config)
		t.Run(name, func(t *testing.T) {
			eachTunnel(t, func(c net.Conn) { echo(tls.Server(c, config)) }, func(t *testing.T, _ *rig, c *client) {
				secure := tls.Client(c, &tls.Config{ServerName: "a.ok.test", RootCAs: roots})
				newClient(t, secure).send("ping").expect("ping")
				if retried := secure.ConnectionState().HelloRetryRequest; retried != (name == "retry") {
					t.Errorf("HelloRetryRequest = %v", retried)
				}
			})
		})
	}
}

func TestRefusedHelloNeverReachesTheServer(t *testing.T) {
	heard := make(chan int64)
	eachTunnel(t, func(c net.Conn) {
		n, _ := io.Copy(io.Discard, c)
		heard <- n
	}, func(t *testing.T, r *rig, c *client) {
		if err := tls.Client(c, &tls.Config{ServerName: "no.test"}).Handshake(); err == nil || !strings.Contains(err.Error(), "access denied") {
			t.Errorf("handshake: %v", err)
		}
		if n := <-heard; n > 0 {
			t.Errorf("the server got %d bytes", n)
		}
		r.wantRefusal("no.test:443")
	})
}

func TestHelloAfterRetryRequest(t *testing.T) {
	first := records(clientHello("ok.test"), 1<<14)
	retry := records("\x02"+vector(3, "\x03\x03"+retryRandom+"\x00\x13\x01\x00"), 1<<14)
	r := newRig(t, func(c net.Conn) {
		if _, err := io.ReadFull(c, make([]byte, len(first))); err == nil {
			_, _ = io.WriteString(c, retry)
			echo(c)
		}
	})
	r.connect("ok.test:443").send(first).expect(retry).send(first).expect(first)
	r.connect("ok.test:443").send(first).expect(retry).send(records(clientHello("no.test"), 9)).expectReset()
	r.wantRefusal("no.test:443")
}
