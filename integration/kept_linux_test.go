package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func keptWorld(t *testing.T) *world {
	t.Parallel()
	return newWorld(t).stopKeptAtEnd()
}

// serveInside leaves a web server running in the kept sandbox. It returns its PID, and code that succeeds if it answers.
func (w *world) serveInside(port string, flags ...string) (pid, answers string) {
	w.t.Helper()
	need(w.t, "perl", "curl")
	w.write("server.pl", `use IO::Socket::INET; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 9, ReuseAddr => 1) or die;
while ($c = $s->accept) { while (<$c>) { last if /^\r$/ } print $c "HTTP/1.0 200 OK\r\n\r\nserved\n"; close $c }`)
	return w.background("exec perl server.pl "+port, flags...), "curl -fsS -m 20 localhost:" + port
}

// insidePort is for a server in the sandbox. With no namespaces, the tests that run side by side share the ports.
func insidePort() string {
	if !host.bare {
		return "5173"
	}
	return strconv.Itoa(5173 + int(portsTaken.Add(1)))
}

var portsTaken atomic.Int32

func (w *world) awaitInside(answers string, flags ...string) result {
	w.t.Helper()
	return w.kept("until "+answers+" 2>/dev/null; do sleep 0.02; done", flags...).ok().out("served")
}

// marked returns the processes on the machine that have mark in their command lines.
func marked(mark string) (found []string) {
	procs, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(procs, func(proc string) bool {
		args, _ := os.ReadFile(proc + "/cmdline")
		return !strings.Contains(string(args), mark) || !isAlive(proc)
	})
}

// sleeper is code that runs for long, and that marked finds by the world's root.
func (w *world) sleeper() string { return `exec perl -e 'sleep 300' ` + w.root + "/sleeper" }

func (w *world) sleepers() int {
	return len(slices.DeleteFunc(marked(w.root+"/sleeper"), func(proc string) bool {
		name, _ := os.ReadFile(proc + "/comm")
		return string(name) != "perl\n"
	}))
}

func (w *world) awaitSleepers(n int) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint("there are ", n, " sleepers"), func() bool { return w.sleepers() == n })
}

func TestKeptCommandsShareASandbox(t *testing.T) {
	w := keptWorld(t)
	pid, answers := w.serveInside("5173")
	w.awaitInside(answers)
	w.run(answers).fails()
	w.run(answers, "--keep", "other").fails()
	w.kept("echo shared > $TMPDIR/note; echo shared > /dev/shm/note").ok()
	w.kept("cat $TMPDIR/note /dev/shm/note").quiet().out("shared\nshared")
	if host.sockets {
		w.background(`exec perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "s.sock", Listen => 1); while ($c = $s->accept) { print $c "by socket"; close $c }'`)
		w.kept(`until perl -MIO::Socket::UNIX -e '$c = IO::Socket::UNIX->new("s.sock") or exit 1; print <$c>'; do sleep 0.02; done`).ok().out("by socket")
	}
	all := w.ps()
	if len(all) != 2 || all[1].Name != "w" || all[1].Workspace != w.project || !slices.Equal(all[1].Ports, []int{5173}) || strconv.Itoa(all[1].Processes[0].PID) != pid {
		t.Errorf("sbx ps gave %+v", all)
	}
	w.sbx("ps").ok().out("perl server.pl 5173").out("port  5173")
	w.kept("kill " + pid + "; while kill -0 " + pid + " 2>/dev/null; do sleep 0.02; done").ok()
	w.kept(answers).fails()
}

func TestKeptCommandHasItsOwnSurroundings(t *testing.T) {
	w := keptWorld(t)
	w.write("~/files/got", "")
	w.background(w.sleeper())
	w.write("sub/input", "one\ntwo\n")
	const probe = `pwd; umask; ulimit -n; ulimit -c; ulimit -s; nice; echo $GREETING; grep SigIgn /proc/self/status; read line; echo $line; echo again >> /dev/stdout`
	for _, setUp := range []string{"", "umask 027; export GREETING=hello", "ulimit -Sn 99; ulimit -Sc 7; ulimit -Ss 4000; trap '' HUP INT", "renice -n 19 $$ >/dev/null"} {
		through := func(prefix string) string {
			w.sh(setUp + "\ncd sub; { " + prefix + " sh -c '" + probe + "'; cat; } < input >> ~/files/out; mv ~/files/out ~/files/got").quiet()
			return w.read("~/files/got")
		}
		if outside, inside := through(""), through("sbx run --keep w --workspace .. --"); inside != outside {
			t.Errorf("after %q, outside:\n%s\ninside:\n%s", setUp, outside, inside)
		}
	}
	w.kept("echo $(ls /proc/self/fd).").ok().out("0 1 2 3.")
	w.kept("exit 7").exit(7)
	w.kept("kill -USR1 $$").exit(128 + int(syscall.SIGUSR1))
	w.sbx("run", "--keep", "w", "--", "no-such-program").exit(127).says("command not found")
	w.sbx("run", "--keep", "w", "--", "./sub/input").exit(126)
	w.awaitSleepers(1)
}

func TestKeptCommandEndsAlone(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	beside := w.start("echo ready; cat; echo survived", keep...)
	stubborn := "(trap '' TERM; " + w.sleeper() + ") & setsid sh -c \"" + w.sleeper() + "\" & echo ready; wait"

	killed := w.start(stubborn, keep...)
	w.awaitSleepers(3)
	must(t, killed.Process.Kill())
	w.awaitSleepers(1)
	killed.finish()

	w.kept(stubborn, "--timeout", "0.5").exit(124)
	w.awaitSleepers(1)

	signalled := w.start("trap 'echo caught; exit 3' TERM; echo ready; while :; do sleep 0.02; done", keep...)
	must(t, signalled.Process.Signal(syscall.SIGTERM))
	signalled.finish().exit(3).out("caught")
	beside.finish().quiet().out("survived")
}

func TestKeptTerminal(t *testing.T) {
	w := keptWorld(t)
	c := w.console()
	const run = "sbx run --keep w -c "
	c.output(run + `'(while :; do echo noise; echo x >> ticks; sleep 0.02; done) & sleep 0.1'`)
	ticks := len(w.read("ticks"))
	eventually(t, "it has written on, with its terminal gone", func() bool { return len(w.read("ticks")) > ticks+10 })
	if got := c.output(run + `'stty size; test -t 0 && echo on$((1+1)) > /dev/tty'`); !strings.Contains(got, "24 200\r\non2") || strings.Contains(got, "noise") {
		t.Errorf("the next command showed %q", got)
	}
	c.enter(run + `'echo up$((1+1)); exec cat'`).expect("up2")
	c.send("\x1a").expect("Stopped")
	c.enter("fg").expect("exec cat'\r\n")
	c.send("typed\r").expect("typed\r\ntyped")
	c.send("\x03").expect(prompt)
	if got := c.output("echo $?"); got != "130\r\n" {
		t.Errorf("after Ctrl-C the status is %q", got)
	}
}

func TestKeptSandboxAsksOnTheTerminal(t *testing.T) {
	needNetwork(t)
	w := keptWorld(t)
	site := serveHTTP(t, "other.test", nil)
	c, fetch := w.console(), "curl -fsS "+site.url
	c.enter("sbx run --keep w -c '" + fetch + " && " + fetch + " && echo got$((1+1))'").expect("[n]o? ")
	c.send("r\r").expect("got2")
	c.expect(prompt)
	w.kept(fetch).fails().says("not in allowedDomains")
	if got := site.requests.Load(); got != 2 {
		t.Errorf("the server got %d requests", got)
	}
}

func TestOneShotSaysWhatItKills(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("(" + w.sleeper() + ") & until grep -q perl /proc/$!/comm; do sleep 0.01; done").ok().says("killed what the command left running: `perl -e sleep 300").says("--keep")
	w.awaitSleepers(0)
	w.run("sleep 0.01 & wait; echo a | cat").quiet()
}

func TestStop(t *testing.T) {
	w := keptWorld(t)
	w.background("trap 'touch tidied; exit' TERM; touch ready; while :; do sleep 0.02 || :; done") // sleep may get its signal first
	w.background("trap '' TERM; " + w.sleeper())
	w.run("("+w.sleeper()+") >/dev/null 2>&1 &", "--keep", "other").ok()
	running := w.start("echo ready; exec cat", keep...)
	w.awaitSleepers(2)
	eventually(t, "the trap is set", func() bool { return w.exists("ready") })
	w.sbx("stop", "absent").exit(125).says("no kept sandbox named")
	w.sbx("stop").exit(125).says("--all")
	w.sh("mkdir sub; cd sub; sbx stop w").quiet()
	if !w.exists("tidied") || w.sleepers() != 1 {
		t.Errorf("the project holds %s, and %d sleep", w.list("."), w.sleepers())
	}
	running.finish().exit(143).says("the sandbox was stopped")
	w.sbx("stop", "--all").quiet()
	if len(w.ps()) > 0 || w.sleepers() > 0 || w.list("~/.local/state/sbx/runs")+w.list("~/.local/state/sbx/kept") != "" {
		t.Errorf("left: %+v", w.ps())
	}
	w.kept("true").quiet()
	w.run("true", "--keep", "a/b").exit(125).says("cannot name")
}

func TestKeptSandboxEndsWhenIdle(t *testing.T) {
	w := keptWorld(t)
	w.env = append(w.env, "SBX_KEEP_IDLE=300ms")
	w.background(w.sleeper())
	w.run("true", "--keep", "idle").ok()
	eventually(t, "the idle one has ended", func() bool { return w.list("~/.local/state/sbx/kept") != "" && len(w.ps()) == 1 })
	w.awaitSleepers(1)
	w.run("true", "--keep", "idle").quiet()
}

func TestKeptSandboxEndsWithItsAgent(t *testing.T) {
	w := keptWorld(t)
	// Each command comes through a shell of its own, as an agent's do.
	w.write("agent.pl", `$| = 1; print "ready\n"; while (<STDIN>) { chomp; system "sh", "-c", 'sbx-shell -c "$0"; :', $_; print "done\n" }`)
	must(t, os.MkdirAll(w.path("~/bin"), 0o755))
	must(t, os.Symlink(sbxPath, w.path("~/bin/sbx-shell")))
	w.env = append(w.env, "PATH="+w.path("~/bin")+":"+os.Getenv("PATH"))
	tell := func(agent *job, line string) string {
		fmt.Fprintln(agent.stdin, line)
		return agent.line()
	}
	first, second := w.startCommand(w.command("perl", "agent.pl")), w.startCommand(w.command("perl", "agent.pl"))
	pid := tell(first, "("+w.sleeper()+") >/dev/null 2>&1 & echo $!")
	first.line()
	if own, others := tell(first, "kill -0 "+pid+" && echo there"), tell(second, "grep -qs 'sleepe[r]' /proc/"+pid+"/cmdline || echo apart"); own != "there" || others != "apart" {
		t.Errorf("its own agent got %q, and another %q", own, others)
	}
	must(t, first.Process.Kill())
	w.awaitSleepers(0)
	eventually(t, "only the other agent's is left", func() bool { all := w.ps(); return len(all) == 1 && all[0].Owner == second.Process.Pid })
	first.finish()
	second.finish()
}

func get(port string) string {
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://127.0.0.1:" + port)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func TestKeptPublish(t *testing.T) {
	w := keptWorld(t)
	port := freePort(t, "127.0.0.1")
	_, answers := w.serveInside(port)
	w.sbx("stop", "w").ok()
	r := w.kept("perl server.pl " + port + " >/dev/null 2>&1 & echo $!; until " + answers + " >/dev/null 2>&1; do sleep 0.02; done")
	pid := strings.TrimSpace(r.ok().says("sbx publish " + port).stdout)
	w.kept("true").quiet()
	if get(port) != "" {
		t.Fatal("a port was published unasked")
	}
	w.sbx("publish", port).ok().out("127.0.0.1:" + port)
	if got := get(port); got != "served\n" {
		t.Errorf("from the host: %q", got)
	}
	w.kept("kill " + pid).ok()
	eventually(t, "the host's port is free", func() bool { return len(w.ps()[0].Published) == 0 })
	w.serveInside(port)
	eventually(t, "the new server is published", func() bool { return get(port) != "" })

	_, taken := listen(t, "127.0.0.1")
	_, answers = w.serveInside(taken)
	w.awaitInside(answers)
	w.sbx("publish", taken).exit(125).says("address already in use")
	w.kept(answers).ok().out("served")
}

func TestPublishSetting(t *testing.T) {
	w := keptWorld(t)
	port := freePort(t, "127.0.0.1")
	_, taken := listen(t, "127.0.0.1")
	w.write(".sbx.json", `{"sandbox": {"network": {"publish": [`+port+`, `+taken+`]}}}`)
	_, answers := w.serveInside(port)
	w.awaitInside(answers).says("sbx trust")
	if get(port) != "" {
		t.Fatal("a repository published a port with no trust")
	}
	w.sbx("trust").ok()
	w.kept("true").ok()
	eventually(t, "it is published", func() bool { return get(port) != "" })
	w.kept("perl server.pl " + taken + " >/dev/null 2>&1 & until curl -fs localhost:" + taken + "; do sleep 0.02; done").ok().out("served").says("cannot publish port " + taken)
	w.sbx("stop", "w").ok()
	oneShot := w.start("perl server.pl " + port + " & perl server.pl " + taken + " & until curl -fso /dev/null localhost:" + taken + "; do sleep 0.02; done; echo ready; cat; sleep 0.3")
	eventually(t, "a one-shot run has published it", func() bool { return get(port) != "" })
	oneShot.finish().ok().says("cannot publish port " + taken)
}

func TestKeptPublishFlagIsNotInherited(t *testing.T) {
	w := keptWorld(t)
	port := freePort(t, "127.0.0.1")
	w.background(w.sleeper(), "--publish", port)
	pid, answers := w.serveInside(port, "--publish", port)
	eventually(t, "it is published", func() bool { return get(port) != "" })
	w.kept("kill "+pid+"; while kill -0 "+pid+" 2>/dev/null; do sleep 0.02; done", "--publish", port).ok()
	w.serveInside(port)
	w.awaitInside(answers)
	w.sbx("ps").ok().out("in another compartment")
	if got := w.ps()[0].Published; len(got) > 0 || get(port) != "" {
		t.Errorf("a later server has inherited %v", got)
	}
}

func TestStuckKeeperHoldsNoClient(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	keeper := w.ps()[0].PID
	must(t, syscall.Kill(keeper, syscall.SIGSTOP))
	client := w.command(sbxPath, "run", "--keep", "w", "--", "touch", "ran")
	must(t, client.Start())
	eventually(t, "it has connected", func() bool {
		fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", client.Process.Pid))
		return slices.ContainsFunc(fds, func(fd string) bool { target, _ := os.Readlink(fd); return strings.HasPrefix(target, "socket:") })
	})
	must(t, client.Process.Signal(syscall.SIGTERM))
	if client.Wait() == nil || client.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		t.Errorf("the client ended with %v", client.ProcessState)
	}
	must(t, syscall.Kill(keeper, syscall.SIGCONT))
	w.kept("true").quiet()
}

func TestTwentyFirstCommandsMakeOneSandbox(t *testing.T) {
	w := keptWorld(t)
	var starts sync.WaitGroup
	jobs := make([]*job, 20)
	for i := range jobs {
		starts.Go(func() { jobs[i] = w.start("echo ready; readlink /proc/self/ns/pid; cat", keep...) })
	}
	starts.Wait()
	seen := map[string]bool{}
	for _, j := range jobs {
		seen[j.line()] = true
	}
	if len(seen) != 1 || len(w.ps()) != 1 {
		t.Errorf("they ran in %v, of %+v", seen, w.ps())
	}
	for _, j := range jobs {
		j.finish().quiet()
	}
}

func TestKilledKeeperTakesAllWithIt(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	running := w.start("echo ready; exec sleep 300", keep...)
	must(t, syscall.Kill(w.ps()[0].PID, syscall.SIGKILL))
	running.finish().exit(125).says("keeper has ended")
	w.awaitSleepers(0)
	w.kept("echo again").ok().out("again").says("afresh")
	w.kept("true").quiet()
}

func TestReplacedBinaryStartsAfresh(t *testing.T) {
	w := keptWorld(t)
	own := w.path("~/bin/sbx")
	install := "mkdir -p ~/bin; cp " + sbxPath + " ~/bin/new; mv ~/bin/new " + own
	run := func(code string) result { return w.exec(w.command(own, "run", "--keep", "w", "-c", code)) }
	w.sh(install).ok()
	run("(" + w.sleeper() + ") >/dev/null 2>&1 &").ok()
	w.awaitSleepers(1)
	run("true").quiet()
	w.kept("true").quiet() // the same program, in another file
	w.awaitSleepers(1)
	w.sh(install).ok()
	w.sbx("ps").ok().out("sleeper")
	run("echo again").ok().out("again").says("sbx has been replaced").says("perl")
	w.awaitSleepers(0)
}

func TestNobodyElseReachesAKeeper(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	sockets := w.path("~/.local/state/sbx/kept")
	// It asks for the status, as "sbx ps" does, and prints the answer.
	w.write("ask.pl", `use IO::Socket::UNIX; chdir $ARGV[0] or die; $c = IO::Socket::UNIX->new((glob "*")[0]) or die; $SIG{PIPE} = "IGNORE";
$m = '{"verb":"status"}'; print $c pack("NC", length($m) + 1, length $m), $m; print <$c>`)
	ask := "perl " + w.path("ask.pl") + " " + sockets
	w.sh(ask).ok().out("sleeper")
	if r := w.kept(ask).lacks("sleeper"); !differs(t) {
		r.fails()
	}
	wideOpen := sandboxSetting(`"filesystem": {"disabled": true}, "network": {"allowAllUnixSockets": true}`)
	w.run(ask, wideOpen...).lacks("sleeper")
	w.run("rm "+sockets+"/*", wideOpen...).fails()
	if os.Getuid() == 0 {
		w.sh("chmod -R a+rwX " + w.root).ok()
		cmd := w.command("sh", "-c", ask)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUID, Gid: ordinaryUID}}
		w.exec(cmd).ok().lacks("sleeper")
	}
	w.awaitSleepers(1)
}

func TestKeeperHoldsNothingOfItsFirstCaller(t *testing.T) {
	w := keptWorld(t)
	r, pipe, err := os.Pipe()
	must(t, err)
	defer r.Close()
	cmd := exec.Command(sbxPath, "run", "--keep", "w", "-c", "("+w.sleeper()+") >/dev/null 2>&1 &")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.ExtraFiles = w.project, w.env, pipe, slices.Repeat([]*os.File{pipe}, 6)
	must(t, cmd.Run())
	pipe.Close()
	_, err = io.ReadAll(r)
	must(t, err)
	w.awaitSleepers(1)
}

func TestKeptLimits(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	const forks = "for i in $(seq 30); do sleep 0.5 >/dev/null 2>&1 & echo started; done; wait"
	for _, prefix := range []string{"", "ulimit -Sc 3;"} { // the second has a leader
		r := w.sh(prefix + "sbx run --keep w --max-procs 10 -- sh -c '" + forks + "'").fails()
		n := strings.Count(r.stdout, "started")
		r.want(n >= 4 && n <= 14, "about nine children")
		w.kept(forks).quiet()
	}
	w.awaitSleepers(1)
}
