package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// bulk is more than a server's socket takes unread, and less than all the buffers on the way do.
const bulk = 2 << 20

// countBytes serves a port whose reader starts late.
func countBytes(t *testing.T, host string, delay time.Duration) (port string, total *atomic.Int64) {
	total = new(atomic.Int64)
	return serveTCP(t, host, func(c net.Conn) {
		time.Sleep(delay)
		n, _ := io.Copy(io.Discard, c)
		total.Add(n)
	}), total
}

// sender is Python that sends as many bytes as its last argument says, and leaves with no answer.
const sender = `import base64, os, socket, ssl, sys, urllib.parse
way, host, port, size = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
proxy = urllib.parse.urlparse(os.environ.get("HTTP_PROXY", ""))
user, password = (proxy.username or "u").encode(), (proxy.password or "p").encode()
login = "Proxy-Authorization: Basic " + base64.b64encode(user + b":" + password).decode() + "\r\n"
s = socket.create_connection((host, port) if way == "direct" else (proxy.hostname, proxy.port))
post = f" HTTP/1.1\r\nHost: {host}:{port}\r\nContent-Length: {size}\r\n"
if way == "socks5":
    for message, answer in (b"\5\1\2", 2), (bytes([1, len(user)]) + user + bytes([len(password)]) + password, 2), \
            (bytes([5, 1, 0, 3, len(host)]) + host.encode() + port.to_bytes(2, "big"), 10):
        s.sendall(message); s.recv(answer)
elif way == "http":
    s.sendall(f"POST http://{host}:{port}/{post}{login}\r\n".encode())
elif way != "direct":
    s.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n{login}\r\n".encode()); s.recv(100)
if way in ("tls", "h2", "websocket"):
    context = ssl.create_default_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2  # no tickets to leave unread
    context.set_alpn_protocols(["h2" if way == "h2" else "http/1.1"])
    s = context.wrap_socket(s, server_hostname=host)
if way == "h2":
    frame = lambda kind, flags, stream, data: len(data).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + data
    authority = f"{host}:{port}".encode()
    head = b"\x83\x87\x84\x01" + bytes([len(authority)]) + authority
    s.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"") + frame(1, 4, 1, head) + frame(0, 1, 1, bytes(size)))
    os._exit(0)
if way == "tls":
    s.sendall(f"POST /{post}\r\n".encode())
if way == "websocket":
    s.sendall(f"GET / HTTP/1.1\r\nHost: {host}:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode()); s.recv(1000)
s.sendall(bytes(size))
os._exit(0)
`

func (w *world) send(way, host, port string, size int, flags ...string) {
	w.t.Helper()
	w.write("send.py", sender)
	w.run(fmt.Sprint("exec python3 send.py ", way, " ", host, " ", port, " ", size), flags...).ok().lacks("sbx:")
}

func arrives(t *testing.T, what string, total *atomic.Int64, want int) {
	t.Helper()
	eventually(t, what+" has arrived", func() bool { return total.Load() > 0 })
	if got := total.Swap(0); got != int64(want) {
		t.Errorf("%s: %d of %d bytes arrived", what, got, want)
	}
}

func countBodies(total *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := r.Body
		if r.Header.Get("Upgrade") != "" {
			c, _, _ := http.NewResponseController(w).Hijack()
			defer c.Close()
			_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			body = c
		}
		time.Sleep(100 * time.Millisecond)
		n, _ := io.Copy(io.Discard, body)
		total.Add(n)
	}
}

func TestDeliveryThroughTheProxy(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	port, total := countBytes(t, "127.0.0.1", 100*time.Millisecond)
	w.write("send.py", sender)
	w.sh(fmt.Sprint("python3 send.py direct 127.0.0.1 ", port, " ", bulk)).ok()
	arrives(t, "outside", total, bulk)
	for _, way := range []string{"direct", "connect", "socks5"} {
		w.send(way, "127.0.0.1", port, bulk, allow("127.0.0.1:"+port)...)
		arrives(t, way, total, bulk)
	}
	site := serveHTTP(t, "127.0.0.1", countBodies(total))
	w.send("http", "127.0.0.1", site.port, bulk, allow("127.0.0.1:"+site.port)...)
	arrives(t, "http", total, bulk)
}
