package integration

import "testing"

// checkoutState is all that a checkout can tell about itself, and fails if it lacks an object.
func (w *world) checkoutState(dir string) string {
	w.t.Helper()
	return w.sh(`cd ` + dir + `; git fsck --no-dangling; git --no-optional-locks status --porcelain=v2 --branch --show-stash
		git log -p; git ls-files --stage; git reflog; git reflog "$(git rev-parse --abbrev-ref HEAD)"; git diff --cached`).ok().stdout
}

func TestRewindLeavesOtherCheckoutsAlone(t *testing.T) {
	for name, tidy := range map[string]string{"loose": ":", "packed": "git gc -q --prune=now"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.sh(`n=first; ` + commitAnother + `; git branch doomed; git init -q --bare ~/origin; git remote add origin ~/origin
				for name in older removed; do git worktree add -q ~/$name; done; git worktree add -q inside; ` + tidy).ok()
			w.sbx("checkpoint").ok()
			w.sh(`git worktree add -q -b topic/newer ~/newer; git worktree add -q --detach ~/detached; git worktree remove ~/removed
				for n in older newer detached; do (cd ~/$n; ` + commitAnother + `; echo staged $n > g; git add g); done
				(cd ~/older; git stash -q; git switch -qc second; git sparse-checkout set); git -C ~/newer push -qu origin HEAD
				n=mine; ` + commitAnother + `; (cd inside; ` + commitAnother + `); git branch -D doomed; git branch junk; ` + tidy).ok()
			others := func() string {
				return w.checkoutState("~/older") + w.checkoutState("~/newer") + w.checkoutState("~/detached") +
					w.sh("git rev-parse older; git -C ~/older sparse-checkout list").ok().stdout
			}
			theirs, mine := others(), w.sh("git log --format=%s main inside --").ok().stdout

			w.sbx("rewind", "--yes", "1").ok()
			if got := others(); got != theirs {
				t.Fatalf("the other checkouts were\n%s\nand are\n%s", theirs, got)
			}
			w.sh("git log --format=%s main inside doomed --; git branch; git worktree list").ok().out("first\n").lacks("mine").lacks("junk").lacks("/removed")
			w.sbx("rewind", "--yes", "1").ok().out("Nothing to restore")

			w.sbx("rewind", "--yes", "2").ok().out("commits of the worktree " + w.path("~/newer"))
			w.sh("git log --format=%s main inside --").ok().out(mine)
			if got := others(); got != theirs {
				t.Fatalf("after the undo, the other checkouts are\n%s", got)
			}
		})
	}
}

func TestRewindWhenAnotherCheckoutHasTakenTheBranch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`n=first; ` + commitAnother + `; sbx checkpoint; git switch -qc mine; git worktree add -q ~/other main; cd ~/other; n=theirs; ` + commitAnother).ok()
	theirs := w.checkoutState("~/other")
	w.sbx("rewind", "--yes").ok().out("detach   HEAD")
	w.sh(`test -z "$(git status --porcelain)"; git log --format=%s`).ok().out("first").lacks("theirs")
	w.mustBeWhole(".")
	if got := w.checkoutState("~/other"); got != theirs {
		t.Fatalf("the other checkout was\n%s\nand is\n%s", theirs, got)
	}
}

func TestRewindMendsWhatACommandTookFromAnotherCheckout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`n=first; ` + commitAnother + `; git worktree add -q ~/other; sbx checkpoint`).ok()
	theirs := w.checkoutState("~/other")
	for _, damage := range []string{"rm -rf .git", "rm -r .git/refs .git/worktrees/other/HEAD"} {
		w.sh(damage).ok()
		w.sbx("rewind", "--yes", "1").ok()
		if got := w.checkoutState("~/other"); got != theirs {
			t.Fatalf("after %s, the other checkout is\n%s", damage, got)
		}
	}
}

func TestRewindKeepsANewRepositoryThatHasAnotherCheckout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`n=first; ` + commitAnother + `; sbx checkpoint; git clone -q . alone; git clone -q . shared; git -C shared worktree add -q ~/other`).ok()
	theirs := w.checkoutState("~/other")
	w.sbx("rewind", "--yes").exit(125).says("left shared/.git as it is")
	if w.exists("alone") || w.checkoutState("~/other") != theirs {
		t.Fatal("only the repository with no other checkout should have gone")
	}
}

// The tables are stand-ins, as not every git can write them.
func TestRewindOfARefTable(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const list = ".git/reftable/tables.list"
	w.sh(`n=first; ` + commitAnother + `; mkdir .git/reftable; : > ` + list + `; sbx checkpoint; echo > ` + list + `; sbx rewind --yes 1`).ok()
	w.mustHold(list, "")
	w.sh("git worktree add -q ~/other; echo new > f; echo > " + list).ok()
	w.sbx("rewind", "--yes", "1").exit(125).says("another checkout's branches")
	w.mustHold(list, "\n")
	w.mustHold("f", "first\n")
}

func TestRewindWithAWorktreeThatCannotBeFound(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`n=first; ` + commitAnother + `; sbx checkpoint; git worktree add -qf ~/gone main; rm -r ~/gone; n=mine; ` + commitAnother + `
		git worktree add -q ~/other; mv ~/other ~/moved; cd ~/moved; n=theirs; ` + commitAnother).ok()
	theirs := w.checkoutState("~/moved")
	w.sbx("rewind", "--yes").ok()
	w.sh("git log --format=%s").ok().out("first").lacks("mine")
	if got := w.checkoutState("~/moved"); got != theirs {
		t.Fatalf("the moved checkout was\n%s\nand is\n%s", theirs, got)
	}
}
