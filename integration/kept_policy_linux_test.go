package integration

import (
	"net"
	"net/http"
	"strings"
	"testing"
)

func (w *world) ownSettings(sandbox string) {
	w.write("~/.claude/settings.json", `{"sandbox": {`+sandbox+`}}`)
}

// changesInPlace is set where a running sandbox can be given other file rules.
func changesInPlace() bool { return host.gate && host.capable || host.bare }

func TestKeptNewDenyHoldsAtOnce(t *testing.T) {
	w := keptWorld(t)
	w.write("secret", "hunter2")
	w.write("notes", "")
	w.background("exec 3<secret 4>>notes; " + w.sleeper())
	w.awaitSleepers(1)
	w.kept("cat secret; echo x >> notes").quiet().out("hunter2")
	w.ownSettings(`"filesystem": {"denyRead": ["` + w.path("secret") + `"]}`)
	w.kept("cat secret /proc/*/fd/3").fails().lacks("hunter2").says("ended `perl").says("denyRead")
	w.awaitSleepers(0)
	w.ownSettings(`"filesystem": {"denyWrite": ["` + w.path("notes") + `"]}`)
	w.kept("echo x >> notes").fails()
	w.kept("cat secret").ok().out("hunter2")
}

func TestKeptNewSecretIsHidden(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Read(*.pem)"]}}`)
	pid := w.background(w.sleeper())
	for i := range 20 { // the first time it is new, and then replaced
		w.sh("mkdir -p deep; echo hunter2 > new; mv new deep/key.pem; echo plain > deep/key.txt; mkdir -p ~/.aws; echo hunter2 > ~/.aws/credentials").ok()
		r := w.kept("cat deep/key.txt deep/key.pem ~/.aws/credentials").fails().out("plain").lacks("hunter2")
		if i == 0 && !changesInPlace() {
			r.says("ended `perl")
		}
	}
	if changesInPlace() {
		w.kept("kill -0 " + pid).quiet()
		w.sh("rm deep/key.pem").ok()
		w.kept("rm -r deep; kill -0 " + pid).quiet()
	}
}

func TestKeptSeesNewFilesAtOnce(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	for i := range 20 {
		name := "~/note" + strings.Repeat("s", i)
		w.write(name, "fresh")
		w.kept("cat " + name).ok().out("fresh")
	}
}

func TestKeptHostsChangeUnderRunningServers(t *testing.T) {
	needNetwork(t)
	w := keptWorld(t)
	site, local := serveHTTP(t, "allowed.test", nil), serveHTTP(t, "127.0.0.1", nil)
	ended := make(chan struct{})
	port := serveTCP(t, "allowed.test", func(c net.Conn) {
		_, _ = c.Write([]byte("hello\n"))
		_, _ = c.Read(make([]byte, 1))
		close(ended)
	})
	w.ownSettings(``)
	pid := w.background(w.sleeper())
	fetch, fetchLocal := "kill -0 "+pid+" && curl -fsS "+site.url, "curl -fsS localhost:"+local.port
	w.kept(fetch).fails().says("not in allowedDomains")
	w.kept(fetchLocal).fails()
	w.ownSettings(`"network": {"allowedDomains": ["allowed.test", "localhost:` + local.port + `"]}`)
	w.kept(fetch + " && " + fetchLocal).quiet()
	w.background("curl -sNp -x $HTTP_PROXY telnet://allowed.test:" + port + " > greeting < /dev/ptmx")
	w.kept("until [ -s greeting ]; do sleep 0.02; done").ok()
	w.ownSettings(``)
	w.kept(fetch).fails().says("not in allowedDomains")
	w.kept(fetchLocal).fails()
	<-ended
	if site.requests.Load() != 1 || local.requests.Load() != 1 || w.sleepers() != 1 {
		t.Errorf("the servers got %d and %d requests", site.requests.Load(), local.requests.Load())
	}
}

func TestKeptLocalhostCanBeTakenBack(t *testing.T) {
	w := keptWorld(t)
	local := serveHTTP(t, "127.0.0.1", nil)
	w.background(`while :; do curl -s --noproxy "" -o /dev/null -w '%{http_code}\n' localhost:` + local.port + ` >> codes || :; sleep 0.02; done`) // a change may cut one short
	for _, step := range [][2]string{{``, "403\n"}, {`"network": {"allowedDomains": ["localhost"]}`, "200\n"}, {``, "403\n"}} {
		w.ownSettings(step[0])
		w.kept("true").ok()
		eventually(t, "the background process gets "+step[1], func() bool { return w.exists("codes") && strings.HasSuffix(w.read("codes"), step[1]) })
	}
}

func TestKeptOpeningLeavesServersRunning(t *testing.T) {
	w := keptWorld(t)
	w.write("~/out/old", "")
	w.write("~/out/.git/config", "")
	w.write("~/.aws/config", "region")
	pid, answers := w.serveInside(insidePort())
	w.awaitInside(answers)
	w.kept("touch ~/out/new").fails()
	w.write("~/out/deep/old", "")
	w.ownSettings(`"filesystem": {"allowWrite": ["~/out/deep"]}`)
	w.kept("touch ~/out/deep/new; " + answers).ok().out("served")
	w.ownSettings(`"filesystem": {"allowWrite": ["~/out"]}`)
	r := w.kept("touch ~/out/new; " + answers).ok().out("served")
	if changesInPlace() {
		r.quiet()
		w.kept("kill -0 " + pid).quiet()
	}
	w.kept("echo x > ~/out/.git/config").fails()
	w.ownSettings(`"filesystem": {"allowWrite": ["~/out"], "allowRead": ["~/.aws"]}`)
	w.kept("cat ~/.aws/config; " + answers).ok().out("region").out("served")
	w.ownSettings(``)
	w.kept("touch ~/out/newer").fails().says("ended `perl")
	w.kept(answers).fails()
}

func TestKeptFlagsAreNotInherited(t *testing.T) {
	needNetwork(t)
	w := keptWorld(t)
	site := serveHTTP(t, "allowed.test", nil)
	w.write("~/out/old", "")
	flags := []string{"--allow-host", "allowed.test", "--allow-write", w.path("~/out")}
	_, plain := w.serveInside(insidePort())
	w.awaitInside(plain)
	_, flagged := w.serveInside("5174", flags...)
	w.awaitInside(flagged, flags...)
	w.kept("curl -fsS "+site.url+"; touch ~/out/a; "+plain, flags...).quiet().out("served")
	w.kept("curl -fsS " + site.url).fails()
	w.kept("touch ~/out/b").fails()
	w.kept("grep -s 'server.pl.5174$' /proc/*/cmdline -z").fails()
	w.kept(flagged).quiet().out("served")
	// A new deny holds for what the flags started too.
	w.ownSettings(`"filesystem": {"denyWrite": ["~/out"]}`)
	w.kept(flagged).fails().says("server.pl 5174")
	w.sh(`echo '{"sandbox": {"network": {"allowedDomains": ["allowed.test"]}}}' | sbx run --keep w --settings /dev/stdin -- curl -fsS ` + site.url).ok()
	if got := site.requests.Load(); got != 2 {
		t.Errorf("the server got %d requests", got)
	}
}

func TestKeptRefusalsReachTheRightCommand(t *testing.T) {
	needNetwork(t)
	w := keptWorld(t)
	older := w.start("echo ready; read go; curl -s http://older.test/; touch ~/older; echo done; cat; false", keep...)
	newer := w.start("echo ready; read go; curl -s http://newer.test/; touch ~/newer; echo done; cat; false", keep...)
	w.background("until [ -e go ]; do sleep 0.02; done; curl -s http://behind.test/; touch ~/behind || touch tried")
	for _, j := range []*job{older, newer} {
		_, _ = j.stdin.Write([]byte("\n"))
		for line := j.line(); !strings.HasSuffix(line, "done"); line = j.line() {
		}
	}
	first, second := older.finish().says("older.test").lacks("newer"), newer.finish().says("newer.test").lacks("older")
	w.write("go", "")
	eventually(t, "the background process has tried", func() bool { return w.exists("tried") })
	w.kept("true", "--quiet").quiet()
	next := w.kept("true").ok().says("blocked connect behind.test")
	w.kept("true").quiet()
	w.kept("touch ~/older; curl -fs http://older.test/ || true", "--report", w.path("~/report")).fails()
	if host.gate {
		first.says("blocked write " + w.path("~/older"))
		second.says("blocked write " + w.path("~/newer"))
		next.says("blocked write " + w.path("~/behind"))
		w.kept("touch ~/older").fails().says("blocked write")
		if report := w.read("~/report"); !strings.Contains(report, "older") || strings.Contains(report, "behind") {
			t.Errorf("the report has %s", report)
		}
	}
}

func TestKeptSweep(t *testing.T) {
	w := keptWorld(t)
	w.sh("rm -rf .git").ok()
	pid := w.background(w.sleeper())
	const arm = "git init -q %[1]s; echo 'touch ran' > %[1]s/.git/hooks/pre-commit"
	w.kept(strings.ReplaceAll(arm, "%[1]s", ".")).ok().says("pre-commit")
	if w.exists(".git/hooks/pre-commit") {
		t.Fatal("the hook is armed after its command")
	}
	w.kept("echo x > .git/hooks/pre-commit").fails()
	if !host.gate {
		return
	}
	// From then on the repository is the user's, although another command has been running all along.
	long := w.start("echo ready; cat", keep...)
	w.kept("git init -q mine; git clone -q mine copy").ok()
	w.write("mine/.git/hooks/pre-commit", "the user's")
	w.background("until [ -e go ]; do sleep 0.02; done; " + strings.ReplaceAll(arm, "%[1]s", "behind") + "; touch armed")
	w.write("go", "")
	eventually(t, "a background process's hook is disarmed", func() bool { return w.exists("armed") && !w.exists("behind/.git/hooks/pre-commit") })
	long.finish().ok()
	w.kept("rm -rf copy; kill -0 " + pid).ok()
	w.sbx("stop", "w").ok()
	if w.read("mine/.git/hooks/pre-commit") != "the user's" {
		t.Error("the user's hook was swept")
	}
}

func TestKeptFollowsTheProject(t *testing.T) {
	w := keptWorld(t)
	pid := w.background(w.sleeper())
	if host.gate {
		// What an agent and an editor make as they go ends no server.
		w.write(".claude/settings.local.json", `{"permissions": {"allow": ["Bash(ls)"]}}`)
		w.write(".vscode/settings.json", "{}")
		w.kept("echo notes > .claude/notes.md; kill -0 " + pid).quiet()
		w.kept("echo x > .claude/settings.local.json").fails()
		w.kept("echo x > .vscode/settings.json").fails()
	}
	w.sh("cd /; rm -rf " + w.project + "; mkdir " + w.project).ok()
	w.kept("touch anew").ok()
	w.sbx("stop", "w").ok()
	w.background(w.sleeper())
	w.awaitSleepers(1)
	w.sh("cd /; mv " + w.project + " " + w.root + "/moved; mkdir " + w.project).ok()
	w.kept("touch again").ok()
	w.awaitSleepers(0)
	if !w.exists("again") {
		t.Error("the command wrote to the project's old directory")
	}
}

func TestKeptMasks(t *testing.T) {
	needNetwork(t)
	w := keptWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		_, _ = to.Write([]byte(strings.TrimPrefix(r.Header.Get("X-Token"), "real-token-")))
	}))
	w.ownSettings(`"network": {"allowedDomains": ["allowed.test"]}, "credentials": {"envVars": [{"name": "TOKEN", "mode": "mask"}]}`)
	env := w.env
	for _, whose := range []string{"first", "first", "second"} {
		w.env = append(env[:len(env):len(env)], "TOKEN=real-token-"+whose)
		w.background(w.sleeper())
		w.kept(`echo $TOKEN; curl -fsS -H "X-Token: $TOKEN" ` + site.url).ok().out(whose).lacks("real-token")
	}
	w.awaitSleepers(3)
}

func TestKeptCommandsAreScreened(t *testing.T) {
	w := keptWorld(t)
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Bash(git push *)"]},
		"sandbox": {"excludedCommands": ["mkdir *"], "checkpoints": {"beforeRun": true}}}`)
	run := func(args ...string) result { return w.sbx(append([]string{"run", "--keep", "w", "--"}, args...)...) }
	run("git", "push", "origin").exit(126).says("Bash(git push *)")
	run("mkdir", w.path("~/outside")).ok().says("outside the sandbox")
	w.write(".vscode/settings.json", "before")
	run("touch", "made").ok()
	w.write(".vscode/settings.json", "after")
	w.sbx("rewind", "--yes").ok()
	if w.exists("made") || w.read(".vscode/settings.json") != "before" || !w.exists("~/outside") {
		t.Errorf("the project holds %s", w.list("."))
	}
}

// The second command's policy finds a repository, which is still the first one's to finish and sbx's to sweep.
func TestKeptCommandMakesARepositoryBesideAnother(t *testing.T) {
	w := keptWorld(t)
	w.sh("rm -rf .git").ok()
	first := w.start("git init -q; echo 'touch ran' > .git/hooks/pre-commit; echo ready; read go; echo 'touch ran' > .git/hooks/pre-push && echo finished", keep...)
	w.kept("true").ok()
	if r := first.finish(); host.gate {
		r.ok().out("finished")
	}
	if w.exists(".git/hooks/pre-commit") || w.exists(".git/hooks/pre-push") {
		t.Errorf("the hooks are %s", w.list(".git/hooks"))
	}
	w.kept("echo x > .git/hooks/pre-commit").fails()
	w.kept("rm .git/config").fails()
}
