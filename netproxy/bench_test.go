package netproxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"sbx/netproxy/hostport"
)

// compare fetches size bytes on a new connection, directly and through the
// proxy by turns, so that both meet the same noise. report gets the two totals.
func compare(b *testing.B, size int, report func(b *testing.B, direct, proxied float64)) {
	head, block := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", size), make([]byte, 256<<10)
	serve := func(c net.Conn) {
		if _, err := c.Read(make([]byte, 256)); err == nil {
			_, _ = io.WriteString(c, head)
			for left := size; left > 0; left -= len(block) {
				_, _ = c.Write(block)
			}
		}
	}
	buf := make([]byte, len(block))
	fetch := func(b *testing.B, addr, handshake, url string) float64 {
		start := time.Now()
		c, err := net.Dial("tcp", addr)
		check(b, err)
		defer c.Close()
		if handshake != "" {
			_, _ = io.WriteString(c, handshake)
			_, err = io.ReadFull(c, buf[:len(established)])
			check(b, err)
		}
		_, _ = io.WriteString(c, get(url, "ok.test"))
		for left := len(head) + size; left > 0; {
			n, err := c.Read(buf)
			check(b, err)
			left -= n
		}
		return time.Since(start).Seconds()
	}
	for _, protocol := range []Protocol{Forward, CONNECT, HTTP} {
		b.Run(string(protocol), func(b *testing.B) {
			r := newRig(b, serve, func(r *rig) {
				server := netip.MustParseAddrPort(r.server)
				r.Observe = nil
				r.Resolve = func(context.Context, string) ([]netip.Addr, error) { return []netip.Addr{server.Addr()}, nil }
				r.CheckAddr = func(hostport.Target, netip.Addr) Verdict { return Verdict{Allowed: true} }
				r.Dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) { return new(Proxy).dialOne(ctx, server) }
			})
			addr, handshake, url := r.addr, "", "/"
			switch to := target(b, "ok.test:80"); protocol {
			case Forward:
				addr = r.start(func(l net.Listener) error { return r.ServeForward(l, to) })
			case CONNECT:
				handshake = connectRequest(to.String())
			default:
				url = "http://ok.test/"
			}
			var direct, proxied float64
			for b.Loop() {
				direct += fetch(b, r.server, "", "/")
				proxied += fetch(b, addr, handshake, url)
			}
			report(b, direct, proxied)
		})
	}
}

func BenchmarkDownload(b *testing.B) {
	const size = 256 << 20
	compare(b, size, func(b *testing.B, direct, proxied float64) {
		b.ReportMetric(100*direct/proxied, "%-of-direct")
		b.ReportMetric(float64(b.N)*size/1e6/proxied, "MB/s")
	})
}

func BenchmarkNewConnection(b *testing.B) {
	compare(b, 0, func(b *testing.B, direct, proxied float64) { b.ReportMetric(proxied/direct, "times-direct") })
}
