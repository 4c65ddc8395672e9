package integration

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/text"
)

// hinted returns the flag and the value that sbx's last hint gives.
func (r result) hinted() []string {
	r.t.Helper()
	const lead = "hint: allow it with "
	line, _, _ := strings.Cut(r.says(lead).stderr[strings.LastIndex(r.stderr, lead)+len(lead):], "\n")
	return strings.Fields(line)[:2]
}

func TestOneRoundIsEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.sh("mkdir -p ~/.tool/tmp ~/.config/tool/a/b ~/.kit/bin ~/.kit/store/v1 ~/data/out ~/Documents ~/app; install /dev/null ~/app/run").ok()
	for work, entry := range map[string]string{
		`f=$(mktemp ~/.tool/tmp/x.XXXXXX); mv $f ~/.tool/db`:                 "~/.tool",
		`mktemp -d ~/.config/tool/a/b/XXXXXX; touch ~/.config/tool/settings`: "~/.config/tool",
		`mktemp ~/.kit/store/v1/XXXXXX; mkdir -p ~/.kit/store/v2`:            "~/.kit/store",
		`mktemp ~/data/out/XXXXXX; touch ~/data/out/result`:                  "~/data/out",
	} {
		hint := w.run(work).fails().hinted()
		learnt := w.sbx("learn", "--", "sh", "-ec", work).fails().out(`"` + entry + `"`)
		if hint[1] != w.path(entry) {
			t.Errorf("%s: the hint is %q, want %s", work, hint, entry)
		}
		w.run(work, hint...).ok().lacks("sbx:")
		w.run(work, "--settings", learnt.stdout).ok().lacks("sbx:")
		w.sh(work).ok()
	}
	// Neither a directory that many share, nor one that holds a secret or programs, is suggested whole.
	for _, name := range []string{"~/probe", "~/Documents/probe", "~/.docker/probe", "~/.kit/probe", "~/.kit/bin/probe", "~/app/probe"} {
		w.write("~/.docker/config.json", "secret")
		w.sbx("why", "write", w.path(name)).exit(1).out("--allow-write " + w.path(name) + "\n")
	}
	w.run("git config --global a.b c").fails().says("make that change outside the sandbox").lacks("--allow-write")
	w.sbx("learn", "--", "mktemp", w.path("~/.toolrc.1XXXXX")).fails().says("not suggesting").lacks(`"allowWrite"`)
	r := w.run("for i in 1 2 3; do mktemp ~/data/out/XXXXXX || :; done").ok()
	r.want(strings.Count(r.stderr, "sbx: blocked") == 1, "one line for the directory")
}

func TestAWriteIsExplainedWithNoGate(t *testing.T) {
	t.Parallel()
	need(t, "node", "python3")
	w := newWorld(t)
	w.sh("mkdir -p ~/.tool ~/'my files' ~/.ssh; touch ~/.ssh/key").ok()
	noGate := sandboxSetting(`"filesystem": {"placeholders": true}`)
	for _, work := range []string{
		`touch "$1"`, `echo > "$1"`, `/bin/bash -c 'echo > "$1"' /bin/bash "$1"`, `LC_ALL=C.UTF-8 mkdir "$1"; rmdir "$1"`,
		`python3 -c 'import sys; open(sys.argv[1], "w")' "$1"`, `node -e 'fs.writeFileSync(process.argv[1], "")' "$1"`,
	} {
		w.run(`set ~/'my files/a b'; `+work, noGate...).fails().says("blocked write " + w.path("~/my files/a b"))
		work = "set ~/.tool/state; " + work + "; rm -f $1"
		w.run(work, append(w.run(work, noGate...).fails().hinted(), noGate...)...).quiet()
	}
	// Nothing is said of a path that is writable, or hidden.
	for _, path := range []string{"$PWD/file", "$HOME/.ssh/key"} {
		w.write("say", "echo "+path+": Read-only file system >&2")
		w.run("sh say; false", noGate...).fails().says("Read-only").lacks("sbx:")
	}
}

func TestUserNamespacesAreExplained(t *testing.T) {
	t.Parallel()
	need(t, "unshare")
	w := newWorld(t)
	if differs(t) {
		w.run("unshare -U true", "--preset", "browser").fails().says("opens nothing")
		return
	}
	w.run("unshare -U true", "--preset", "browser").ok().lacks("sbx:")
	if !w.hasGate() {
		return
	}
	w.run("unshare -U true").fails().says("Operation not permitted").says("blocked unshare user namespace").says("--preset browser")
	w.run("unshare -U true || :", "--report", "log").ok().lacks("sbx:")
	if log := w.read("log"); !strings.Contains(log, `"op":"unshare"`) {
		t.Errorf("the report holds:\n%s", log)
	}
}

// eachWay runs a test with one-shot sandboxes and with a kept one. flags say which.
func eachWay(t *testing.T, test func(t *testing.T, w *world, flags ...string)) {
	t.Parallel()
	t.Run("one-shot", func(t *testing.T) { t.Parallel(); test(t, newWorld(t)) })
	t.Run("kept", func(t *testing.T) { t.Parallel(); test(t, newWorld(t).stopKeptAtEnd(), "--keep", "k") })
}

func TestClosedPortsAreExplained(t *testing.T) {
	need(t, "psql", "curl")
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		site := serveHTTP(t, "127.0.0.1", nil)
		told := "blocked connect localhost:" + site.port + " (not in allowedDomains)"
		w.run("psql -h localhost -p "+site.port, flags...).fails().says("Connection refused").says(told)
		hint := w.run("curl -sS "+site.url, flags...).fails().says(told).hinted()
		w.run("curl -sS "+site.url, append(hint, flags...)...).ok().out("hello").lacks("sbx:")
		w.run("curl -sS "+site.url+" || :", flags...).ok().lacks("sbx:")
		w.run("false", flags...).fails().lacks("sbx:")
		w.run("curl -sS localhost:1", flags...).fails().lacks("sbx:") // it fails outside too
		if !host.capable {
			return
		}
		// Nothing on the command line names these.
		l, err := net.Listen("tcp", "[::1]:0")
		must(t, err)
		defer l.Close()
		w.write("client", "curl -sS "+site.url+" http://"+l.Addr().String())
		w.run("sh client", flags...).fails().says("sbx: " + told).says("sbx: blocked connect localhost" + strings.TrimPrefix(l.Addr().String(), "[::1]"))
		if site.requests.Load() != 1 {
			t.Errorf("the host's server had %d requests", site.requests.Load())
		}
	})
}

func TestClosedSocketsAreExplained(t *testing.T) {
	need(t, "psql")
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		if !host.sockets {
			return
		}
		w.sh("mkdir ~/pg").ok()
		socket := w.path("~/pg/.s.PGSQL.5432")
		serveUnix(t, socket)
		told := "blocked connect " + socket + " (not in allowUnixSockets)"
		w.run("psql -h "+w.path("~/pg"), flags...).fails().says(told).says(`list "~/pg/.s.PGSQL.5432" in sandbox.network.allowUnixSockets`)
		w.run("psql -h ~/pg || :", flags...).ok().lacks("sbx:")
		w.run("grep -q psql /dev/null", flags...).fails().lacks("sbx:")
		w.sbx("why", "connect", socket).exit(1).out("not in allowUnixSockets")
		if !w.hasGate() {
			return
		}
		w.write("client", "$HELPER helper unix "+socket)
		learnt := w.sbx("learn", "--", "sh", "client").fails().says("sbx: " + told).stdout
		w.run("sh client", append(flags, "--settings", learnt)...).ok().out("the host's server").lacks("sbx:")
		w.sbx("why", "--settings", learnt, "connect", socket).ok()
		// Any other server could act as the user, so its socket is for a person to list.
		serveUnix(t, w.path("~/pg/engine.sock"))
		w.sbx("learn", "--", "sh", "-c", "$HELPER helper unix ~/pg/engine.sock").fails().says("not suggesting connect").lacks(`"allowUnixSockets"`)
	})
}

func TestClosedSSHAgentIsExplained(t *testing.T) {
	t.Parallel()
	need(t, "ssh-agent", "ssh-add")
	w := newWorld(t)
	socket := w.path("~/agent")
	agent := w.command("ssh-agent", "-D", "-a", socket)
	must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Process.Kill(); _ = agent.Wait() })
	eventually(t, "the agent listens", func() bool { return w.exists("~/agent") })
	w.env = append(w.env, "SSH_AUTH_SOCK="+socket)
	w.sh("ssh-keygen -q -t ed25519 -N '' -f ~/key; ssh-add -q ~/key; ssh-add -l").ok()
	if !host.sockets {
		return
	}
	w.run("ssh-add -l").fails().says("credentials.sshHosts is empty").says("sbx: hint: ").lacks("allowUnixSockets")
}

func TestHiddenFilesAreExplained(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		flags = append(flags, "--deny-read", ".env", "--deny-read", "**/*token*")
		w.write(".env", "A=1")
		w.write("~/.aws/credentials", "secret")
		told := "blocked read " + w.path(".env") + ` (--deny-read ".env")`
		w.run(". ./.env", flags...).fails().says("sbx: " + told)
		w.run("cat .env 2>/dev/null", flags...).fails().says("probably " + told)
		w.run(`cat "$HOME"/.aws/credentials`, flags...).fails().says(`(credential store "~/.aws")`)
		w.run("cat .env || :", flags...).ok().lacks("sbx:")
		w.run("cat .env", append(flags, "--quiet")...).fails().lacks("sbx:")
		w.run("cat token ~/.azure/absent", flags...).fails().lacks("sbx:") // both fail outside too
		// What is in a hidden directory makes no difference.
		w.run("cat ~/.aws/absent", flags...).fails().says(`(credential store "~/.aws")`)

		// An agent gives a command a file for its output, in which sbx can read the complaint.
		w.write("app", "cat .env")
		w.run("sh app", flags...).fails().says("Permission denied\nsbx: " + told)
		run := "sbx run " + text.Quote(strings.Join(flags, "\x00"))
		run = strings.ReplaceAll(run, "\x00", "' '")
		w.sh(run + " -c 'echo a; echo b >&2; echo c; sh app' 2>&1 | cat").ok().out("a\nb\nc\ncat: .env: Permission denied\nsbx: " + told)
		w.sh(run + " -- tail -f app 2>&1 | head -c 3").ok().out("cat")
		w.console().enter(run + " -- sh app").expect("sbx: " + told)
		for code, explained := range map[string]bool{"sh app": true, "false": false} {
			log, err := os.OpenFile(w.write("~/log", "cat: .env: Permission denied\n"), os.O_WRONLY|os.O_APPEND, 0)
			must(t, err)
			cmd := w.command(sbxPath, slices.Concat([]string{"run"}, flags, []string{"-c", code})...)
			cmd.Stderr = log
			if err := errors.Join(cmd.Run(), log.Close()); err == nil || strings.Contains(w.read("~/log"), "sbx: "+told) != explained {
				t.Errorf("%s: %v, and the output is:\n%s", code, err, w.read("~/log"))
			}
		}
	})
}

func TestSuccessIsQuiet(t *testing.T) {
	need(t, "curl", "go")
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.run("go version", flags...).ok().lacks("sbx:") // the first starts a process for its telemetry
		w.sh("go version; mkdir -p ~/.config/tool").ok()
		const work = "go version; curl -s https://update.googleapis.com/$x || :; touch ~/.config/tool/last-check || :"
		w.write("work", work)
		w.run("sh work", append(flags, "--report", "log")...).ok().lacks("sbx:")
		if log := w.read("log"); !strings.Contains(log, "update.googleapis.com") || w.hasGate() && !strings.Contains(log, "last-check") {
			t.Errorf("the report holds:\n%s", log)
		}
		if r := w.run("sh work; false", flags...).fails().lacks("googleapis").lacks("telemetry"); w.hasGate() {
			r.says("--allow-write " + w.path("~/.config/tool"))
		}
		w.run("curl -s https://update.googleapis.com", flags...).fails().says("--allow-host update.googleapis.com")
	})
}

func TestRunInsideASandbox(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		flags = append(flags, "--allow-host", "allowed.test")
		w.env = append(w.env, "S="+sbxPath)
		w.write(".sbx.json", `{"sandbox": {"filesystem": {"denyWrite": ["keep"]}}, "permissions": {"deny": ["Bash(shred *)"]}}`)
		w.write("sub/.sbx.json", `{"sandbox": {"filesystem": {"denyRead": ["notes"]}}}`)
		w.run(`$S run -- touch made; mkdir -p d; cd d; env -i HOME=$HOME $S run -q --allow-host allowed.test -c 'exit 7'`, flags...).exit(7).lacks("sbx:")
		w.run(`$S run -- touch ~/escaped`, flags...).fails()
		w.run(`$S run -- shred made`, flags...).exit(126).says("Bash(shred *)")
		w.run(`$S run -- no-such-program`, flags...).exit(127).says("command not found")
		for _, other := range []string{"$S run --deny-read made", "$S run --allow-host other.test", "$S run --timeout 5", "$S run --workspace ~", "cd sub; $S run"} {
			w.run(other+" -- touch ran", flags...).exit(125).says("already an sbx sandbox, and it cannot take on")
		}
		if !w.exists("made") || w.exists("ran") || w.exists("sub/ran") || w.exists("~/escaped") {
			t.Errorf("the project holds %s, and home %s", w.list("."), w.list("~/"))
		}
		// The variable alone is no sandbox.
		w.env = append(w.env, "SBX=1")
		w.run("touch ~/escaped", flags...).fails()
	})
}

func TestWhyInsideASandbox(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.env = append(w.env, "S="+sbxPath)
		w.write("private/notes", "")
		w.write("~/out/old", "")
		w.write(".sbx.json", `{"sandbox": {"network": {"allowedDomains": ["other.test"]}}}`)
		w.sh("ln -s ~/elsewhere private/link; $S trust").ok()
		rules := []string{"--allow-host", "allowed.test", "--deny-read", "private", "--allow-write", w.path("~/out")}
		for question, status := range map[string]int{
			"connect allowed.test": 0, "connect other.test": 0, "connect example.com": 1, "write https://allowed.test/x": 0,
			"read private/notes": 1, "read .sbx.json": 0, "write ~/out/new": 0, "write ~/new": 1, "write .git/hooks/x": 1, "write /dev/stdout": 0,
			"peek x": 125,
		} {
			outside := w.sbx(slices.Concat([]string{"why", "--json"}, rules, strings.Fields(question))...)
			inside := w.run("$S why --json "+question, slices.Concat(flags, rules)...).exit(outside.code)
			inside.want(inside.code == status && inside.stdout == outside.stdout, "the answer from outside: "+outside.stdout)
		}
		w.run(`f=/tmp/`+filepath.Base(w.root)+`.log; $S why write $f && a=y; touch $f && b=y; test "$a" = "$b"`, flags...).ok()
		w.run("$S why read private/link", slices.Concat(flags, rules)...).exit(1).lacks("elsewhere")
		w.run("$S why --allow-host example.com connect example.com", flags...).exit(125).says("cannot take on")
		w.write(".sbx.json", `{"sandbox": {"network": {"deniedDomains": ["other.test"]}}}`)
		w.run("$S why connect other.test", flags...).exit(1).out("deniedDomains")
	})
}

func TestATerminalIsAskedAboutAPort(t *testing.T) {
	need(t, "curl", "python3")
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		if !w.hasRedirect() {
			return
		}
		site := serveHTTP(t, "127.0.0.1", nil)
		const question = "or [n]o? "
		c, run := w.console(), "sbx run "+strings.Join(flags, " ")+" -- "
		c.enter(run + "curl -s localhost:" + site.port).expect("connect to 127.0.0.1:" + site.port)
		c.expect(question)
		c.enter("n").expect("refused when asked")
		c.expect(prompt)
		if site.requests.Load() != 0 {
			t.Error("the host's server was reached after a no")
		}
		c.enter(run + "curl -s localhost:" + site.port).expect(question)
		c.enter("o").expect("hello from")
		c.expect(prompt)

		if differs(t) {
			return
		}
		// A server inside comes first, a port with no server anywhere is refused as usual, and telemetry is nobody's question.
		w.write("own.py", `import socket, os
server = socket.create_server(("127.0.0.1", `+site.port+`))
socket.create_connection(server.getsockname()).send(b"own server")
print(server.accept()[0].recv(99), socket.socket().connect_ex(("127.0.0.1", 1)), os.system("curl -s https://update.googleapis.com") != 0)`)
		c.enter(run + "python3 own.py").expect("b'own server' 111 True")
	})
}
