package integration

import (
	"os"
	"strings"
	"testing"
)

func TestTimeout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("sleep 300", "--timeout", "0.2").exit(124).says("timed out after 200ms")
	w.run("trap '' TERM; sleep 300", "--timeout", "200ms").exit(124)
	w.run("exit 3", "--timeout", "5m").exit(3)
	w.run("touch ran", "--timeout", "soon").exit(125).says("want a time")
}

func TestMaxMemory(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	// Each process is under the limit, but not all together.
	w.write("hog.py", `
import os, sys
done, _ = os.pipe()
for _ in range(4):
    if os.fork():
        sys.exit(1 if os.wait()[1] else 0)
    held = bytearray(b"x") * (40 << 20)
    globals()[str(os.getpid())] = held
`)
	r := w.run("touch ran; python3 hog.py", "--max-memory", "100M")
	if r.code == 125 && os.Getuid() != 0 { // an ordinary user may own no cgroup
		r.says("cannot limit memory here").says("systemd-run").want(!w.exists("ran"), "the command not to run")
		return
	}
	r.fails().says("killed for going over --max-memory")
	w.run("python3 hog.py", "--max-memory", "1G").ok()
}

func TestMaxProcs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const forks = "for i in $(seq 30); do sleep 300 & echo started; done"
	r := w.run(forks, "--max-procs", "10")
	if r.code == 125 && differs(t) {
		r.says("needs a cgroup")
		return
	}
	r.fails()
	// The shell is one. With a resource limit, each thread that init adds later takes a place, as a few may under load.
	n := strings.Count(r.stdout, "started")
	r.want(n >= 5 && n <= 9, "nine children, or a few less")
	w.run(forks, "--max-procs", "50").ok()
}

func TestDevice(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Any device will do that the sandbox lacks. It is looked at, never opened.
	const device = "/dev/kmsg"
	if !differs(t) {
		w.run("test -c " + device).fails()
	}
	w.run("test -c "+device, "--device", device).ok()
	w.run("true", "--device", "/etc/hosts").exit(125).says("want a device")
	w.run("true", "--device", "/dev/absent").exit(125).says("no such file")
}
