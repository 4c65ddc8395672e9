package integration

import (
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

func TestLastWordsArrive(t *testing.T) {
	t.Parallel()
	need(t, "bash")
	w := newWorld(t)
	hosts := []string{"127.0.0.1"}
	if w.hasRedirect() {
		hosts = append(hosts, "allowed.test")
	}
	for _, name := range hosts {
		port, total := countBytes(t, name, 0)
		for range 15 {
			w.sbx("run", "--allow-host", name+":"+port, "--", "bash", "-c", "echo hello >/dev/tcp/"+name+"/"+port).ok().lacks("sbx:")
			arrives(t, name, total, len("hello\n"))
		}
	}
}

func TestInspectedRequestsArrive(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	total := new(atomic.Int64)
	site := w.serveHTTPS("allowed.test", countBodies(total))
	for _, c := range []struct {
		way  string
		size int
	}{{"tls", 5}, {"tls", bulk}, {"h2", 5}, {"websocket", bulk}} {
		w.send(c.way, "allowed.test", site.port, c.size, networkSetting(terminateAll)...)
		arrives(t, c.way, total, c.size)
	}
}

func TestAPublishedReplyArrives(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	l, port := listen(t, "127.0.0.1")
	l.Close()
	j := w.start(fmt.Sprintf(`exec python3 -c 'import socket
s = socket.create_server(("127.0.0.1", %s)); print("ready", flush=True)
s.accept()[0].sendall(bytes(%d)); print("sent")'`, port, 3*bulk), "--publish", port)
	c, err := net.Dial("tcp", "127.0.0.1:"+port)
	must(t, err)
	defer c.Close()
	var total int64
	for err == nil {
		var n int64
		n, err = io.CopyN(io.Discard, c, 256<<10)
		total += n
		time.Sleep(10 * time.Millisecond)
	}
	j.finish().ok().out("sent").lacks("sbx:")
	if total != 3*bulk {
		t.Errorf("%d of %d bytes arrived: %v", total, 3*bulk, err)
	}
}

func TestALossIsReported(t *testing.T) {
	t.Parallel()
	need(t, "bash")
	w := newWorld(t)
	_, deaf := listen(t, "127.0.0.1")
	w.sbx("run", "--quiet", "--timeout", "1", "--allow-host", "localhost:"+deaf, "--", "bash", "-c", "head -c 1000000 /dev/zero >/dev/tcp/127.0.0.1/"+deaf).
		says("not all that was sent to localhost:" + deaf + " was delivered")
}
