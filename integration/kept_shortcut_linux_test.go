package integration

import (
	"strings"
	"syscall"
	"testing"
)

// startsUp is what sbx prints, with this variable, if it gets far enough to be an ordinary client.
const traceStart, startsUp = "GODEBUG=inittrace=1", "init sbx/profile"

// shortcutWorld has a kept sandbox whose next command takes a shortcut.
func shortcutWorld(t *testing.T, flags ...string) *world {
	w := keptWorld(t)
	w.env = append(w.env, traceStart)
	w.kept("true", flags...).ok().says(startsUp)
	return w
}

func TestShortcutIsTheSameCall(t *testing.T) {
	w := shortcutWorld(t)
	w.kept("exit 7").exit(7).lacks(startsUp)
	w.sh("NEW=value " + sbxPath + " run --keep w -- sh -c 'echo $NEW'").ok().out("value").lacks(startsUp)
	w.kept("exit 255").exit(255).lacks(startsUp)
	w.sbx("run", "--keep", "w", "--", "true").ok()
	w.sbx("run", "--keep", "w", "--", "printf", "[%s]", "", "a b\n", "--", "-c", "\xff", "").ok().out("[][a b\n][--][-c][\xff][]").lacks(startsUp)
	w.sbx("run", "--keep", "w", "--", "printf", "%.3s", strings.Repeat("x", 100_000), strings.Repeat("y", 100_000), strings.Repeat("z", 100_000)).ok().out("xxxyyyzzz")
	w.sh(`mkdir sub; probe() { sbx run --keep w --workspace "$top" -c 'echo $(umask) $(ulimit -n) ${PWD##*/} $X $(cat)'; }; top=$PWD; umask 22; ulimit -Sn 200
		for i in 1 2; do echo a | probe; (umask 77; echo b | probe); (ulimit -Sn 99; echo c | probe); (cd sub; echo d | probe); (export X=x; echo e | probe); done`).ok().
		out(strings.Repeat("0022 200 project a\n0077 200 project b\n0022 99 project c\n0022 200 sub d\n0022 200 project x e\n", 2))
	if kept := w.ps(); len(kept) != 1 {
		t.Errorf("ps lists %v", kept)
	}
	w.sh("for i in $(seq 40); do sbx run --keep w --timeout ${i}m -- true; done; test $(ls ~/.local/state/sbx/kept | wc -l) -lt 20").ok()
	w.sbx("stop", "w").ok()
	if left := w.list("~/.local/state/sbx/kept"); left != "" {
		t.Errorf("the keeper has left %s", left)
	}
}

func TestShortcutHasThePresentPolicy(t *testing.T) {
	w := shortcutWorld(t)
	w.write("notes", "hunter2")
	w.kept("cat notes").ok().out("hunter2").lacks(startsUp)
	w.ownSettings(`"filesystem": {"denyRead": ["` + w.path("notes") + `"]}`)
	w.kept("cat notes").fails().lacks("hunter2")
	w.write("~/.claude/settings.json", `{"permissions": {"deny": ["Bash(touch *)"]}}`)
	w.kept("touch made").exit(126).says("refused")
	w.kept("mkdir made").ok()
}

func TestShortcutGivesWayToTheClient(t *testing.T) {
	w := shortcutWorld(t)
	if r := w.kept("echo once >> log; touch ~/refused").fails(); host.gate {
		r.says("sbx: blocked")
	}
	w.kept("echo twice >> log; sleep 1.2; exit 3").exit(3)
	if log := w.read("log"); log != "once\ntwice\n" {
		t.Errorf("the commands wrote %q", log)
	}
	w.kept("kill -USR1 $$").exit(128 + int(syscall.SIGUSR1))
	w.sbx("run", "--keep", "w", "--", "true").ok()
	w.sbx("run", "--keep", "w", "--", "no-such-program").exit(127).says("command not found")
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR2} {
		j := w.start("trap 'exit 9' TERM INT USR2; echo ready; while :; do sleep 0.01; done", "--keep", "w")
		must(t, j.Process.Signal(sig))
		j.finish().exit(9)
	}
	j := w.start("echo ready; "+w.sleeper(), "--keep", "w")
	w.awaitSleepers(1)
	must(t, j.Process.Kill())
	w.awaitSleepers(0)
	j.finish()
	w.kept("true", "--timeout", "300ms")
	w.kept("sleep 60", "--timeout", "300ms").exit(124)

	j = w.start("echo ready; "+w.sleeper(), "--keep", "w")
	must(t, syscall.Kill(w.ps()[0].PID, syscall.SIGKILL))
	j.finish().exit(125).says("keeper has ended")
	w.kept("true").ok().says("afresh")
	if names := strings.Fields(w.list("~/.local/state/sbx/kept")); len(names) != 2 {
		t.Errorf("beside the new socket and its one shortcut there are %q", names)
	}
}

func TestKeptClientThatIsStoppedHoldsUpNoOther(t *testing.T) {
	w := keptWorld(t)
	if need(t, "perl"); !host.gate { // nothing sees a refused write
		return
	}
	report := []string{"--keep", "w", "--report", w.path("~/report")}
	const refusals = 3000 // more than a socket holds
	j := w.start(`echo ready; read go; perl -e 'mkdir ".git/hooks/$_" for 1..3000'; touch done`, report...)
	must(t, j.Process.Signal(syscall.SIGSTOP))
	j.stdin.Close()
	eventually(t, "the command has had its refusals", func() bool { return w.exists("done") })
	w.kept("mkdir .git/hooks/other", "--report", "/dev/null").fails().says("sbx: blocked")
	must(t, j.Process.Signal(syscall.SIGCONT))
	j.finish().ok()
	if got := strings.Count(w.read("~/report"), "\n"); got != refusals {
		t.Errorf("the report has %d lines", got)
	}
}
