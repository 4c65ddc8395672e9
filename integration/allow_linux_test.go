package integration

import (
	"net"
	"os"
	"strings"
	"testing"
)

const userSettings = "~/.config/sbx/settings.json"

func (w *world) allow(args ...string) result {
	w.t.Helper()
	return w.sbx(append([]string{"allow"}, args...)...)
}

// serveSocket answers on a Unix socket of the host's, and returns code that succeeds if it is reached.
func (w *world) serveSocket(name string) string {
	need(w.t, "perl")
	l, err := net.Listen("unix", w.path(name))
	must(w.t, err)
	w.t.Cleanup(func() { l.Close() })
	return `perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => $ARGV[0]) or die $!' ` + w.path(name)
}

func TestAllowOpensAndRevokeCloses(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	for kind, set := range map[string]func(w *world) (target, code string){
		"host": func(w *world) (string, string) {
			return "Allowed.Test", "curl -fsS " + serveHTTP(w.t, "allowed.test", nil).url
		},
		"write":     func(w *world) (string, string) { w.write("~/out/old", ""); return "~/out", "echo x > ~/out/new" },
		"write new": func(*world) (string, string) { return "../home/new/", "echo x > ~/new/file" },
		"write protected": func(w *world) (string, string) {
			w.write(".envrc", "")
			return ".envrc", "echo x >> .envrc && test -s .envrc"
		},
		"write asked": func(w *world) (string, string) {
			w.ownSettings(`"filesystem": {"ask": ["` + w.path("db") + `"]}`)
			w.write("db/one/a", "")
			w.write("db/two/a", "")
			return "db/one", "! cat db/two/a && cat db/one/a && touch db/one/b"
		},
		"read": func(w *world) (string, string) {
			w.write("~/.aws/config", "x")
			return "~/.aws", "grep x ~/.aws/config"
		},
		"read asked": func(w *world) (string, string) {
			w.ownSettings(`"filesystem": {"ask": ["` + w.write("notes", "x") + `"]}`)
			return "notes", "grep x notes && ! touch notes"
		},
		"env": func(w *world) (string, string) {
			w.env = append(w.env, "CLOUDSDK_PROXY_PASSWORD=x")
			return "CLOUDSDK_PROXY_PASSWORD", "printenv CLOUDSDK_PROXY_PASSWORD"
		},
		"socket": func(w *world) (string, string) { return "~/s.sock", w.serveSocket("~/s.sock") },
	} {
		t.Run(kind, func(t *testing.T) {
			w := keptWorld(t)
			target, code := set(w)
			kind, _, _ := strings.Cut(kind, " ")
			if kind == "socket" && !host.sockets {
				return
			}
			w.write(userSettings, "{\n  // mine\n  \"sandbox\": {}\n}\n")
			w.allow(kind, target).exit(125).out("Let sandboxed commands").says("no terminal")
			w.run(code).fails()
			w.kept(code).fails()
			for _, limit := range [][]string{nil, {"--for", "1h"}} {
				w.allow(append(limit, kind, target, "--yes")...).ok().out("in the workspace " + w.project).out("Allowed " + kind)
				w.run(code).ok()
				w.kept(code).ok()
				r := w.allow("--list").ok().out(kind)
				r.want(strings.Count(r.stdout, "\n") == 2 && strings.Contains(r.stdout, "until") == (limit != nil), "one grant")
			}
			w.sh("mkdir ../other && cd ../other && " + sbxPath + " allow --list").ok().out("Nothing has been allowed")
			w.allow(kind, target, "--revoke").ok().out("Took back")
			w.run(code).fails()
			w.kept(code).fails()
			w.allow(kind, target, "--revoke").exit(125).says("has not been allowed")
			if left := w.read(userSettings); !strings.Contains(left, "// mine") || strings.Contains(left, w.project) {
				t.Errorf("the settings are left as %s", left)
			}
		})
	}
}

func TestAllowYieldsToDeniesAndLocks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ownSettings(`"network": {"deniedDomains": ["*.denied.test"], "ask": ["asked.test"]}, "filesystem": {"denyRead": ["~/private"], "denyWrite": ["~/fixed"]},
  "credentials": {"envVars": [{"name": "DENIED", "mode": "deny"}]}`)
	w.write("~/private/part/x", "")
	w.write("~/.aws/config", "")
	must(t, os.Symlink(w.path("~/.config"), w.path("link")))
	refused := func(because string, args ...string) {
		t.Helper()
		w.allow(append(args, "--yes")...).exit(125).says(because).lacks("hunter2")
	}
	refused("deniedDomains", "host", "a.denied.test")
	refused("network.ask", "host", "asked.test")
	refused("denyRead", "read", "~/private/part")
	refused("denyRead", "write", "~/private/part")
	refused("denyWrite", "write", "~/fixed/x")
	refused("credentials.envVars", "env", "DENIED")
	refused("stays hidden", "write", "~/.aws")
	refused("whole home", "write", "~")
	refused("whole home", "write", "/")
	refused("own state", "read", "~/.local/state/sbx/passes")
	for _, own := range []string{userSettings, "link/sbx", ".sbx.json", ".claude", "~/.claude/settings.json", sbxPath} {
		refused("its own sandbox", "write", own)
	}
	refused("pattern", "write", "~/*")
	refused("cannot be shown", "write", "~/a\nThis is harmless")
	refused("cannot be shown", "write", "~/a\u202eb")
	refused("longer than", "write", strings.Repeat("a/", 300))
	refused("no socket", "socket", "~/private/..")
	refused("not the name", "env", "A=hunter2")
	refused("value of its own", "env", "HTTPS_PROXY")
	refused("invalid", "host", "a b")
	refused("1 to 65535", "publish", "0")
	refused(`"host"`, "hots", "a.test")
	refused("one thing", "host", "a.test", "b.test")
	refused("want a time", "host", "a.test", "--for", "0")
	w.allow("read", "/etc", "--yes").ok().out("open already")

	w.write("~/managed/managed-settings.json", `{"sandbox": {"network": {"allowManagedDomainsOnly": true}, "credentials": {"preset": "standard"},
  "filesystem": {"allowManagedReadPathsOnly": true, "ask": ["~/audited"]}}}`)
	refused("locked by", "host", "a.test")
	refused("locked by", "host", "*.a.test", "--for", "1h")
	refused("locked by", "read", "~/.aws")
	refused("locked by", "env", "NAME")
	refused("locked by", "write", ".vscode")
	refused("administrator", "write", "~/audited")
	if w.exists(userSettings) {
		t.Errorf("something was saved: %s", w.read(userSettings))
	}
	w.allow("write", "~/free", "--yes").ok()
}

func TestAllowDoesNotWorkInside(t *testing.T) {
	w := keptWorld(t)
	w.write(userSettings, "{}")
	for _, run := range []func(string, ...string) result{w.run, w.kept} {
		run(sbxPath + " allow host a.test --yes").exit(125).says("inside a sandbox")
		run("env -u SBX " + sbxPath + " allow host a.test --yes").exit(125).says("saving it")
		run("env -u SBX XDG_CONFIG_HOME=$PWD/config " + sbxPath + " allow host a.test --yes")
	}
	w.write(".sbx.json", `{"sandbox": {"temporary": [{"version": 1, "setting": "network.allowedDomains", "value": "a.test", "until": "2999-01-01T00:00:00Z"}]}}`)
	w.sbx("trust").ok()
	w.sbx("why", "connect", "a.test").exit(1)
	w.allow("host", "a.test", "--yes").ok()
	w.sbx("why", "connect", "a.test").ok()
}

func TestAllowReachesRunningServers(t *testing.T) {
	w := keptWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	l, port := listen(t, "127.0.0.1")
	l.Close()
	_, answers := w.serveInside(port)
	w.awaitInside(answers)
	// It writes down what became of each try, so that no command need come to find out.
	w.background("set +e; while :; do curl -fsS " + site.url + " >/dev/null 2>&1; echo $? > try; mv try last; sleep 0.05; done")
	reaches := func(want bool) {
		t.Helper()
		eventually(t, "the background process finds the change", func() bool { return w.exists("last") && (w.read("last") == "0\n") == want })
	}
	reaches(false)
	w.allow("host", "allowed.test", "--yes").ok()
	reaches(true)
	w.allow("host", "allowed.test", "--revoke").ok()
	reaches(false)
	before := site.requests.Load()
	w.allow("host", "allowed.test", "--yes", "--for", "3s").ok()
	eventually(t, "it gets through", func() bool { return site.requests.Load() > before })
	reaches(true)
	reaches(false)
	w.allow("--list").ok().out("Nothing has been allowed")

	// After this one, on the weaker hosts, later commands run apart from the server.
	w.write("~/.aws/config", "")
	w.allow("read", "~/.aws", "--yes").ok()
	w.kept("cat ~/.aws/config && " + answers).ok()
	w.allow("publish", port, "--yes").ok()
	if got := get(port); !strings.Contains(got, "served") {
		t.Errorf("the published port gave %q", got)
	}
	w.allow("publish", port, "--revoke").ok()
	if got := get(port); strings.Contains(got, "served") && !differs(t) {
		t.Error("the port is still published")
	}
	// A bare localhost cannot be opened in place, which must not keep the proxy from closing it again.
	w.allow("host", "localhost", "--yes").ok()
	local := serveHTTP(t, "127.0.0.1", nil)
	w.allow("host", "localhost", "--revoke").ok()
	w.kept("curl -fsS --noproxy '' " + local.url).fails()
	w.kept(answers).ok()
}

func TestAllowEndsWhatHoldsAnEndedGrant(t *testing.T) {
	for name, flags := range map[string][]string{"revoked": nil, "expired": {"--for", "4s"}} {
		t.Run(name, func(t *testing.T) {
			w := keptWorld(t)
			w.write("~/out/log", "")
			w.background(w.sleeper())
			w.awaitSleepers(1)
			w.allow(append(flags, "write", "~/out", "--yes")...).ok()
			w.background("exec 3>>~/out/log; " + w.sleeper())
			w.awaitSleepers(2)
			if flags == nil {
				w.allow("write", "~/out", "--revoke").ok().out("That has ended `perl")
			}
			eventually(t, "the writer has been ended", func() bool { return w.sleepers() < 2 })
			w.kept("touch ~/out/late").fails().says("no longer have")
		})
	}
}

func TestAllowRunsOutDuringOneCommand(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	w.write("~/out/log", "")
	w.allow("host", "allowed.test", "--for", "4s", "--yes").ok()
	w.allow("write", "~/out", "--for", "6s", "--yes").ok()
	w.run("while curl -fsS " + site.url + "; do sleep 0.1; done; echo closed; while echo >> ~/out/log; do sleep 0.1; done").
		exit(137).out("hello").out("closed").says("a grant has run out")
}

func TestRevokeReachesOneCommand(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	w.write("~/out/log", "")
	w.write(userSettings, `{"sandbox": {"workspaces": {"`+w.project+`": {"filesystem": {"allowWrite": ["~/by-hand/", "../other"]}, "network": {"publish": [4.5e4], "allowedDomains": ["*.Hand.test"]}}}}}`)
	w.allow("host", "allowed.test", "--yes").ok()
	w.allow("write", "~/out", "--yes").ok()
	cmd := w.command(sbxPath, "run", "-c", "while curl -fsS "+site.url+"; do sleep 0.1; done; while echo x >> ~/out/log; do sleep 0.1; done")
	done := make(chan result)
	go func() { done <- w.exec(cmd) }()
	eventually(t, "it has had the host for a while", func() bool { return site.requests.Load() > 4 })
	w.allow("host", "allowed.test", "--revoke", "--yes").ok()
	eventually(t, "it has lost the host, and runs on", func() bool { return len(w.read("~/out/log")) > 8 })
	w.allow("write", "~/out", "--revoke", "--yes").ok()
	(<-done).exit(137).says("taken back")
}

func TestAllowOnATerminal(t *testing.T) {
	w := keptWorld(t)
	need(t, "curl")
	w.ownSettings(`"network": {"deniedDomains": ["private.test"]}`)
	site := serveHTTP(t, "allowed.test", nil)
	c := w.console()
	if got := c.output("sbx allow"); !strings.Contains(got, "Nothing is waiting") {
		t.Errorf("with no refusals it says %q", got)
	}
	w.kept("curl -fsS http://private.test || curl -fsS http://other.test").fails()
	w.run("curl -fsS " + site.url).fails()
	w.allow().ok().out("sbx allow host other.test").lacks("private.test")

	c.enter("echo y | sbx allow host other.test").expect("Allow it? [y/N] ")
	c.send("\r").expect("Nothing was allowed")
	c.expect(prompt)
	c.enter("sbx allow").expect("1  host allowed.test:" + site.port)
	c.expect("2  host other.test")
	c.expect("Which?")
	c.send("2, 1\r").expect("connect to other.test")
	c.expect("[y/N] ")
	c.send("n\r").expect("connect to allowed.test")
	c.expect("[y/N] ")
	c.send("y\r").expect("Allowed host allowed.test")
	c.expect(prompt)
	w.run("curl -fsS " + site.url).ok()
	r := w.allow().ok().out("other.test")
	r.want(!strings.Contains(r.stdout, "allowed.test"), "only what is still refused")
}

func TestTerminalApprovesAWaitingWrite(t *testing.T) {
	for name, tc := range map[string]struct{ flags, answer, saved string }{
		"once": {"", "r", "Nothing"}, "always": {"", "a", "write"}, "kept": {strings.Join(keep, " "), "h", "until"},
	} {
		t.Run(name, func(t *testing.T) {
			w := keptWorld(t)
			w.write("~/out/old", "")
			w.write("~/other/old", "")
			w.write("~/fixed/old", "")
			w.write("db/rows", "")
			w.ownSettings(`"filesystem": {"denyWrite": ["~/fixed"], "ask": [{"path": "` + w.path("db") + `", "access": "write"}]}`)
			c := w.console()
			c.enter("sbx run " + tc.flags + ` -c 'echo a > ~/out/new; echo b >> ~/out/old; mkdir ~/made; touch ~/made/x ~/fixed/x ~/other/x ~/other/y; echo c > db/rows'`)
			if !changesInPlace() { // a yes could not help this command, so nobody is asked
				if c.expect(prompt); w.exists("~/out/new") {
					t.Error("it was written")
				}
				return
			}
			for _, q := range []struct{ deeds, path, answer string }{
				{"writes to", "~/out", tc.answer}, {"writes to", "~/made", tc.answer}, {"writes to", "~/other", "n"},
				{"reads of and writes to", "db/rows", tc.answer},
			} {
				c.expect("allow " + q.deeds + " " + w.path(q.path) + " for")
				c.expect("[n]o? ")
				c.send(q.answer + "\r")
			}
			c.expect(prompt)
			if got := w.read("~/out/new") + w.read("~/out/old") + w.read("db/rows"); got != "a\nb\nc\n" || !w.exists("~/made/x") || w.list("~/other") != "old" || w.list("~/fixed") != "old" {
				t.Errorf("it wrote %q, and left %s and %s", got, w.list("~/other"), w.list("~/fixed"))
			}
			w.allow("--list").ok().out(tc.saved).lacks("other")
			if r := w.kept("touch ~/out/later"); (r.code == 0) != (name != "once") {
				r.want(false, "the yes to last as long as was said")
			}
		})
	}
}
