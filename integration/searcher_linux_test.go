package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const searcherSockets = "~/.local/state/sbx/searchers-1"

// wideWorld has a glob over that many directories, one of which has a match.
func wideWorld(t *testing.T, dirs int) *world {
	w := claudeWorld(t, denying("Read(~/tree/**/*.p12)"))
	for i := range dirs {
		must(t, os.MkdirAll(w.path(fmt.Sprintf("~/tree/%d/%d", i/100, i%100)), 0o755))
	}
	w.sh("echo s3cret >~/tree/0/7/a.p12; echo public >~/tree/0/7/a.txt; sleep 0.1").ok() // which makes the stamps count
	return w
}

// enoughDirs are so many that a run leaves a searcher.
const enoughDirs = 5100

// searchers returns the processes that this world's runs have left to watch their searches.
func (w *world) searchers() (pids []int) {
	for _, proc := range marked("--sbx-search\x00" + w.home) {
		if name, _ := os.ReadFile(proc + "/comm"); string(name) == "sbx-searcher\n" {
			pid, _ := strconv.Atoi(filepath.Base(proc))
			pids = append(pids, pid)
		}
	}
	return pids
}

// awaitSearcher returns the one searcher other than old.
func (w *world) awaitSearcher(old int) (pid int) {
	w.t.Helper()
	eventually(w.t, "there is one new searcher", func() bool {
		pids := slices.DeleteFunc(w.searchers(), func(pid int) bool { return pid == old })
		if len(pids) == 1 {
			pid = pids[0]
		}
		return pid != 0
	})
	return pid
}

func (w *world) dismissSearchers() {
	w.t.Helper()
	must(w.t, os.RemoveAll(w.path(searcherSockets)))
	eventually(w.t, "the searchers have ended", func() bool { return len(w.searchers()) == 0 })
}

// hidesNew makes a match in dir, and wants the next run to read its neighbour and not that.
func (w *world) hidesNew(dir string) {
	w.t.Helper()
	w.write(dir+"/new.txt", "public")
	w.write(dir+"/new.p12", "s3cret")
	w.run("cd " + dir + "; cat new.txt new.p12 ~/tree/0/7/a.p12").fails().out("public").lacks("s3cret")
}

// hasFanotify is false under Docker's default profile. Runs must then leave no searcher, and hide just as much.
func hasFanotify() bool {
	fd, err := unix.FanotifyInit(unix.FAN_REPORT_FID|unix.FAN_CLOEXEC, unix.O_RDONLY)
	unix.Close(fd)
	return err == nil
}

func TestOneShotRunsPayForAWideGlobOnce(t *testing.T) {
	t.Parallel()
	need(t, "strace")
	w := wideWorld(t, enoughDirs)
	w.sbx("check", "Read", "a").ok()
	w.sbx("why", "read", "a").ok()
	if w.exists(searcherSockets) {
		t.Error("a question has started a searcher")
	}
	w.run("cat ~/tree/0/7/a.txt ~/tree/0/7/a.p12").fails().out("public").lacks("s3cret")
	if hasFanotify() {
		w.awaitSearcher(0)
		// On a busy machine a run can give up on a searcher, and start another.
		eventually(t, "a run looks at none of the directories", func() bool {
			w.exec(w.command("strace", "-f", "-b", "execve", "-o", "../trace", "-e", "trace=%file", sbxPath, "run", "--", "true")).ok()
			trace := w.read("../trace")
			return strings.Contains(trace, "settings.json") && !strings.Contains(trace, "/home/tree/3/")
		})
	} else if w.exists(searcherSockets) {
		t.Error("there is a searcher that can watch nothing")
	}
	w.hidesNew("~/tree/8/8")
	w.hidesNew("~/tree/9/9/a/b")
	w.write("~/outside/moved.p12", "s3cret")
	w.sh("mv ~/outside ~/tree/10/10/in").ok()
	w.run("cat ~/tree/10/10/in/moved.p12").fails().lacks("s3cret")
	// The searcher goes by each run's own rules.
	w.run("cat ~/tree/8/8/new.p12", "--allow-read", w.path("~/tree/8/8/new.p12")).ok().out("s3cret")
	w.run("cat ~/tree/8/8/new.p12").fails().lacks("s3cret")
	w.sh("rm ~/tree/8/8/new.p12").ok()
	w.run("ls ~/tree/8/8").ok().out("new.txt").lacks("new.p12")
}

func TestASmallSearchLeavesNoProcess(t *testing.T) {
	t.Parallel()
	w := wideWorld(t, 400)
	w.hidesNew("~/tree/1/1")
	w.hidesNew("~/tree/2/2")
	if w.exists(searcherSockets) {
		t.Error("there is a searcher")
	}
}

func TestRunsOutliveTheirSearcher(t *testing.T) {
	t.Parallel()
	w := wideWorld(t, enoughDirs)
	w.hidesNew("~/tree/1/1")
	if !hasFanotify() {
		return
	}
	killed := w.awaitSearcher(0)
	must(t, syscall.Kill(killed, syscall.SIGKILL))
	eventually(t, "it has ended", func() bool { return len(w.searchers()) == 0 })
	w.hidesNew("~/tree/2/2")

	stopped := w.awaitSearcher(killed)
	process, err := os.FindProcess(stopped)
	must(t, err)
	must(t, process.Signal(syscall.SIGSTOP))
	t.Cleanup(func() { _ = process.Kill() })
	w.hidesNew("~/tree/3/3")
	w.awaitSearcher(stopped)
	must(t, process.Signal(syscall.SIGCONT))
	w.hidesNew("~/tree/4/4")
	eventually(t, "the one that was replaced has ended", func() bool { return !slices.Contains(w.searchers(), stopped) })

	removeAll(w.path("~/.local/state/sbx"))
	eventually(t, "it has ended with its state directory", func() bool { return len(w.searchers()) == 0 })
}

func TestSearcherHoldsNothingOfItsRun(t *testing.T) {
	t.Parallel()
	w := wideWorld(t, enoughDirs)
	r, pipe, err := os.Pipe()
	must(t, err)
	defer r.Close()
	cmd := w.command(sbxPath, "run", "--", "true")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = r, pipe, pipe, slices.Repeat([]*os.File{pipe}, 9)
	must(t, cmd.Run())
	pipe.Close()
	_, err = io.ReadAll(r)
	must(t, err)
	if !hasFanotify() {
		return
	}
	pid := w.awaitSearcher(0)
	w.sh(fmt.Sprintf("cd /proc/%d; readlink cwd fd/0 fd/1 fd/2; cat environ", pid)).ok().out("/\n/dev/null\n/dev/null\n/dev/null\n").lacks("HOME")
	own, _ := unix.Getsid(0)
	if session, err := unix.Getsid(pid); err != nil || session == own {
		t.Errorf("it is in the caller's session: %v", err)
	}
}

func TestNoSandboxReachesASearcher(t *testing.T) {
	t.Parallel()
	need(t, "perl")
	w := wideWorld(t, enoughDirs)
	w.hidesNew("~/tree/1/1")
	if !hasFanotify() {
		return
	}
	w.awaitSearcher(0)
	socket := strings.Fields(w.list(searcherSockets))[0]
	w.write("dial.pl", `use IO::Socket::UNIX; chdir $ARGV[0] or die; $c = IO::Socket::UNIX->new($ARGV[1]) or die; print "connected\n";
<$c> if $ARGV[2]`)
	dial := "perl dial.pl " + w.path(searcherSockets) + " " + socket
	w.sh(dial).ok().out("connected")
	wideOpen := sandboxSetting(`"filesystem": {"disabled": true}, "network": {"allowAllUnixSockets": true}`)
	w.run(dial).fails().lacks("connected")
	// With no rules about files the socket is in sight. A searcher that had taken the client on would wait for its query.
	w.run(dial+" until-closed", wideOpen...).ok().out("connected")
	w.run("rm "+w.path(searcherSockets+"/"+socket), wideOpen...).fails()
}
