package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const storeDir = "~/.local/state/sbx/checkpoints"

func checkpointSetting(keys string) string {
	return `--settings={"sandbox": {"checkpoints": {` + keys + `}}}`
}

func (w *world) mustHold(name, content string) {
	w.t.Helper()
	if got := w.read(name); got != content {
		w.t.Fatalf("%s holds %q, want %q", name, got, content)
	}
}

func TestRewindBringsBackHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`echo .env > .gitignore; echo key > .env; for n in 1 2 3; do echo $n > f; git add -A; git commit -qm $n; done
		git branch node_modules/x; echo unsaved > f`).ok()
	before := w.picture()
	w.sbx("checkpoint").ok()
	for _, damage := range []string{"git reset -q --hard HEAD~2; rm .env; git branch -D node_modules/x; git reflog expire --expire=now --all; git prune", "rm -rf .git/objects"} {
		w.run(damage).ok()
		w.sh("git cat-file -e main~2").fails()
		w.sbx("rewind", "--yes", "1").ok().out("commits and branches go back too")
		w.picture().mustBe(t, before)
		w.sh("git fsck --strict; git log --format=%s node_modules/x").ok().out("3\n2\n1\n")
	}
}

func TestRewindWithTheGitDirectoryOutside(t *testing.T) {
	for name, dir := range map[string]string{"a subfolder": "sub", "a linked worktree": "../linked"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.sh("mkdir sub; echo 1 > sub/f; git add -A; git commit -qm precious; git worktree add -q ../linked").ok()
			gitDir := w.path(".git")
			w.project = w.path(dir)
			w.sbx("checkpoint").ok()
			w.run("touch new; git add new").ok()
			w.sbx("rewind", "--yes").ok().lacks("history")

			w.run("touch new; rm -rf " + gitDir + "/objects").ok()
			damaged := depict(t, gitDir)
			w.sbx("diff", "1").ok().says("extract-git 1 DIR")
			w.sbx("rewind", "--yes", "1").ok().out("remove   new").says("extract-git 1 DIR")
			depict(t, gitDir).mustBe(t, damaged)

			w.sbx("checkpoint", "extract-git", "1", w.home).exit(125).says("exists")
			w.sbx("checkpoint", "extract-git", "1", w.path("~/saved.git")).ok()
			w.sh("cp -Rf ~/saved.git/. " + gitDir + "/; git fsck; git log --format=%s").ok().out("precious")
		})
	}
}

func TestRewindFollowsNoLink(t *testing.T) {
	for name, plant := range map[string]string{
		"a file to overwrite":        `ln -sf ~/outside/f f`,
		"a directory to fill":        `rm -r d; ln -s ~/outside d`,
		"a directory to clean":       `ln -sfn ~/outside new; mkdir -p more; ln -sfn ~/outside more/link`,
		"a link inside":              `rm -r d; ln -s node_modules d`,
		"a link that dangles":        `ln -sf ~/outside/new f`,
		"a link for a left-out name": `ln -sfn ~/outside d/node_modules`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.sh("mkdir d node_modules ~/outside; echo mine | tee f d/f; echo private > ~/outside/f; chmod 700 d f").ok()
			before, outside := w.picture(), depict(t, w.path("~/outside"))
			w.sbx("checkpoint").ok()
			for _, args := range [][]string{{"rewind", "-y", "1", "--", "d/f", "f"}, {"rewind", "-y", "1"}} {
				w.run(plant).ok()
				w.sbx("diff", "1").ok().lacks("private")
				w.sbx(args...).ok()
				w.mustHold("d/f", "mine\n")
				depict(t, w.path("~/outside")).mustBe(t, outside)
			}
			w.picture().mustBe(t, before)
		})
	}
}

func TestRewindLeavesOtherNamesOfAFileAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("echo mine > f; echo same > g; chmod 700 g; echo theirs > ~/f; echo same > ~/g").ok()
	w.sbx("checkpoint").ok()
	before := w.picture()
	w.sh("ln -f ~/f f; ln -f ~/g g").ok()
	w.sbx("rewind", "--yes").ok()
	w.picture().mustBe(t, before)
	w.sh("cat ~/f; test ! -x ~/g").ok().out("theirs")
}

func TestCheckpointSeesAChangeThatKeepsSizeAndTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, age := range []time.Duration{0, 50 * time.Millisecond} {
		info, err := os.Stat(w.write("f", "good"))
		must(t, err)
		time.Sleep(age)
		w.sbx("checkpoint").ok()
		must(t, os.Chtimes(w.write("f", "evil"), time.Time{}, info.ModTime()))
		w.sbx("diff").ok().out("+evil")
		w.sbx("rewind", "--yes").ok()
		w.mustHold("f", "good")
	}
}

func TestCheckpointsAreOutOfEverySandboxsReach(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write(".env", "hunter2")
	w.write("~/open/f", "hunter3")
	w.sbx("checkpoint").ok()
	store := w.path(storeDir)
	w.sh("grep -rq hunter2 " + store).ok()
	before := depict(t, store)
	if before["."] != "drwx------" {
		t.Errorf("the store's mode is %s", before["."])
	}
	for _, flags := range [][]string{
		nil,
		{"--allow-read", store, "--allow-write", store, "--unprotect", store},
		{"--allow-read", store + "/*", "--allow-read", filepath.Dir(store), "--allow-write", w.home},
		{"--settings", `{"sandbox": {"filesystem": {"disabled": true}}}`},
		{"--settings", `{"sandbox": {"credentials": {"preset": "none"}}}`},
		{"--workspace", filepath.Dir(filepath.Dir(store))},
	} {
		w.run("grep -r hunter ~/open", flags...).ok().out("hunter3")
		for _, try := range []string{"grep -r hunter " + store, "touch " + store + "/new", "rm -r " + store, "mv ~/.local ~/moved"} {
			w.run(try, flags...).fails().lacks("hunter2")
		}
		w.run("sbx diff 1 || sbx rewind --yes || sbx checkpoint prune --keep 0", flags...).exit(125).says("no sandbox can reach them")
	}
	depict(t, store).mustBe(t, before)
}

func TestCheckpointOfAWorkspaceThatHoldsTheStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "XDG_STATE_HOME="+w.path("state"))
	w.write("f", "1")
	w.sbx("checkpoint").ok()
	w.run("echo 2 > f; ! ls state/sbx/checkpoints").ok()
	w.sbx("checkpoint").ok()
	w.sbx("rewind", "--yes", "1").ok().lacks("state/")
	w.mustHold("f", "1")
	w.sbx("rewind", "--yes", "2").ok()
	w.mustHold("f", "2\n")
	w.sbx("checkpoint", "--workspace", w.home).exit(125).says("whole home directory")
	w.sbx("checkpoint", "--workspace", "state/sbx/checkpoints").exit(125).says("where sbx keeps them")
}

func TestDiffAppliesAsAPatch(t *testing.T) {
	t.Parallel()
	need(t, "patch")
	w := newWorld(t)
	w.sh(`seq 50 > lines; printf end > 'no newline'; echo x > gone; printf 'a\r\nb\r\n' > crlf; ln -s lines link; echo 1 > "$(printf 'odd\t\033"')"`).ok()
	w.sbx("checkpoint").ok()
	w.run(`seq 3 60 > lines; printf s >> 'no newline'; rm gone; printf 'c\r\n' >> crlf; ln -sf crlf link; mkdir d; echo n > d/new; : > empty
		chmod +x lines; for f in odd*; do echo 2 >> "$f"; done`).ok()
	after := w.picture()
	w.write("~/patch", w.sbx("diff").ok().lacks("\x1b").stdout)
	for _, apply := range []string{"git apply ~/patch", "patch --binary -p1 < ~/patch"} {
		w.sbx("rewind", "--yes", "1").ok()
		w.sh(apply).ok()
		w.picture().mustBe(t, after)
	}
}

func TestRewindOfPathsLongerThanTheSystemAllows(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	root, err := os.OpenRoot(w.project)
	must(t, err)
	defer root.Close()
	deep := strings.Repeat(strings.Repeat("d", 200)+"/", 30)
	must(t, root.MkdirAll(deep, 0o755))
	must(t, root.WriteFile(deep+"f", []byte("deep"), 0o644))
	w.sbx("checkpoint").ok()
	w.sh("rm -r ddd*").ok()
	w.sbx("rewind", "--yes").ok()
	if data, err := root.ReadFile(deep + "f"); string(data) != "deep" {
		t.Fatalf("got %q, %v", data, err)
	}
}

// testdata/store-1 is never written again: every later version must restore it.
func TestRewindFromAStoreOfFormat1(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, os.RemoveAll(w.path(".git")))
	w.sbx("checkpoint", "list").ok() // for the name of the workspace's store
	mine, err := filepath.Glob(w.path(storeDir + "/*/records"))
	must(t, err)
	w.sh("cd " + scratch + "; cp testdata/store-1/format " + w.path(storeDir) + "; cp -R testdata/store-1/workspace/. " + filepath.Dir(mine[0])).ok()
	w.sbx("checkpoint", "list").ok().out("every kind").out("second")
	w.sbx("checkpoint", "verify").ok()
	w.sbx("rewind", "--yes", "1").ok()
	w.sh(`test -x bin/run; test -d empty; test ! -e node_modules; readlink link; cat .env "$(printf 'new\nline')" bin/run; ls -l .env`).ok().
		out("bin/run\nKEY=1\nodd\n#!/bin/sh\n-rw-------")
	w.sbx("rewind", "--yes", "2").ok()
	w.mustHold(".env", "KEY=2\n")

	w.write(storeDir+"/format", "sbx checkpoints 3\n")
	for _, action := range [][]string{{"checkpoint"}, {"checkpoint", "prune"}, {"rewind", "--yes"}} {
		w.sbx(action...).exit(125).says("the version of sbx that wrote it")
	}
}
