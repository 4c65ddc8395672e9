//go:build standin

package integration

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// The stand-in confines signals as Seatbelt does, so "kill" succeeds only among the commands of one sandbox-exec.

func TestSeatbeltKeepsAServer(t *testing.T) {
	w := keptWorld(t)
	port := freePort(t, "127.0.0.1")
	w.ownSettings(`"network": {"publish": [` + port + `]}`)
	pid, answers := w.serveInside(port)
	w.awaitInside(answers).lacks("sbx publish")
	all := w.ps()
	if len(all) != 1 || len(all[0].Processes) != 1 || strconv.Itoa(all[0].Processes[0].PID) != pid || !slices.Equal(all[0].Ports, all[0].Published) || get(port) != "served\n" {
		t.Errorf("sbx ps gave %+v", all)
	}
	w.sbx("ps").ok().out("perl server.pl").out("port  " + port + ", published")
	w.run("kill -0 "+pid, "--keep", "other").fails()
	w.kept("kill " + pid).quiet()
	eventually(t, "nothing is listed", func() bool { return len(w.ps()[1].Processes)+len(w.ps()[1].Ports) == 0 })
	w.kept(answers).fails()
}

// Neither a command's own session nor a daemon's has a parent that leads to the supervisor.
func TestSeatbeltEndsEverySession(t *testing.T) {
	for name, end := range map[string]func(*world){
		"stop":   func(w *world) { w.sbx("stop", "w").quiet() },
		"keeper": func(w *world) { must(w.t, syscall.Kill(w.ps()[0].PID, syscall.SIGKILL)) },
		"deny": func(w *world) {
			w.ownSettings(`"filesystem": {"denyRead": ["` + w.path("secret") + `"]}`)
			w.kept("true").ok().says("ended `perl").says("denyRead")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := keptWorld(t)
			w.write("sleeper", w.sleeper())
			w.console().output(`sbx run --keep w -c 'set -m; sh sleeper &'`)
			w.kept("setsid sh sleeper >/dev/null 2>&1 & sleep 0.5").quiet()
			w.awaitSleepers(2)
			end(w)
			w.awaitSleepers(0)
		})
	}
}

func TestSeatbeltTrustsNothingInside(t *testing.T) {
	w := keptWorld(t)
	const forker = "$(cut -d' ' -f4 /proc/$PPID/stat)"
	w.background(w.sleeper())
	w.kept("kill -TERM $PPID " + forker + "; kill -STOP $PPID " + forker).quiet()
	w.kept("kill -STOP $PPID; trap '' TERM; sleep 300", "--timeout", "0.2").exit(124)
	orphan := w.kept("kill -KILL $PPID; " + w.sleeper())
	orphan.want(orphan.code == 128+int(syscall.SIGKILL) || orphan.code == 125, "an end with its parent")
	w.awaitSleepers(1)
	w.kept("kill -KILL " + forker + "; sleep 0.2").ok()
	w.kept("echo again").ok().out("again").says("own process in the sandbox was killed")
	w.sbx("stop", "w").quiet()
	w.awaitSleepers(0)
}

func TestSeatbeltChangesThatLeaveServersRunning(t *testing.T) {
	w := keptWorld(t)
	w.sh("rm -rf .git; git init -q ~/origin; touch ~/origin/.bashrc; cd ~/origin; git add .; git commit -qm one").ok()
	const glob = `"filesystem": {"denyRead": ["/**/*.key"]}`
	settings := strings.Replace(glob, "/**", w.project+"/**", 1)
	w.ownSettings(settings)
	pid := w.background(w.sleeper())
	w.ownSettings("\n\n" + `"network": {"allowedDomains": ["allowed.test"]}, ` + settings)
	w.write("new.key", "")
	w.kept("kill -0 " + pid).quiet()
	w.kept("git init -q").ok()
	w.kept("git clone -q ~/origin copy").ok().says("there is a new repository")
	w.kept("true").quiet()
	w.awaitSleepers(1)
}

func TestSeatbeltSweepsEachCommand(t *testing.T) {
	w := keptWorld(t)
	const hook, arm = ".github/hooks", "mkdir -p node_modules/x/hooks; rm -rf .github; mv node_modules/x .github"
	w.kept(arm).ok().says(hook + " aside")

	// What the user makes while nothing runs is theirs.
	const theirs = "[submodule \"a\"]\n\tpath = a\n\turl = ext::sh\n"
	w.write(".gitmodules", theirs)
	w.kept("true").quiet()
	w.kept("sed s/ext::sh/ext::ksh/ .gitmodules > new; mv new .gitmodules").ok().says(".gitmodules aside")

	w.background("until [ -e go ]; do sleep 0.02; done; " + arm + "; touch armed; " + w.sleeper())
	w.write(".git/config.worktree", "") // which no command can make
	w.write("go", "")
	eventually(t, "a background process's is disarmed", func() bool { return w.exists("armed") && !w.exists(hook) })
	w.kept("true").ok().says(hook + " aside")

	running := w.start("sleep 0.1; "+arm+"; echo ready; exec sleep 300", keep...)
	must(t, syscall.Kill(w.ps()[0].PID, syscall.SIGKILL))
	running.finish()
	eventually(t, "the supervisor has finished", func() bool { return !strings.Contains(w.list("~/.local/state/sbx"), "files-") })
	if w.exists(hook) {
		t.Error("the killed keeper's command has left its hooks")
	}
	must(t, os.Mkdir(w.path(hook), 0o755))
	w.kept("true").ok()
	w.sbx("stop", "w").quiet()
	if !w.exists(hook) || !w.exists(".git/config.worktree") || w.read(".gitmodules") != theirs {
		t.Errorf("the user's own were swept: %s; %s", w.list("."), w.list(".git"))
	}
}

func TestSeatbeltRefusalsReachTheirCommand(t *testing.T) {
	w := keptWorld(t)
	need(t, "curl")
	beside := w.start("echo ready; cat", keep...)
	w.kept("curl -fs http://other.test/").fails().says("blocked connect other.test")
	beside.finish().quiet()
	w.kept("f=$(echo "+os.Getenv("SBX_TEST_STANDIN")+"/*.later); mv $f ${f%.later}; until test -s log; do sleep 0.01; done",
		"--deny-read", "cue-logged.later", "--report", "log").ok().says("blocked read " + w.path("cue-logged.later"))
}

func TestSeatbeltKeepsASandboxForAnAgent(t *testing.T) {
	w := keptWorld(t)
	must(t, os.Symlink(sbxPath, w.path("~/sbx-shell")))
	w.write("agent.pl", `for (@ARGV) { system("$ENV{HOME}/sbx-shell", "-c", $_) == 0 or exit 1 }`)
	w.exec(w.command("perl", "agent.pl", "("+w.sleeper()+") >/dev/null 2>&1 & echo $! > pid", "kill -0 $(cat pid)")).quiet()
	w.awaitSleepers(0)
}

func TestSeatbeltSupervisorHoldsNothingOfEndedCommands(t *testing.T) {
	w := keptWorld(t)
	w.background(w.sleeper())
	supervisor := strings.TrimSpace(w.kept("cut -d' ' -f4 /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/stat").ok().stdout)
	open := func() int {
		fds, err := os.ReadDir("/proc/" + supervisor + "/fd")
		must(t, err)
		return len(fds)
	}
	before := open()
	w.console().output("for n in 1 2 3 4 5 6; do sbx run --keep w -c 'sleep 0.05 &'; sbx run --keep w no-such-program; done")
	eventually(t, "it has no more descriptors than before", func() bool { return open() <= before })
}

// profile returns what sandbox-exec was given for the kept sandbox that a command with these flags runs in.
func (w *world) profile(flags ...string) string {
	w.t.Helper()
	data, err := os.ReadFile(strings.TrimSpace(w.kept("echo "+os.Getenv("SBX_TEST_STANDIN")+"/profile-$(cut -d' ' -f4 /proc/$PPID/stat)", flags...).ok().stdout))
	must(w.t, err)
	return string(data)
}

func TestSeatbeltPublishesByItsProfile(t *testing.T) {
	w := keptWorld(t)
	opens := func(port string, flags ...string) bool {
		text := w.profile(flags...)
		if strings.Contains(text, `"localhost:*"`) {
			t.Fatalf("the host's other ports are open:\n%s", text)
		}
		return strings.Contains(text, `network-bind (local ip "*:`+port+`")`) && strings.Contains(text, `(remote tcp "localhost:`+port+`")`)
	}
	port := freePort(t, "127.0.0.1")
	_, taken := listen(t, "127.0.0.1")
	_, answers := w.serveInside(port, "--publish", port)
	w.awaitInside(answers, "--publish", port)
	if !opens(port, "--publish", port) || opens(port) {
		t.Error("want the port open to the commands that pass the flag, and to no others")
	}
	w.sbx("publish", port).ok().out("is at 127.0.0.1:" + port)
	w.sbx("publish", taken).exit(125).says("address already in use").lacks("once the host's port is free")
	w.kept("true", "--publish", taken).exit(125).says("cannot publish port " + taken)
	later := freePort(t, "127.0.0.1")
	w.sbx("publish", later).ok().out("from now on may listen")
	if !opens(port) || !opens(later) || opens(taken) || get(port) != "served\n" {
		t.Error("want the published ports open to later commands, and the server still running")
	}
}

func TestSeatbeltSaysThatAPortIsTheHosts(t *testing.T) {
	w := keptWorld(t)
	w.ownSettings(`"network": {"allowLocalBinding": true}`)
	port := freePort(t, "127.0.0.1")
	w.background(`exec perl -MIO::Socket::INET -e 'select undef, undef, undef, 0.02 until -e "go"; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:` + port + `", Listen => 1); sleep 300'`)
	w.write("go", "")
	eventually(t, "it listens", func() bool { return len(w.ps()[0].Ports) > 0 })
	w.kept("true").ok().says("port " + port + " is listening").says("any program here can connect").lacks("sbx publish")
	w.kept("true").quiet()
}
