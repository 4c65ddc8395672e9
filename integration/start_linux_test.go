package integration

import (
	"strings"
	"testing"
)

func TestBubblewrapStartsBeforeMostPackages(t *testing.T) {
	trace := newWorld(t).sh("GODEBUG=inittrace=1 sbx run -- true 2>&1").ok().stdout
	before, _, found := strings.Cut(trace, "init unicode ")
	if !found || !strings.Contains(before, "init sbx/cmd/sbx/internal/early ") {
		t.Errorf("package early has come to wait for package unicode:\n%s", trace)
	}
}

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
	for _, args := range []string{"-- true", "--help", "--no-such-flag", "", "--settings absent.json -- true"} {
		after(strings.Fields(sbxPath + " run " + args)...).out("no orphan")
	}
}
