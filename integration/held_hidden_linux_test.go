package integration

import (
	"strings"
	"testing"
)

func TestGitCrossesAHiddenFile(t *testing.T) {
	bothWays(t, func(w *world, run func(string, ...string) result) {
		w.write(".claude/settings.json", denying("Read(.env.*)", "Read(./locked)", "Edit(./locked)"))
		w.sh(`echo 1 | tee .env.example .env.old locked; git add .; git commit -qm 1
			git switch -qc denied; echo 2 > locked; git commit -qam locked
			git switch -qc two main; echo 22 | tee .env.example .env.new; git rm -q .env.old; git add .; git commit -qm 2; git switch -q main`).ok()
		run("git switch -q two; ! cat .env.example").ok()
		w.has(".env.example", "22")
		w.isClean()
		run("git switch -q main").ok()
		w.lacks(".env.new")
		w.isClean()
		run("git switch -q denied").exit(125).says("git restore -- locked")
		w.has("locked", "1")
		w.sh("git switch -qf main").ok()
		if !canHold() {
			return
		}
		run("git pull -q . two; git add .env.new; git diff --cached --exit-code").ok()
		w.has(".env.new", "22")
		w.isClean()

		run(forge + "git switch -qc mine; forge .env.example mine; forge .env.mine mine; git commit -qm mine; git reset -q --hard").
			ok().says(heldLine + ".env.example, .env.mine")
		w.has(".env.example", "22")
		w.sh("test ! -L .env.mine; test ! -e .env.mine; git restore -- .env.example .env.mine").ok()
		w.isClean()
	})
}

// withHiddenBranches tracks hidden files that the branch "two" changes, adds, removes and empties.
func (w *world) withHiddenBranches() {
	w.write(".claude/settings.json", denying("Read(.env.*)", "Read(./secrets/**)"))
	w.sh(`mkdir secrets; echo s3cret | tee .env.example .env.old .env.empty secrets/k; git add .; git commit -qm 1
		git switch -qc two; echo s3cret22 | tee .env.example .env.new; : > .env.empty; git rm -q .env.old; git add .; git commit -qm 2
		echo s3cret333 > .env.example; chmod +x .env.example; git commit -qam 3; git switch -q main`).ok()
}

func TestGitCrossesAHiddenFileWithinACommand(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withHiddenBranches()
		w.sh("cp -a . ../native").ok()
		for _, code := range []string{
			"git switch -q two; echo b > file; git add -A; git commit -qam x; git show --stat --format=",
			"git switch -q main; git switch -q two; git switch -q main",
			"git switch -qc side; echo c > c; git add c; git commit -qm c; git rebase -q two; git rebase -qf main; echo d > c; git stash -qu; git stash pop -q",
			"git switch -qf main; git pull -q . two; git reset -q HEAD~2; git reset -q --hard; git diff",
		} {
			code += "; git status --short"
			want, got := w.sh("cd ../native; "+code).ok(), run(code+"; if cat .env.example || cat .env.new; then exit 1; fi").ok().lacks("s3cret").lacks(heldLine)
			got.want(got.stdout == want.stdout, "what git says outside:\n"+want.stdout)
			const show = "git status --short; grep -H . .env.*; stat -c '%n %a' .env.*"
			outside := w.sh(show).ok()
			outside.want(outside.stdout == w.sh("cd ../native; "+show).stdout, "the same files")
		}
		// Git outside gives the index the real file's status again.
		j := w.start("echo ready; read line; git commit -q --allow-empty -am x; git diff --exit-code")
		w.sh("git update-index --refresh").ok()
		j.finish().ok()
		run("git switch -q two; git rm -q --cached .env.example").ok()
		w.sh("test -f .env.example; git reset -q --hard; git switch -q main").ok()
		// Git cannot write in a hidden directory, which a later git must not gloss over.
		w.sh("git switch -qc three; echo 3 > secrets/k; git commit -qam 3; git switch -q main").ok()
		run("git switch -q three; git status").exit(125).says("git restore -- secrets/k")
	})
}

func TestAPulledChangeToAHiddenFileIsHeld(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withHiddenBranches()
		w.sh("git branch before; git clone -q . ../server; cd ../server; echo theirs | tee .env.example .env.theirs; git add .; git commit -qm theirs").ok()
		const isClean, waits = `test -z "$(git status --short)"`, heldLine + ".env.example, .env.theirs"
		run("git pull -q ../server; git stash; " + isClean).ok().says(waits)
		run(isClean + "; ! cat .env.theirs").ok().says(waits)
		run("git switch -q before").quiet()
		run("git switch -q main").ok().says(waits)
		w.has(".env.example", "s3cret")
		w.sh("test ! -L .env.theirs; test ! -e .env.theirs").ok()
		w.sbx("allow", "changes", "--yes").ok().out("+theirs")
		w.has(".env.theirs", "theirs")
		w.isClean()
		run("git switch -q before").quiet()
		run("git switch -q main").quiet()
		w.has(".env.example", "theirs")

		const change = forge + "forge .env.example mine; git commit -qm mine --allow-empty; git checkout -q HEAD^ .env.example; git checkout -q HEAD .env.example"
		run(change).ok().says(heldLine)
		w.sbx("allow", "changes", "--discard").ok()
		run(":").quiet()
		w.has(".env.example", "theirs")
		run("git reset -q --hard HEAD^; " + change).ok().says(heldLine)
		w.sh("git rm -qf --cached .env.example").ok()
		run(":").quiet()
		w.has(".env.example", "theirs")
		w.sh("git add .env.example").ok()
		// No diff may show an edit of the user's, and nothing may replace it.
		run("git reset -q --hard HEAD^; " + change).ok().says(heldLine)
		w.write(".env.example", "edited")
		w.sbx("allow", "changes", "--yes").ok().lacks("edited")
		run(":").quiet()
		w.has(".env.example", "edited")
	})
}

func TestClonesComeAndGoWithTheirHiddenFiles(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.write(".claude/settings.json", denying("Read(.env.*)"))
		w.sh(`echo 1 > .env.example; git add .; git commit -qm 1; git worktree add -q theirs; git clone -q . edited; echo s3cret > edited/.env.example
			git init -q ../other; cd ../other; echo other > .env.example; git add .; git commit -qm 1`).ok()
		run("git clone -q . a; mv a b; git worktree add -q c; git clone -q . d; rm -rf d").quiet()
		w.has("b/.env.example", "1")
		run("rm b/.env.example || mv b/.env.example b/x").fails()
		run("rm -rf b; git worktree remove c; git worktree remove theirs").quiet()
		w.lacks("a", "b", "c", "d", "theirs")
		run("rm -rf edited || cat edited/.env.example").fails().lacks("s3cret")
		w.has("edited/.env.example", "s3cret")
		w.sh("rm -r edited").ok()

		run("git clone -q ../other e; git clone -q ../other f").ok().says(heldLine + "e/.env.example, f/.env.example")
		run(`test -z "$(git -C e status --short)"; rm -rf f`).quiet()
		w.lacks("e/.env.example", "f")
		w.sbx("allow", "changes", "--yes").ok()
		w.has("e/.env.example", "other")
		run("git clean -qffd").quiet()
		w.lacks("e")
	})
}

func TestGitLeavesAnUntrackedHiddenFileAlone(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.write(".claude/settings.json", denying("Read(.env)", "Read(**/*.pem)", "Read(./secrets/**)"))
		w.sh("git add .; git commit -qm settings; git switch -qc tracks; echo theirs > .env; git add .; git commit -qm env; git switch -q main; cp -a . ../native").ok()
		run(":").quiet() // so that a kept sandbox has to learn of the files
		hidden := []string{".env", "new/a [1].pem", "secrets/k"}
		for _, name := range hidden {
			w.write(name, "s3cret")
		}
		list := w.read(".git/info/exclude")
		for _, code := range []string{
			"mkdir -p new; touch a new/b; git status --short; git add -A; git commit -qm all; git show --stat --format=",
			"touch c new/d; git stash -qu; git ls-files -o --exclude-standard; git stash pop -q",
			"git clean -fd",
			"touch e; cd new; git add .; git add -A -- .. ':!../.env'; git reset -q --hard",
		} {
			code += "; git status --short"
			want, got := w.sh("cd ../native; "+code).ok(), run(code).quiet()
			got.want(got.stdout == want.stdout, "what git says outside, with no such files:\n"+want.stdout)
		}
		run("git clean -qfdx").fails().says("failed to remove .env")
		run("git add .env").fails().says(".env is hidden")
		run("git status; git switch -q tracks").exit(1).says("would be overwritten")
		for _, name := range hidden {
			w.has(name, "s3cret")
		}
		w.sh("git status --short").ok().out("?? .env")
		w.has(".git/info/exclude", strings.TrimSpace(list))
		run("for i in 1 2 3 4 5; do git status; while grep pem .git/info/exclude; do :; done; sed -i 1i#$i .git/info/exclude; done").quiet()
		w.has(".git/info/exclude", "#5\n#4\n#3\n#2\n#1\n"+strings.TrimSpace(list))
	})
}

func TestARefusedPopOfAHiddenFileLosesNothing(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withHiddenBranches()
		w.sh("echo edited > .env.example; git stash -q").ok()
		run("git stash pop").fails()
		w.has(".env.example", "s3cret")
		w.isClean()
		w.sh("git stash pop").ok()
		w.has(".env.example", "edited")
	})
}
