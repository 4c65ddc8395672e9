package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

var withPlaceholders = []string{"--settings", `{"sandbox": {"filesystem": {"placeholders": true}}}`}

func TestACommandThatEndedInTimeHasNotTimedOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	j := w.start("echo ready; cat; exit 7", "--timeout", "2")
	passed := time.After(2100 * time.Millisecond)
	tree := descendants(fmt.Sprint(j.Process.Pid))
	must(t, j.Process.Signal(syscall.SIGSTOP))
	j.stdin.Close()
	eventually(t, "the sandbox has gone", func() bool { return !slices.ContainsFunc(tree, isAlive) })
	<-passed
	must(t, j.Process.Signal(syscall.SIGCONT))
	j.finish().exit(7)
}

// lockAsAStoppedRun holds the lock that a run has while it removes path.
func lockAsAStoppedRun(t *testing.T, path string) {
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
}

func TestNoRunWaitsForALock(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, withPlaceholders} {
		if flags != nil && differs(t) {
			continue
		}
		w := newWorld(t)
		w.run("true", flags...).ok()
		lockAsAStoppedRun(t, w.path("~/.local/state/sbx/runs"))
		for _, name := range []string{".vscode", ".sbx.json"} {
			must(t, os.Mkdir(w.path(name), 0o755))
			lockAsAStoppedRun(t, w.path(name))
		}
		j := w.start("echo ready; cat; touch ordinary; mkdir -p .vscode && touch .vscode/tasks.json", flags...)
		w.run("true", flags...).ok().lacks("sbx:")
		if !differs(t) && syscall.Rmdir(w.path(".vscode")) == nil { // as that run does when it goes on
			t.Error("a placeholder was removed from under a run")
		}
		j.finish().fails()
		if got := w.list(".") + w.list(".vscode") + w.list("~/.local/state/sbx/runs"); got != ".git .sbx.json .vscode ordinary" {
			t.Errorf("left behind: %s", got)
		}
	}
}

func TestNoRunWaitsForAStoppedOne(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for _, flags := range [][]string{nil, withPlaceholders} {
		w := newWorld(t)
		for range 15 {
			j := w.start("echo ready", flags...)
			time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
			must(t, j.Process.Signal(syscall.SIGSTOP))
			w.run("true", flags...).ok().lacks("sbx:")
			must(t, j.Process.Signal(syscall.SIGCONT))
			j.finish().ok().lacks("sbx:")
			if got := w.list(".") + w.list("~/.local/state/sbx/runs"); got != ".git" {
				t.Fatalf("left behind: %s", got)
			}
		}
	}
}

func TestStartWhileSettingsAreRewritten(t *testing.T) {
	t.Parallel()
	const whole = `{"sandbox": {"filesystem": {"denyRead": ["~/secret"]}}}`
	for _, name := range []string{".sbx.json", "~/managed/managed-settings.json"} {
		for _, cut := range []int{0, 20, len(whole) - 1} {
			w := newWorld(t)
			w.write("~/secret", "hidden")
			w.write("open", "shown")
			f, err := os.OpenFile(w.write(name, whole[:cut]), os.O_WRONLY|os.O_APPEND, 0)
			must(t, err)
			time.AfterFunc(100*time.Millisecond, func() { _, _ = f.WriteString(whole[cut:]); f.Close() })
			w.run("cat open ~/secret").fails().out("shown").lacks("hidden\n")
		}
	}
	w := newWorld(t)
	w.write(".sbx.json", whole[:20])
	w.run("true").exit(125).says(".sbx.json:1")
}

func TestPlantedLinksAreRemembered(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		dir   string
		flags []string
	}{
		"workspace":   {"project", nil},
		"allow-write": {"home/shared", []string{"--allow-write", "~/shared"}},
		"add-dir":     {"home/shared", []string{"--add-dir", "~/shared"}},
		"glob":        {"home/shared", []string{"--allow-write", "~/sha*"}},
		"home":        {"home", []string{"--allow-write", "~"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sh("mkdir ~/shared ../elsewhere ../other; echo kept > ../elsewhere/file; ln -s ../elsewhere ~/mine; sleep 0.02").ok()
			dir := w.root + "/" + c.dir
			w.run("ln -s "+w.root+"/elsewhere "+dir+"/out", c.flags...).ok()
			w.sh("rm -rf ~/.cache/sbx").ok()
			w.project = w.root + "/other"
			w.run("touch "+dir+"/out/x", "--allow-write", dir+"/out").fails().says("could have made the link")
			w.run("true", "--report", dir+"/out/file").exit(125).says("could have made the link")
			w.run("touch ~/mine/x", "--allow-write", "~/mine").ok()
		})
	}
}

func TestWorkspacesKnownOnlyByTheirCachesAreCarriedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	out := w.path("out")
	w.sh(`mkdir ../elsewhere ../other; ln -s ../elsewhere out; mkdir -p ~/.cache/sbx/$(printf %s "$PWD" | sha256sum | cut -c-16)`).ok()
	w.project = w.root + "/other"
	for range 2 {
		w.run("touch "+out+"/x", "--allow-write", out).fails().says("could have made the link")
		w.sh("rm -rf ~/.cache/sbx").ok()
	}
}
