package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestMaskedFiles(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
	w.write("~/.netrc", "machine allowed.test login me password "+realToken+"\n")
	w.write("token", realToken+"\n")
	w.write("~/other", realToken)
	w.write("~/.aws/credentials", "key = "+realToken)
	w.sh("ln -s ~/.aws/credentials planted").ok()
	mask := func(entry string) []string {
		return append(allow("allowed.test"), "--settings", `{"sandbox": {"credentials": {"files": [{"mode": "mask", `+entry+`}]}}}`)
	}
	w.run("cat ~/.netrc; curl -fsS --netrc "+site.url, mask(`"path": "~/.netrc", "extract": "password (\\S+)"`)...).ok().out("login me password ghp_").out("basic=true").lacks(realToken)
	w.run("cat ~/.aws/credentials", mask(`"path": "~/.aws/credentials", "extract": "= (.+)"`)...).ok().out("key = ghp_").lacks(realToken)
	w.run(`TOKEN=$(cat token); `+sendToken+site.url, mask(`"path": "./token"`)...).ok().out(injected)
	w.run("echo x > token || rm -f token || mv token moved", mask(`"path": "./token"`)...).fails()
	if w.read("token") != realToken+"\n" {
		t.Error("the real file changed")
	}

	const noMatch = `"path": "~/other", "extract": "key=(.+)"`
	w.run("cat ~/other", mask(noMatch)...).fails().says("hidden, not masked").says("Permission denied")
	w.run("cat ~/other", mask(noMatch+`, "onExtractNoMatch": "warn"`)...).ok().out(realToken).says("NOT masked")
	w.run("true", mask(noMatch+`, "onExtractNoMatch": "error"`)...).exit(125).lacks(realToken)
	w.run("cat ~/other", mask(`"path": "~/oth*"`)...).fails().lacks(realToken)
	w.run("cat planted", mask(`"path": "./planted", "extract": "(key = gh)"`)...).fails().says("could have made the link").lacks(realToken[4:])
}

func TestTrustFilesAreReadOnly(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	w.run(`test -z "$SSL_CERT_FILE"`, allow("allowed.test")...).ok()
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
	w.write("~/token", realToken)
	flags := w.masking("", `, "files": [{"path": "~/token", "mode": "mask"}]`)
	code := `d=${SSL_CERT_FILE%/*}; if echo x >> "$SSL_CERT_FILE" || rm -f "$SSL_CERT_FILE" || mv $d $d.old || touch $d/new; then exit 1; fi
		TOKEN=$(cat ~/token); echo "$TOKEN rsync=$RSYNC_PROXY"; ` + sendToken + site.url
	w.run(code, flags...).ok().out(injected).lacks(realToken)

	if differs(t) {
		return
	}
	// As under Ubuntu's AppArmor profile, where bubblewrap alone builds the mounts and nothing is redirected.
	real := strings.TrimSpace(w.sh("command -v bwrap").stdout)
	must(t, os.Chmod(w.write("~/bin/bwrap", "#!/bin/sh\na=$1 b=$2; shift 2; exec "+real+` "$a" $b --cap-drop ALL "$@"`), 0o755))
	w.env = append(w.env, "PATH="+w.path("~/bin")+":"+os.Getenv("PATH"))
	w.run(code, flags...).ok().out("rsync=127.0.0.1").out(injected).lacks(realToken)
}

func TestTokenThroughCompanyProxy(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	secure, plain := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken)), serveHTTP(t, "allowed.test", http.HandlerFunc(spotToken))
	proxy, carried := companyProxy(t, "private.test", "hunter2")
	url := "http://me:hunter2@private.test:" + proxy.port
	w.env = append(w.env, "HTTPS_PROXY="+url, "HTTP_PROXY="+url)
	for _, way := range ways {
		w.run(sendToken+way+" "+secure.url+" "+plain.url, w.masking("", "")...).ok().out(injected + "\n" + uninjected)
	}
	if n := carried.Load(); n != int64(2*len(ways)) {
		t.Errorf("the company's proxy carried %d", n)
	}
}

func TestTokenToHostLoopback(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	w.env = append(w.env, "TOKEN="+realToken)
	site := w.serveHTTPS("127.0.0.1", http.HandlerFunc(spotToken))
	flags := append(allow("localhost:"+site.port), "--settings", `{"sandbox": {"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask"}]}}}`)
	w.run(sendToken+"https://localhost:"+site.port, flags...).ok().out(injected)
	flags[1] = "127.0.0.1:" + site.port
	w.run(sendToken+site.url, flags...).ok().out(injected)
}

func TestAskingAboutRequests(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", nil)
	w.write("~/ask.json", `{"sandbox": {"network": {"allow": ["allowed.test"], "ask": [{"domain": "allowed.test", "access": "write"}]}}}`)
	w.write("calls", `for p in a b c d; do curl -so /dev/null -w "$p=%{http_code}\n" -d x `+site.url+`/$p; done`)
	c := w.console().enter("sbx run --settings ~/ask.json -- sh calls")
	for _, step := range [][3]string{{"send POST /a to allowed.test", "n", "a=403"}, {"POST /b", "o", "b=200"}, {"POST /c", "r", "d=200"}} {
		c.expect(step[0])
		if choices := c.expect("[n]o? "); strings.Contains(choices, "[a]lways") {
			t.Errorf("an answer that cannot be saved was offered: %q", choices)
		}
		c.enter(step[1]).expect(step[2])
	}
	c.expect(prompt)

	// A saved host would not overrule an ask entry.
	for entry, choices := range map[string]string{
		`"allowed.test"`: "allow it [o]nce, for this [r]un, or [n]o? ",
		`{"domain": "allowed.test", "yesLasts": "request"}`: "allow it [o]nce, or [n]o? ",
	} {
		w.write("~/ask.json", `{"sandbox": {"network": {"ask": [`+entry+`]}}}`)
		c.enter("sbx run --settings ~/ask.json -- curl -s " + site.url).expect(choices)
		c.enter("a").expect(choices)
		c.enter("o").expect("hello from")
		c.expect(prompt)
	}
}

// Whatever sets a mask aside must not bring the real value into sight.
func TestMasksThatAreSetAside(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
	w.env = append(w.env, "TOKEN="+realToken, "REPEAT=again "+realToken)
	w.write("~/token", realToken)
	w.write("~/.claude/settings.json", `{"sandbox": {"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask"}], "files": [{"path": "~/token", "mode": "mask"}]}}}`)
	look := `echo "[$TOKEN] $REPEAT"; cat ~/token || :; TOKEN=${REPEAT#* }; ` + sendToken + site.url
	w.run(look, allow("allowed.test")...).ok().out("[ghp_").out(injected).lacks(realToken)
	w.run(look, append(allow("allowed.test"), "--setting-sources", "project")...).ok().out("[] again ghp_").out(uninjected).lacks(realToken)

	w.write("~/token", "another secret")
	w.write(".sbx.json", `{"sandbox": {"credentials": {"envVars": [{"name": "TOKEN", "mode": "deny"}]}, "filesystem": {"denyRead": ["~/token"], "allowRead": ["~/token"]}}}`)
	w.run(look, allow("allowed.test")...).ok().out("[] again ghp_").out(uninjected).lacks(realToken).lacks("another secret")
}
