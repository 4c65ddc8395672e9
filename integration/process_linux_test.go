package integration

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// A job is a sandbox running in the background, whose command has printed "ready".
type job struct {
	*exec.Cmd
	w      *world
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr strings.Builder
}

func (w *world) start(code string, flags ...string) *job {
	w.t.Helper()
	return w.startCommand(w.command(sbxPath, append(append([]string{"run"}, flags...), "--", "sh", "-c", code)...))
}

func (w *world) startCommand(cmd *exec.Cmd) *job {
	w.t.Helper()
	j := &job{Cmd: cmd, w: w}
	stdout, err := j.StdoutPipe()
	must(w.t, err)
	j.stdin, err = j.StdinPipe()
	must(w.t, err)
	j.stdout, j.Stderr = bufio.NewReader(stdout), &j.stderr
	must(w.t, j.Start())
	if line := j.line(); line != "ready" {
		j.finish().want(false, "ready, not "+line)
	}
	return j
}

func (j *job) line() string {
	line, _ := j.stdout.ReadString('\n')
	return strings.TrimSpace(line)
}

// finish ends the command's input and waits for it.
func (j *job) finish() result {
	j.stdin.Close()
	rest, _ := io.ReadAll(j.stdout)
	_ = j.Wait()
	return result{j.w.t, j.Args, j.ProcessState.ExitCode(), string(rest), j.stderr.String()}
}

// descendants returns the /proc directories of every process beneath pid.
func descendants(pid string) []string {
	var all []string
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(data)) {
			all = append(append(all, "/proc/"+child), descendants(child)...)
		}
	}
	return all
}

func isAlive(proc string) bool {
	stat, err := os.ReadFile(proc + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1} {
		w := newWorld(t)
		j := w.start("trap 'echo caught; exit 7' " + name + "; sleep 300 & echo ready; wait")
		must(t, j.Process.Signal(sig))
		j.finish().exit(7).out("caught")

		j = w.start("echo ready; exec sleep 300")
		must(t, j.Process.Signal(sig))
		j.finish().exit(128 + int(sig))
	}
}

func TestNothingOutlivesAKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("rm -rf .git").ok()
	j := w.start("git init -q; echo x > .git/hooks/pre-commit; setsid sleep 300 & (trap '' TERM HUP; sleep 300) & echo ready; wait")
	tree := descendants(fmt.Sprint(j.Process.Pid))
	if len(tree) < 4 {
		t.Fatalf("want init, the shell and its children, got %v", tree)
	}
	must(t, j.Process.Kill())
	j.finish()
	for _, proc := range tree {
		eventually(t, proc+" has gone", func() bool { return !isAlive(proc) })
	}
	if w.exists(".git/hooks/pre-commit") || !w.exists(".git/hooks/pre-commit.sbx-blocked") {
		t.Errorf("the hook was not moved aside: %s", w.list(".git/hooks"))
	}
	w.run("true").ok()
	if got := w.list("."); got != ".git" {
		t.Errorf("the next run left %s", got)
	}
}

func TestNoStrayDescriptors(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/secret", "secret")
	const list = `sh -c 'ls /proc/$$/fd; :' 7<~/secret 9<~`
	w.sh(list).out("7\n9\n")
	r := w.sh("sbx run -- " + list).ok()
	r.want(r.stdout == "0\n1\n2\n", "only the standard streams")
	// Nor does the path of the program lead through one.
	w.sh("mkdir ~/hidden; cp /bin/echo ~/hidden/; ln -s /proc/self/fd/9/hidden/echo link; ./link ran 9<~").ok().out("ran")
	w.sh("sbx run --deny-read ~/hidden -- ./link ran 9<~").fails().lacks("ran")
	w.sh("sbx run -- true <~").exit(125).says("is a directory")
}

func TestProtectionSurvivesAnotherRunEnding(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.start("echo ready; cat")
	second := w.start("echo ready; cat; touch ordinary; mkdir -p .vscode && touch .vscode/tasks.json")
	first.finish().ok()
	second.finish().fails()
	if got := w.list("."); got != ".git ordinary" {
		t.Errorf("the workspace holds %s", got)
	}
}

func TestManyRunsWhileTheHostRewritesGitConfig(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	host := w.startCommand(w.command("sh", "-c", "echo ready; i=0; until test -e ~/stop; do i=$((i+1)); git config test.count $i || exit; done"))
	var runs sync.WaitGroup
	turns := make(chan struct{}, 16)
	for range 200 {
		turns <- struct{}{}
		cmd := w.command(sbxPath, "run", "--", "true")
		runs.Go(func() {
			defer func() { <-turns }()
			if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	runs.Wait()
	w.write("~/stop", "")
	host.finish().ok()
	if tree, journals := w.list("."), w.list("~/.local/state/sbx/runs"); tree != ".git" || journals != "" {
		t.Errorf("left behind: %s; %s", tree, journals)
	}
}

func TestLargeTreesNeedFewMounts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("data/0", "secret")
	for i := 1; i < 20000; i++ {
		must(t, os.Link(w.path("data/0"), w.path(fmt.Sprint("data/", i))))
	}
	w.sh("git commit -q --allow-empty -m first; git worktree add -q --detach ../linked").ok()
	for i := range 300 {
		for _, name := range []string{"commondir", "gitdir", "HEAD"} {
			w.write(fmt.Sprint(".git/worktrees/w", i, "/", name), w.read(".git/worktrees/linked/"+name))
		}
	}
	mounts := func(r result) int { return strings.Count(r.ok().stdout, w.root) }
	most := 50
	if !host.gate {
		most += 40 // for placeholders
	}
	for _, glob := range []string{"data/**", "data/*"} {
		w.run("cat data/7", "--deny-read", glob).fails().says("Permission denied")
		if n := mounts(w.run("cat /proc/self/mounts", "--deny-read", glob)); n > most {
			t.Errorf("%s took %d mounts", glob, n)
		}
	}
	w.run("cat data/7; echo x > .git/worktrees/w7/commondir").fails().out("secret")
	w.sh("cd ../linked; sbx run -- git commit -q --allow-empty -m second").ok()
}

func TestGlobsShareOneWalk(t *testing.T) {
	t.Parallel()
	need(t, "strace")
	w := newWorld(t)
	// Deep and wide enough to be past the search for nested repositories.
	for i := range 400 {
		w.write(fmt.Sprintf("a/b/%d/deep/file", i), "")
	}
	w.write("a/b/7/deep/x.3", "secret")
	must(t, os.Symlink("../..", w.path("a/b/loop")))
	var globs []string
	for i := range 15 {
		globs = append(globs, "--deny-read", fmt.Sprint("**/*.", i))
	}
	opens := func(flags ...string) int {
		r := w.exec(w.command("strace", append([]string{"-f", "-e", "trace=openat", sbxPath, "profile", "--backend", "bubblewrap"}, flags...)...)).ok()
		return strings.Count(r.stderr, `/7/deep"`)
	}
	if without, with := opens(), opens(globs...); without != 0 || with != 1 {
		t.Errorf("a deep directory was opened %d times with no globs and %d with 15; want 0 and 1", without, with)
	}
	w.run("cat a/b/7/deep/file; cat a/b/7/deep/x.3", globs...).fails().says("x.3: Permission denied")
}
