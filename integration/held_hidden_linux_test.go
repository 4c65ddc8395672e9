package integration

import "testing"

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
		run("git pull -q . two; ! git add .env.new").ok()
		w.has(".env.new", "22")
		w.isClean()

		run(forge + "git switch -qc mine; forge .env.example mine; forge .env.mine mine; git commit -qm mine; git reset -q --hard").
			exit(125).says("git restore -- .env.example .env.mine")
		w.has(".env.example", "22")
		w.sh("test ! -L .env.mine; git restore -- .env.example .env.mine").ok()
		w.isClean()
	})
}
