package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// ways are curl's options for each way through the proxy.
var ways = func() map[string]string {
	all := map[string]string{"http": "", "connect": "--proxytunnel", "socks5": `--proxy "$FTP_PROXY"`}
	if host.redirects() {
		all["transparent"] = "--noproxy '*'"
	}
	return all
}()

func TestEveryWayMeetsTheSameCheck(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site, other, v6 := serveHTTP(t, "allowed.test", nil), serveHTTP(t, "other.test", nil), serveHTTP(t, "v6.test", nil)
	secure := w.serveHTTPS("allowed.test", nil)
	for name, way := range ways {
		get := func(url string, flags ...string) result { return w.run("curl -fsS "+way+" "+url, flags...) }
		get(site.url, allow("allowed.test")...).ok().out("hello").lacks("sbx:")
		get(secure.url, allow("ALLOWED.test.:"+secure.port)...).ok().out("hello")
		get("http://sub.allowed.test:"+site.port, allow("*.allowed.test")...).ok()
		get("http://192.0.2.10:"+site.port, allow("192.0.2.0/28")...).ok()
		get(v6.url, allow("v6.test")...).ok()
		get("http://[2001:db8::10]:"+v6.port, allow("[2001:db8::10]")...).ok()

		before := site.requests.Load()
		get(site.url).fails()
		get(site.url, networkSetting(`"allowedDomains": []`)...).fails().says("not in allowedDomains")
		get(other.url, allow("allowed.test")...).fails().says("--allow-host other.test")
		get(site.url, allow("*.allowed.test")...).fails()
		get(site.url, allow("allowed.test:1")...).fails().says("blocked connect allowed.test:" + site.port)
		get("http://192.0.2.10:"+site.port, allow("allowed.test")...).fails().says("blocked connect 192.0.2.10")
		get(site.url, "--allow-host", "*", "--deny-host", "allowed.test").fails().says(`--deny-host "allowed.test"`)
		if site.requests.Load() != before || other.requests.Load() != 0 {
			t.Errorf("%s: a refused request arrived", name)
		}
	}
	w.run("curl -si "+other.url, "--deny-host", "*.test").ok().out("403 Forbidden").out(`--deny-host "*.test"`)
	r := w.run("curl -sS --noproxy '*' https://example.com", allow("allowed.test")...).exit(6).says("Could not resolve host")
	if host.redirects() {
		r.says("blocked resolve example.com")
	} else {
		w.run("curl -sS --noproxy '*' http://192.0.2.10:"+site.port, allow("192.0.2.10")...).exit(7)
	}
}

func TestResolvedAddresses(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	loop, self, private := serveHTTP(t, "127.0.0.1", nil), serveHTTP(t, "self.test", nil), serveHTTP(t, "private.test", nil)
	for _, way := range ways {
		get := func(url string, flags ...string) result { return w.run("curl -fsS "+way+" "+url, flags...) }
		get("http://loop.test:"+loop.port, allow("loop.test")...).fails().says("blocked connect loop.test")
		get("http://loop.test:"+loop.port, allow("loop.test", "127.0.0.1:"+loop.port)...).ok()
		get(self.url, allow("self.test")...).fails().says("blocked connect self.test")
		get(private.url, allow("private.test")...).ok()
		get(private.url, networkSetting(`"allowedDomains": ["private.test"], "deniedResolvedAddresses": ["10.0.0.0/8"]`)...).fails().says("10.0.0.0/8")
	}
}

func TestTheTrafficMustNameAnAllowedHost(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	plain, secure := serveHTTP(t, "allowed.test", nil), w.serveHTTPS("allowed.test", nil)
	for name, way := range ways {
		fronted := []string{"curl -fsS " + way + " --connect-to other.test:443:allowed.test:" + secure.port + " https://other.test"}
		if name != "http" { // there the URL decides, and the proxy writes Host itself
			fronted = append(fronted, "curl -fsS "+way+" -H 'Host: other.test' "+plain.url)
		}
		for _, code := range fronted {
			before := plain.requests.Load() + secure.requests.Load()
			w.run(code, allow("allowed.test")...).fails().says("blocked connect other.test")
			if plain.requests.Load()+secure.requests.Load() != before {
				t.Errorf("%s arrived", code)
			}
			w.run(code, allow("allowed.test", "other.test")...).ok()
		}
	}
}

func TestHalfCloseAndServersThatSpeakFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	port := serveTCP(t, "allowed.test", func(conn net.Conn) {
		fmt.Fprintln(conn, "greeting")
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprintln(conn, n, "bytes")
	})
	const data = "head -c 1000000 /dev/zero"
	if host.redirects() {
		w.run(data+" | $HELPER helper pipe allowed.test:"+port, allow("allowed.test")...).ok().out("greeting\n1000000 bytes")
	}
	w.run(`(printf 'CONNECT allowed.test:`+port+` HTTP/1.1\r\n\r\n'; `+data+") | $HELPER helper pipe $HTTP_PROXY", allow("allowed.test")...).ok().out("greeting\n1000000 bytes")
}

func TestReports(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	const thrice = "for i in 1 2 3; do curl -so /dev/null http://other.test; done"
	r := w.run(thrice, networkSetting(`"deniedDomains": ["other.test"], "deniedDomainReasons": {"other.test": "use the\u001b[2J mirror"}`)...).ok()
	r.says(`use the\x1b[2J mirror`).want(strings.Count(r.stderr, "blocked") == 1, "one report")

	w.run(thrice, "--quiet").ok().lacks("sbx:")
	w.run(thrice, "--settings", `{"sandbox": {"ignoreViolations": {"curl": ["other.test"]}}}`).ok().lacks("sbx:")
	w.run(thrice, "--settings", `{"sandbox": {"ignoreViolations": {"wget": ["other.test"]}}}`).ok().says("blocked")

	r = w.run("curl -s 'http://h[1-30].test' > /dev/null; curl -s "+site.url, "--allow-host", "allowed.test", "--report", "log").ok()
	r.says("only the first 20").want(strings.Count(r.stderr, "blocked connect") == 20, "20 reports")
	verdicts := map[string]int{}
	for lines := bufio.NewScanner(strings.NewReader(w.read("log"))); lines.Scan(); {
		var event struct {
			Op, Target, Verdict string
			Rule                struct{ Key string }
		}
		must(t, json.Unmarshal(lines.Bytes(), &event))
		verdicts[event.Verdict+" "+event.Op+" "+event.Rule.Key]++
	}
	if verdicts["deny connect not in allowedDomains"] != 30 || verdicts["allow connect --allow-host"] != 1 {
		t.Errorf("the report holds %v", verdicts)
	}

	// The command can neither rewrite the report nor have the next one written elsewhere.
	w.run("echo forged >> log || rm log", "--report", "log").fails()
	w.write("~/precious", "kept")
	w.run("ln -sf ~/precious log").ok()
	w.run("true", "--report", "log").exit(125).says("link")
	if w.read("~/precious") != "kept" {
		t.Error("the report was written through a link")
	}
}

func TestRepositoryHostsNeedTrust(t *testing.T) {
	need(t, "curl")
	w := newWorld(t)
	fetch := "curl -sSf " + serveHTTP(t, "allowed.test", nil).url
	w.write(".claude/settings.local.json", `{"permissions": {"allow": ["WebFetch(domain:allowed.test)"]}}`)
	w.run(fetch).fails().says("run `sbx trust`")
	w.sbx("trust").ok().out("allowed.test")
	w.run(fetch).ok().out("hello")
	w.write("~/managed/managed-settings.d/lock.json", `{"sandbox": {"network": {"allowManagedDomainsOnly": true}}}`)
	w.run(fetch, "--allow-host", "allowed.test").fails().says("locked by allowManagedDomainsOnly")
}

// An allowed name that resolves to loopback needs that address allowed too.
func TestNameOnLoopback(t *testing.T) {
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "loop.test", nil)
	w.run("curl -sSf "+site.url, "--allow-host", "loop.test").fails().says("403")
	w.run("curl -sSf "+site.url, "--allow-host", "loop.test:"+site.port, "--allow-host", "127.0.0.1:"+site.port).ok().out("hello")
}

func TestWhyAgreesWithTheProxy(t *testing.T) {
	need(t, "curl")
	w := newWorld(t)
	sites := []*site{serveHTTP(t, "allowed.test", nil), serveHTTP(t, "sub.allowed.test", nil), serveHTTP(t, "other.test", nil)}
	for network, allowed := range map[string]int{
		``:                     0,
		`"allowedDomains": []`: 0,
		`"allowedDomains": ["*.allowed.test", "other.test:` + sites[2].port + `"]`:                       2,
		`"allowedDomains": ["*"], "ask": ["other.test"], "deny": [{"domain": "sub.*", "when": "false"}]`: 1,
	} {
		settings := `{"sandbox": {"network": {` + network + `}}}`
		reached := 0
		for _, site := range sites {
			before := site.requests.Load()
			w.run("curl -sf "+site.url, "--settings", settings)
			got := int(site.requests.Load() - before)
			w.sbx("why", "connect", site.url, "--settings", settings).exit(1 - got)
			reached += got
		}
		if reached != allowed {
			t.Errorf("%s: %d sites were reached, want %d", network, reached, allowed)
		}
	}
}
