package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// keepRunning repeats shell code, which can count on $n, until stop is called.
func (w *world) keepRunning(code string) (stop func()) {
	w.t.Helper()
	var output strings.Builder
	loop := w.command("sh", "-ec", `n=0; while [ ! -e ~/stop ]; do n=$((n+1)); `+code+`; : > ~/going; done`)
	loop.Stdout, loop.Stderr = &output, &output
	must(w.t, loop.Start())
	eventually(w.t, "the loop runs", func() bool { return w.exists("~/going") })
	return func() {
		w.t.Helper()
		w.write("~/stop", "")
		if err := loop.Wait(); err != nil {
			w.t.Fatalf("%s: %v\n%s", code, err, &output)
		}
	}
}

// mustBeWhole checks the repository that git finds in dir, and adds a commit to its history.
func (w *world) mustBeWhole(dir string) {
	w.t.Helper()
	w.sh(`cd ` + dir + `; git fsck --strict --no-dangling
		if find "$(git rev-parse --git-common-dir)" -name '*.lock' -o -name packed-refs.new -o -name gc.pid | grep .; then exit 1; fi
		if $(git rev-parse --is-bare-repository); then git update-ref HEAD $(git commit-tree -m new -p HEAD HEAD^{tree})
		else echo new > new; git add new; git commit -qm new; fi
		git rev-parse HEAD~1; git pack-refs --all`).ok()
}

const commitAnother = `echo $n > f; git add f; git commit -qm $n`

func TestCheckpointWhileGitWrites(t *testing.T) {
	for _, c := range []struct{ name, setUp, dir, work string }{
		{"commit", ":", ".", commitAnother},
		{"gc", ":", ".", commitAnother + `; git branch b/$n; git gc -q`},
		{"prune", ":", ".", commitAnother + `; git commit -q --amend -m again; git reflog expire --expire=now --all; git gc -q --prune=now`},
		{"repack", ":", ".", commitAnother + `; git pack-refs --all; git repack -adq --write-midx`},
		{"rebase", "git switch -qc topic; echo t > t; git add t; git commit -qm t", ".", `git switch -q main; ` + commitAnother + `; git rebase -q main topic`},
		{"fetch into a bare one", "git clone -q . ~/from; git clone -q --bare . sub/bare", "sub/bare",
			`cd ~/from; ` + commitAnother + `; git -C "$OLDPWD/sub/bare" -c fetch.unpackLimit=$((n%2*99+1)) fetch -q ~/from main:main; cd "$OLDPWD"`},
		{"a nested one", "git clone -q . a/b", "a/b", `(cd a/b; ` + commitAnother + `)`},
		{"a submodule", "git clone -q . ~/from; git -c protocol.file.allow=always submodule -q add ~/from sub", "sub", `(cd sub; ` + commitAnother + `)`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			const checkpoints = 4
			w := newWorld(t)
			w.sh("git config --global gc.auto 0; git config --global maintenance.auto false; n=0; " + commitAnother + "; " + c.setUp).ok()
			stop := w.keepRunning(c.work)
			for range checkpoints {
				w.sbx("checkpoint").ok().lacks("leave alone")
			}
			stop()
			for id := 1; id <= checkpoints; id++ {
				w.sbx("rewind", "--yes", strconv.Itoa(id)).ok()
				w.mustBeWhole(c.dir)
			}
		})
	}
}

func TestCheckpointWhileGitWritesOutsideTheWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git commit -qm first --allow-empty; git worktree add -q ../linked").ok()
	w.project = w.path("../linked")
	stop := w.keepRunning(commitAnother)
	for range 4 {
		w.sbx("checkpoint").ok()
	}
	stop()
	for id := 1; id <= 4; id++ {
		w.sh(fmt.Sprintf("sbx checkpoint extract-git %d ~/%[1]d.git; git -C ~/%[1]d.git config core.bare true", id)).ok()
		w.mustBeWhole(fmt.Sprintf("~/%d.git", id))
	}
}

func TestRewindLeavesNoStaleLock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const locks = ".git/index.lock .git/refs/heads/main.lock .git/packed-refs.new"
	// A bare repository's own checkout is no place for git's locks, and its branches are not rebuildable.
	w.sh(`n=0; ` + commitAnother + `; git clone -q --bare . bare; git -C bare worktree add -q main; git -C bare branch node_modules/x
		echo mine | tee Cargo.lock bare/main/Cargo.lock; touch ` + locks + `; sbx checkpoint`).ok()
	for _, since := range []string{":", "rm -r Cargo.lock bare"} {
		w.sh(since).ok()
		w.sbx("rewind", "--yes", "1").ok()
		w.mustBeWhole(".")
		w.sh("cat Cargo.lock bare/main/Cargo.lock; git -C bare rev-parse node_modules/x").ok().out("mine\nmine\n")
		w.sbx("rewind", "--yes", "1").ok()
	}
}

func TestRewindOfTrackedFilesInALeftOutFolder(t *testing.T) {
	for name, workspace := range map[string]string{"the checkout": ".", "a subfolder": "test"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			const fixtures = "test/fixtures/node_modules"
			w.sh(`mkdir -p ` + fixtures + `/a ` + fixtures + `/installed test/nested/.venv; (cd test/nested; git init -q; echo old > .venv/f; git add .venv)
				cd ` + fixtures + `; echo old | tee a/edited a/removed a/untracked a/added installed/f; ln -s edited a/link; git add a/edited a/removed a/link`).ok()
			w.sbx("checkpoint", "--workspace", workspace).ok()
			w.sh(`echo new > test/nested/.venv/f; cd ` + fixtures + `; git rm -qf a/removed a/link; git rm -q --cached a/edited
				echo new | tee a/edited a/untracked a/added a/created installed/f; git add a/added a/created`).ok()
			damaged := depict(t, w.path("test"))
			w.sbx("rewind", "--yes", "--workspace", workspace).ok()
			w.sh(`cd ` + fixtures + `; test ! -e a/created; cat ../../nested/.venv/f a/link a/removed a/untracked a/added installed/f`).ok().out("old\nold\nold\nnew\nnew\nnew\n")
			w.sbx("rewind", "--yes", "--workspace", workspace).ok()
			if workspace == "." { // from a subfolder the index stays, and no longer tracks what came back
				depict(t, w.path("test")).mustBe(t, damaged)
			}
			w.mustHold(fixtures+"/a/edited", "new\n")
		})
	}
}
