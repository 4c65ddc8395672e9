package integration

import (
	"strings"
	"testing"
)

func TestTheCommandHasTheCallersTimerSlack(t *testing.T) {
	newWorld(t).sh("echo 12345 > /proc/$$/timerslack_ns; sbx run -- cat /proc/self/timerslack_ns").ok().out("12345\n")
}

func TestAnUnusedSandboxIsNotLeftBehind(t *testing.T) {
	need(t, "python3")
	// As a subreaper, Python inherits whatever sbx does not wait for.
	const orphans = `
import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)
subprocess.run(sys.argv[1:])
try: os.wait(); print("an orphan")
except ChildProcessError: print("no orphan")`
	w := newWorld(t)
	after := func(args ...string) result {
		return w.exec(w.command("python3", append([]string{"-c", orphans}, args...)...)).ok()
	}
	after("sh", "-c", "sleep 0.1 &").out("an orphan")
	w.run("true").ok() // which starts the holder of the workspace's layers, and that stays for a while
	for _, args := range []string{"-- true", "--help", "--no-such-flag", "", "--settings absent.json -- true"} {
		after(strings.Fields(sbxPath + " run " + args)...).out("no orphan")
	}
}

func TestNoProgramIsFoundThroughInitsDirectories(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir ~/hidden; cp /bin/echo ~/hidden/; cp /bin/echo .").ok()
	w.sh(`for n in $(seq 3 24); do ln -sf /proc/self/fd/$n/../../../../../../../../..$HOME/hidden/echo link; sbx run --deny-read ~/hidden -- ./link leaked || :; done
		ln -sf /proc/self/cwd/echo link; sbx run -- ./link control`).ok().out("control").lacks("leaked")
}
