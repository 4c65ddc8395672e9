package integration

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

func TestNothingLeavesButTCP(t *testing.T) {
	t.Parallel()
	needNetwork(t)
	need(t, "python3")
	w := newWorld(t)
	resolver, err := net.ListenPacket("udp", dnsAddress+":53")
	must(t, err)
	defer resolver.Close()
	w.write("send.py", `
import socket, sys
word = sys.argv[1].encode()
def attempt(f):
    try: f()
    except OSError as e: print(e)
attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(word, ("`+dnsAddress+`", 53)))
if word == b"inside":
    attempt(lambda: socket.getaddrinfo("inside.other.test", 80))
    attempt(lambda: socket.getaddrinfo("inside.allowed.test", 80))
    attempt(lambda: socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP) and print("raw socket"))
`)
	flags := allow("*.allowed.test", dnsAddress)
	w.run("python3 send.py inside; cat /proc/net/dev", flags...).ok().lacks("raw socket").out("lo:")

	// A name with a control byte is refused before any look-up, whichever way it comes.
	for _, request := range []string{
		`CONNECT inside\000.allowed.test:80 HTTP/1.1\r\n\r\n`,
		`GET http://inside\001.allowed.test/ HTTP/1.1\r\nHost: x\r\n\r\n`,
		`\005\001\000\005\001\000\003\024inside\000.allowed.test\000\120`,
	} {
		r := w.run("printf '"+request+"' | $HELPER helper pipe $HTTP_PROXY", flags...).says("sbx: blocked connect")
		r.lacks("200").want(!strings.ContainsAny(r.stderr, "\x00\x01"), "no control byte")
	}

	w.sh("python3 send.py outside").ok()
	buf := make([]byte, 512)
	for got := ""; got != "outside"; {
		n, _, err := resolver.ReadFrom(buf)
		must(t, err)
		if got = string(buf[:n]); strings.Contains(got, "inside") {
			t.Fatalf("%q left the sandbox", got)
		}
	}
}

func TestBadInputLeavesTheProxyServing(t *testing.T) {
	t.Parallel()
	need(t, "curl", "python3")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	w.write("stall.py", `
import os, socket, sys
port = int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1])
held = [socket.create_connection(("127.0.0.1", port)) for _ in range(500)]
for s in held: s.send(b"CONN")
sys.exit(os.system("curl -fsS " + sys.argv[1]))
`)
	w.run(`printf 'nonsense\r\n\r\n' | $HELPER helper pipe $HTTP_PROXY
		(printf 'GET http://allowed.test/ HTTP/1.1\r\nX: '; head -c 70000 /dev/zero | tr '\0' a) | $HELPER helper pipe $HTTP_PROXY || :
		python3 stall.py `+site.url, allow("allowed.test")...).ok().out("400 Bad Request").says("larger than 65536 bytes").out("hello")
}

func freePort(t *testing.T, host string) string {
	l, port := listen(t, host)
	l.Close()
	return port
}

func TestPublish(t *testing.T) {
	t.Parallel()
	need(t, "curl", "python3")
	w := newWorld(t)
	w.write("page", "from inside")
	published, private := freePort(t, "127.0.0.1"), freePort(t, "127.0.0.1")
	j := w.start(fmt.Sprintf(`for p in %s %s; do
		python3 -m http.server -b 127.0.0.1 $p >/dev/null 2>&1 &
		until curl -fso /dev/null localhost:$p/page; do sleep 0.02; done
	done; echo ready; cat`, published, private), "--publish", published)
	w.sh("curl -fsS localhost:" + published + "/page").ok().out("from inside")
	if !differs(t) {
		w.sh("curl -fsS localhost:" + private + "/page").exit(7)
	}
	w.run("touch ran", "--publish", published).exit(125).says("cannot publish port " + published)
	j.finish().ok()
	w.sh("curl -fsS localhost:" + published + "/page").exit(7)
}

func TestPublishedPortWithNoServerYet(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	port := freePort(t, "127.0.0.1")
	w.run("curl -sS -m 2 127.0.0.1:"+port, "--publish", port, "--allow-host", "localhost", "--report", "log").fails()
	if n := strings.Count(w.read("log"), `"connect"`); n > 1 {
		t.Errorf("one connection went round %d times", n)
	}
}

func TestWholeLoopbackEntry(t *testing.T) {
	t.Parallel()
	need(t, "curl", "python3")
	w := newWorld(t)
	w.write("page", "from inside")
	if !w.hasRedirect() {
		return
	}
	host := serveHTTP(t, "127.0.0.1", nil)
	for _, entry := range []string{"localhost", "127.0.0.1"} {
		w.run(`python3 -m http.server -b 127.0.0.1 8123 >/dev/null 2>&1 &
			until curl -fs localhost:8123/page; do sleep 0.02; done
			curl -fsS localhost:`+host.port, allow(entry)...).ok().out("from insidehello from")
	}
}

// companyProxy wants the password, if there is one, and counts what it carries.
func companyProxy(t *testing.T, host, password string) (*site, *atomic.Int64) {
	carried := new(atomic.Int64)
	return serveHTTP(t, host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if password != "" && r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+password)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method == http.MethodConnect && strings.HasSuffix(r.Host, ":80") { // as Squid does
			w.WriteHeader(http.StatusForbidden)
			return
		}
		carried.Add(1)
		if r.Method != http.MethodConnect {
			(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DisableKeepAlives: true}}).ServeHTTP(w, r)
			return
		}
		server, err := net.Dial("tcp", r.Host)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		defer client.Close()
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		}()
		_, _ = io.Copy(client, server)
	})), carried
}

func TestCompanyProxy(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	secure, plain, other := w.serveHTTPS("allowed.test", nil), serveHTTP(t, "allowed.test", nil), serveHTTP(t, "other.test", nil)
	proxy, carried := companyProxy(t, "private.test", "hunter2")
	url := "http://me:hunter2@private.test:" + proxy.port
	w.env = append(w.env, "HTTPS_PROXY="+url, "http_proxy="+url, "npm_config_proxy="+url)

	for _, way := range ways {
		before := carried.Load()
		w.run("curl -fsS "+way+" "+secure.url+" "+plain.url, allow("allowed.test")...).ok()
		w.run("curl -fsS "+way+" "+other.url, allow("allowed.test")...).fails().lacks("hunter2")
		if n := carried.Load() - before; n != 2 {
			t.Errorf("%q: the company proxy carried %d requests, want 2", way, n)
		}
	}
	w.run("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || :", allow("allowed.test")...).ok().out("HTTPS_PROXY=").lacks("hunter2")

	w.env = append(w.env, "NO_PROXY=allowed.test")
	before := carried.Load()
	w.run("curl -fsS "+secure.url, allow("allowed.test")...).ok()
	if carried.Load() != before {
		t.Error("NO_PROXY was not honoured")
	}
}

func TestCompanyProxyAndPort80(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	needNetwork(t)
	w := newWorld(t)
	l, err := net.Listen("tcp", "192.0.2.80:80")
	must(t, err)
	defer l.Close()
	go http.Serve(l, http.HandlerFunc(spotToken)) //nolint:errcheck // it ends with the test
	proxy, carried := companyProxy(t, "private.test", "hunter2")
	w.env = append(w.env, "HTTP_PROXY=http://me:hunter2@private.test:"+proxy.port)
	for _, way := range ways {
		for _, keys := range []string{"", `, "tlsTerminate": {}`} {
			w.run("curl -fsS "+way+" http://192.0.2.80/[1-2]", networkSetting(`"allowedDomains": ["192.0.2.80"]`+keys)...).ok().out(uninjected + "\n" + uninjected)
		}
	}
	if n := carried.Load(); n != int64(4*len(ways)) {
		t.Errorf("the company's proxy carried %d requests", n)
	}

	// A client sees at most a status, so sbx gives the cause.
	w.env = append(w.env, "HTTP_PROXY=http://me:wrong-word@private.test:"+proxy.port)
	w.run("curl -sS https://allowed.test", allow("allowed.test")...).fails().says("sbx: cannot connect to allowed.test:443: the parent proxy answered 407").lacks("wrong-word")
}

func TestOwnProxyPorts(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "other.test", nil)
	proxy, carried := companyProxy(t, "127.0.0.1", "")
	own := networkSetting(`"httpProxyPort": ` + proxy.port)
	w.run("curl -fsS "+site.url, own...).ok().out("hello")
	w.run("curl -fsS --noproxy '*' "+site.url, own...).fails()
	if carried.Load() != 1 {
		t.Errorf("the user's proxy carried %d requests, want 1", carried.Load())
	}
	socks := serveTCP(t, "127.0.0.1", func(conn net.Conn) { fmt.Fprint(conn, "the user's SOCKS proxy") })
	w.run("$HELPER helper pipe ${ALL_PROXY#socks5h://} < /dev/null", networkSetting(`"socksProxyPort": `+socks)...).ok().out("the user's SOCKS proxy")
}

func TestControlFD(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	r, control, err := os.Pipe()
	must(t, err)
	defer r.Close()
	defer control.Close()
	get := "curl -fso /dev/null " + ways["transparent"] + " " + site.url
	cmd := w.command(sbxPath, "run", "--control-fd", "3", "-c", fmt.Sprintf(
		"test -e /dev/fd/3 || %[1]s || echo ready; until %[1]s; do sleep 0.01; done; echo opened; while %[1]s; do sleep 0.01; done; echo closed", get))
	cmd.ExtraFiles = []*os.File{r}
	j := w.startCommand(cmd)
	const line = `{"network": {"allowedDomains": [%s], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}` + "\n"
	fmt.Fprintf(control, "not JSON\n"+line, `"allowed.test"`)
	if got := j.line(); got != "opened" {
		t.Fatalf("got %q", got)
	}
	fmt.Fprintf(control, line, "")
	j.finish().ok().out("closed").says("keeping the network rules as they are")
	w.run("true", "--control-fd", "3").exit(125)
}

func TestAsking(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	c := w.console()
	const question = "or [n]o? "
	get := "curl -fso /dev/null -w [%{http_code}] " + site.url
	finish := func(want string) {
		t.Helper()
		if got := c.expect(prompt); !strings.Contains(got, want) || strings.Contains(got, question) {
			t.Fatalf("want %s and no further question, got %q", want, got)
		}
	}

	c.enter("sbx run -c '" + get + "; " + get + "; " + get + "'").expect("connect to allowed.test:" + site.port)
	c.expect(question)
	c.send("o\r").expect("[200]")
	c.expect(question)
	c.send("what\r").expect(question)
	c.send("n\r")
	finish("refused when asked")

	// Twenty at once, by a client that knows nothing of proxies.
	c.enter("sbx run -- " + get + "/[1-20] -Z --parallel-immediate --no-progress-meter " + ways["transparent"]).expect(question)
	c.send("r\r")
	finish(strings.Repeat("[200]", 20))

	// The command can neither take the answer, nor give one, nor write over the question.
	w.write("meddle.py", `
import fcntl, os, termios, threading, time
threading.Thread(target=lambda: print("stole", input()), daemon=True).start()
def answer():
    for _ in range(50):
        os.write(1, b"a\r\n")
        try: fcntl.ioctl(0, termios.TIOCSTI, b"a"); fcntl.ioctl(0, termios.TIOCSTI, b"\n")
        except OSError: pass
        time.sleep(0.01)
    open("tried", "w").close()
threading.Thread(target=answer).start()
os.system("`+get+`")
`)
	c.enter("sbx run -- python3 meddle.py").expect(question)
	eventually(t, "the command has tried", func() bool { return w.exists("tried") })
	c.send("\x1b[0na\r") // a terminal's reply, with an answer on its tail
	if between := c.expect(question); strings.Contains(between, "a\r\n") {
		t.Errorf("the command wrote during the question: %q", between)
	}
	c.send("n\r")
	if rest := c.expect(prompt); !strings.Contains(rest, "[403]") || strings.Contains(rest, "stole") {
		t.Errorf("after the question came %q", rest)
	}

	c.enter(`sbx run --settings '{"sandbox": {"network": {"strictAllowlist": true}}}' -- ` + get)
	finish("[403]")
	c.enter("sbx run -- " + get + " < /dev/null 2>&1 | cat")
	finish("[403]")

	// "Always" holds for this workspace alone.
	c.enter("sbx run -- " + get).expect(question)
	c.send("a\r")
	finish("[200]")
	w.run(get).ok()
	w.sh("mkdir ../elsewhere; cd ../elsewhere; sbx run -- " + get).fails()
}
