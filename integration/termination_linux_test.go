package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
)

const terminateAll = `"allowedDomains": ["allowed.test", "other.test"], "tlsTerminate": {}`

func TestToolsTrustTheProxy(t *testing.T) {
	t.Parallel()
	need(t, "curl", "node", "python3", "java")
	w := newWorld(t)
	spot := http.HandlerFunc(spotToken)
	inspected, tunnelled := w.serveHTTPS("allowed.test", spot), w.serveHTTPS("other.test", spot)
	// As at a company, whose CA only SSL_CERT_FILE names.
	w.env = append(cleanEnv(w.home), "SSL_CERT_FILE="+w.path("~/ca.pem"))
	w.write("Get.java", `class Get { public static void main(String[] urls) throws Exception { for (String url : urls) {
		var c = new java.net.URL(url).openConnection(); c.setRequestProperty("X-Token", System.getenv("TOKEN")); c.getInputStream().transferTo(System.out); } } }`)
	for _, tool := range []string{
		`curl -fsS -H "X-Token: $TOKEN"`,
		`node -e '(async () => { for (const u of process.argv.slice(1)) process.stdout.write(await (await fetch(u, {headers: {"X-Token": process.env.TOKEN}})).text()) })()'`,
		`python3 -c 'import os, ssl, sys, urllib.request as r
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
for u in sys.argv[1:]: print(r.urlopen(r.Request(u, headers={"X-Token": os.environ["TOKEN"]}), context=c if "allowed" in u else None).read().decode(), end="")'`,
		`java Get.java`,
	} {
		if strings.HasPrefix(tool, "node") && !w.hasRedirect() {
			continue
		}
		w.run(tool+" "+inspected.url+" "+tunnelled.url, w.masking("", "")...).ok().out("header=true basic=false body=0\nheader=false")
	}
	if w.hasRedirect() {
		w.run("for u in "+inspected.url+" "+tunnelled.url+"; do $HELPER helper fetch $u; done", w.masking("", "")...).ok().out(uninjected + "\n" + uninjected)
	}
}

func TestWhichHostsAreTerminated(t *testing.T) {
	t.Parallel()
	need(t, "curl", "openssl")
	w := newWorld(t)
	a, b := w.serveHTTPS("allowed.test", nil), w.serveHTTPS("other.test", nil)
	issuers := "for u in " + a.url + " " + b.url + "; do curl -fsv $u 2>&1 | sed -n 's/.*issuer: CN=\\([a-z]*\\).*/\\1/p'; done"
	w.sh(`openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own -keyout own.key -out own.pem`).ok()
	const own = `, "tlsTerminate": {"caCertPath": "own.pem", "caKeyPath": "own.key"}`
	for setting, want := range map[string]string{
		"": "sbx\ntests", `, "tlsTerminate": {}`: "sbx\nsbx", `, "tlsTerminate": {"onlyWhereNeeded": true}`: "sbx\ntests",
		`, "tlsTerminate": {"excludeDomains": ["allowed.*"]}`: "tests\nsbx", own: "own\nown",
	} {
		w.run(issuers, w.masking(setting, "")...).ok().out(want)
	}
	w.run("cat own.pem; cat own.key || echo x > own.pem", append(w.masking(own, ""), "--allow-read", "own.key")...).fails().out("CERTIFICATE").lacks("PRIVATE")
	w.run("true", w.masking(`, "tlsTerminate": {"caCertPath": "own.pem", "caKeyPath": "own.pem"}`, "")...).exit(125).says("tlsTerminate")
}

func TestServersAreVerified(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
	w.env = cleanEnv(w.home)
	w.run(sendToken+"-k "+site.url, w.masking("", "")...).fails().says("certificate does not verify").says("extraCaCertPaths")
	if site.requests.Load() != 0 {
		t.Error("a request reached a server that did not verify")
	}
	w.run(sendToken+site.url, w.masking(`, "tlsTerminate": {"extraCaCertPaths": ["~/ca.pem"]}`, "")...).ok().out(injected)
	w.run("true", w.masking(`, "tlsTerminate": {"extraCaCertPaths": ["~/missing.pem"]}`, "")...).exit(125).says("missing.pem")
}

func TestHostMustBeTheTunnels(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site, plain := w.serveHTTPS("allowed.test", nil), serveHTTP(t, "allowed.test", nil)
	for _, version := range []string{"--http1.1", "--http2"} {
		w.run("curl -fsS "+version+" -H 'Host: other.test' "+site.url, networkSetting(terminateAll)...).fails().says("names another host")
		w.run("curl -fsS "+version+" -H 'Host: ALLOWED.test' "+site.url, networkSetting(terminateAll)...).ok()
	}
	// A tunnel to a host with no rules cannot stand in for one that has them.
	rules := networkSetting(`"allowedDomains": ["*.test"], "deny": [{"domain": "other.test", "access": "write"}]`)
	w.run("curl -fsS -d x --connect-to other.test::allowed.test: https://other.test:"+site.port, rules...).fails().says("a connection of its own")
	w.run("curl -fsS -p -d x -H 'Host: other.test' "+plain.url, rules...).fails()
	if n := site.requests.Load() + plain.requests.Load(); n != 2 {
		t.Errorf("%d requests arrived, want 2", n)
	}
}

func init() {
	// "converse URL TYPE" sends each message only once the last has come back, then prints the trailer.
	helpers["converse"] = func(args []string) error {
		body, send := io.Pipe()
		req, _ := http.NewRequest(http.MethodPost, args[0], body)
		req.Header.Set("Content-Type", args[1])
		req.Trailer = http.Header{"X-Sent": {"all"}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		// The second ends as the token starts.
		message := map[string]string{"text/event-stream": "data: g\n\n", "application/grpc": "\x00\x00\x00\x00\x02 g"}[args[1]]
		for range 3 {
			_, _ = io.WriteString(send, message)
			if _, err := io.ReadFull(resp.Body, make([]byte, len(message))); err != nil {
				return err
			}
		}
		send.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		fmt.Println(resp.Proto, resp.Trailer.Get("X-Got"))
		return err
	}
}

func TestStreamsAndTrailers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		buf := make([]byte, 100)
		for err := error(nil); err == nil; {
			_ = http.NewResponseController(w).Flush()
			var n int
			n, err = r.Body.Read(buf)
			_, _ = w.Write(buf[:n])
		}
		w.Header().Set(http.TrailerPrefix+"X-Got", r.Proto+" "+r.Trailer.Get("X-Sent"))
	}))
	for _, kind := range []string{"text/event-stream", "application/grpc"} {
		call := "$HELPER helper converse " + site.url + " " + kind
		w.run(call+"; GODEBUG=http2client=0 "+call, w.masking("", "")...).ok().out("HTTP/2.0 HTTP/2.0 all\nHTTP/1.1 HTTP/2.0 all")
	}
}

func TestServerConnectionsAreReused(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	note := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.RemoteAddr) })
	for _, site := range []*site{w.serveHTTPS("allowed.test", note), serveHTTP(t, "allowed.test", note)} {
		w.run("for i in 1 2 3; do curl -fsS -d x "+site.url+"; done | uniq -c", w.masking("", "")...).ok().out("3 192.0.2.")
	}
}

func TestOtherProtocolsKeepTheirTunnel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasRedirect() {
		return
	}
	var heard sync.Map
	port := serveTCP(t, "allowed.test", func(conn net.Conn) {
		fmt.Fprintln(conn, "220 ready")
		line, _ := bufio.NewReader(conn).ReadString('\n')
		heard.Store(strings.TrimSpace(line), true)
	})
	pipe := " | $HELPER helper pipe allowed.test:" + port
	w.run("echo at once"+pipe+"; { sleep 0.5; echo late; }"+pipe+"; true"+pipe, networkSetting(terminateAll)...).ok().out(strings.Repeat("220 ready\n", 3))
	w.run("echo refused"+pipe+" || true", networkSetting(`"allow": [{"domain": "allowed.test", "access": "read"}]`)...).says("this is not HTTP").lacks("220 ready")
	for line, want := range map[string]bool{"at once": true, "late": true, "refused": false} {
		if _, got := heard.Load(line); got != want {
			t.Errorf("%q arrived: %t", line, got)
		}
	}
}

func TestRequestRules(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	secure, plain := w.serveHTTPS("allowed.test", nil), serveHTTP(t, "allowed.test", nil)
	flags := networkSetting(`"allow": [{"domain": "allowed.test", "access": "read"}, {"domain": "allowed.test", "path": "/mine"}],
		"deny": [{"domain": "allowed.test", "path": "/admin", "reason": "not for agents"}]`)
	for _, way := range ways {
		for _, site := range []*site{secure, plain} {
			before := site.requests.Load()
			w.run(`c() { p=$1; shift; curl -so /dev/null -w '%{http_code} ' --path-as-is `+way+` "$@" `+site.url+`$p; }
				c /x; c /mine/x -d x; c /x -d x; c /x -X GET -d x; c /x -H 'X-HTTP-Method-Override: DELETE'; c '/ADMIN/x?y'; c /mine/../x -d x; c /mine%2f..%2fx -d x`, flags...).
				ok().out("200 200 403 403 403 403 403 403").says("not for agents").says("the path is ambiguous")
			if n := site.requests.Load() - before; n != 2 {
				t.Errorf("%d requests arrived, want 2", n)
			}
		}
	}
	w.sbx(append([]string{"why", "write", secure.url + "/mine/x"}, flags...)...).ok()
	w.sbx(append([]string{"why", "read", secure.url + "/admin"}, flags...)...).exit(1).out("not for agents")
}
