package integration

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
)

func init() {
	// "fetch URL" uses Go's own resolver, and no proxy.
	helpers["fetch"] = func(args []string) error {
		resp, err := (&http.Client{Transport: &http.Transport{}}).Get(args[0])
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(os.Stdout, resp.Body)
		return err
	}
	// "pipe ADDRESS" sends all its input, closes that direction, and prints the answer.
	helpers["pipe"] = func(args []string) error {
		conn, err := net.Dial("tcp", strings.TrimPrefix(args[0], "http://"))
		if err != nil {
			return err
		}
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.(*net.TCPConn).CloseWrite()
		_, err = io.Copy(os.Stdout, conn)
		return err
	}
}

func allow(hosts ...string) (flags []string) {
	for _, host := range hosts {
		flags = append(flags, "--allow-host", host)
	}
	return flags
}

func networkSetting(json string) []string {
	return []string{"--settings", `{"sandbox": {"network": {` + json + `}}}`}
}

func TestHostLoopback(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	open, closed := serveHTTP(t, "127.0.0.1", nil), serveHTTP(t, "127.0.0.1", nil)
	for _, flags := range [][]string{allow("localhost:" + open.port), allow("127.0.0.1:" + open.port), networkSetting(`"allowLocalPorts": [` + open.port + `]`)} {
		w.run("curl -fsS localhost:"+open.port+"; $HELPER helper fetch "+open.url, flags...).ok().out("hello from 127.0.0.1\nhello")
		w.run("curl -fsS "+closed.url+" || curl -fsS --noproxy '' "+closed.url, flags...).fails()
	}
	w.run("curl -fsS "+closed.url+" || curl -fsS --noproxy '' "+closed.url, allow("*")...).fails()
	if closed.requests.Load() != 0 {
		t.Error("a port that was not listed was reached")
	}
}
