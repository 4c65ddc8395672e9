package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// canHold reports whether git's changes to protected paths are held on this host, and not refused.
func canHold() bool { return host.gate && host.capable }

const heldLine = "held for your yes: "

// withBranches makes "bare", which has no protected name, and "main" and "other", which differ in several.
func (w *world) withBranches() *world {
	w.sh(`echo a > file; git add .; git commit -qm bare; git branch bare
		mkdir -p .vscode .claude/commands; for f in .vscode/settings.json .claude/commands/y.md .envrc; do echo main > $f; done; git add .; git commit -qm main
		git switch -qc other; for f in .vscode/settings.json .claude/commands/y.md .envrc; do echo other > $f; done; git commit -qam other; git switch -q main`).ok()
	return w
}

// forge is shell code for "forge PATH CONTENT", which stages a file that no program has written.
const forge = `forge() { git update-index --add --cacheinfo 100644,$(printf '%s\n' "$2" | git hash-object -w --stdin),$1; }; `

func (w *world) has(name, content string) {
	w.t.Helper()
	if got := strings.TrimSpace(w.read(name)); got != content {
		w.t.Fatalf("%s has %q, want %q", name, got, content)
	}
}

func (w *world) lacks(names ...string) {
	w.t.Helper()
	for _, name := range names {
		if w.exists(name) {
			w.t.Fatal(name + " exists")
		}
	}
}

func (w *world) isClean() {
	w.t.Helper()
	w.sh(`git status --short; test -z "$(git status --short)"`).ok()
}

// whereHeld runs a test one-shot, kept, and kept beside a background process.
func whereHeld(t *testing.T, test func(w *world, run func(code string) result)) {
	t.Parallel()
	for _, how := range []string{"once", "kept", "busy"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).withBranches()
			switch {
			case !canHold():
				w.run(forge + "forge .envrc mine; git checkout .envrc").fails()
			case how == "once":
				test(w, func(code string) result { t.Helper(); return w.run(code) })
			default:
				w.stopKeptAtEnd()
				started := how == "kept"
				test(w, func(code string) result {
					t.Helper()
					if !started {
						started = w.background("sleep 100") != ""
					}
					return w.kept(code)
				})
			}
		})
	}
}

func TestHeldVouchedChangesBecomeReal(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.sh("git gc -q").ok()
		run("git switch -q other; cat .envrc").quiet().out("other")
		w.has(".vscode/settings.json", "other")
		w.sh("git diff-files --quiet").ok()
		run("git switch -q bare; test ! -e .envrc; test ! -e .vscode/settings.json").quiet()
		w.lacks(".envrc", ".vscode/settings.json", ".claude/commands")
		run("git switch -q main; git merge -q other").quiet()
		w.has(".claude/commands/y.md", "other")
		w.isClean()

		w.write(".vscode/settings.json", "edited")
		run("git stash -q").quiet()
		w.has(".vscode/settings.json", "other")
		run("git stash pop -q").quiet()
		w.has(".vscode/settings.json", "edited")
	})
}

func TestHeldChangesWaitForAYes(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		const names = ".envrc .mcp.json .vscode/tasks.json .idea/x.xml .claude/settings.json sub/.zed/x"
		run(forge + "for f in " + names + `; do forge $f '{"mine": 1}'; done; git commit -qm mine; git reset -q --hard`).ok().says(heldLine)
		w.has(".envrc", "main")
		w.sh("for f in " + names + "; do if grep -s mine $f; then exit 1; fi; done").ok()
		run(`test -z "$(git status --short)"; cat ` + names + " | grep -c mine").ok().out("6").says("git outside sees local changes")
		run("echo plain > .vscode/tasks.json || echo plain > .mcp.json || echo plain > .claude/settings.json").fails().says("protected path")
		run("echo ordinary > .claude/notes.txt; mkdir .claude/rules; echo rule > .claude/rules/a.md; git add .; git commit -qm ordinary").ok()
		w.has(".claude/notes.txt", "ordinary")
		w.has(".claude/rules/a.md", "rule")
		w.sbx("why", "write", ".envrc").fails()
		w.sbx("allow").ok().out("sbx allow changes")
		w.sbx("allow", "changes").exit(125).out("-main\n+{\"mine\": 1}")
		w.has(".envrc", "main")
		w.sbx("allow", "changes", "--yes").ok()
		w.has(".mcp.json", `{"mine": 1}`)
		w.isClean()
		run(`test -z "$(git status --short)"`).lacks(heldLine).ok()
		w.sbx("allow", "changes").ok().out("No changes are held")
	})
}

func TestHeldChangesGiveWay(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		const change = forge + "for f in .envrc .vscode/settings.json .mcp.json; do forge $f mine; git checkout -q $f; done"
		run(change).ok().says(heldLine)
		w.sbx("allow", "changes", "--discard").ok()
		run("cat .envrc .vscode/settings.json; test ! -e .mcp.json").quiet().lacks("mine")

		run(change).ok().says(heldLine)
		w.write(".envrc", "edited")
		w.sh("echo edited > new; mv new .vscode/settings.json").ok()
		said := run("cat .envrc .vscode/settings.json").ok().says("replaces the held one")
		said.want(strings.Count(said.stdout, "edited") == 2, "the user's versions")
		_, kept, _ := strings.Cut(said.stderr, "kept as ")
		w.sh("cat " + strings.Fields(kept)[0]).ok().out("mine")
		w.sbx("allow", "changes", "--yes").ok().lacks(".envrc")
		w.has(".envrc", "edited")
	})
}

func TestHeldForgeriesVouchForNothing(t *testing.T) {
	t.Parallel()
	const commit = forge + "git switch -qc forged; forge .envrc mine; git commit -qm mine; git symbolic-ref HEAD refs/heads/main; git reset -q; "
	for name, steps := range map[string][3]string{
		"a branch":               {commit, "", "git switch -q forged"},
		"a remote's branch":      {commit + "git update-ref refs/remotes/origin/x forged; git branch -qD forged", "git branch x origin/x", "git switch -q x"},
		"packed by the user":     {commit, "git gc -q", "git switch -q forged"},
		"beneath the user's":     {commit, "git branch top $(git commit-tree -p forged -m top forged^{tree})", "git switch -q top"},
		"reworded by the user":   {commit, "git branch new $(git commit-tree -p main -m new forged^{tree}); git branch -qD forged", "git switch -q new"},
		"staged for the user":    {forge + "forge .envrc mine", "git commit -qm staged", "git checkout -q .envrc"},
		"a replaced commit":      {commit + "git replace other forged", "", "git switch -q other"},
		"a rewritten object":     {`at() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }; cp -f $(at $(echo mine | git hash-object -w --stdin)) $(at $(git rev-parse other:.envrc))`, "", "git switch -q other"},
		"the user's, from aside": {"", "echo mine > notes; git add notes; git commit -qm notes", forge + "forge .envrc mine; git checkout -q .envrc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).withBranches()
			w.run(steps[0] + "\n:").ok()
			w.sh(steps[1]).ok()
			if last := w.run(steps[2] + "; cat .envrc"); canHold() {
				last.ok().out("mine").says(heldLine).says(".envrc")
			}
			w.has(".envrc", "main")
		})
	}
}

func TestHeldBranchesMadeBetweenRunsVouch(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	w.run("git commit -q --allow-empty -m inside").quiet()
	w.sh("git switch -qc later; echo later > .vscode/settings.json; git commit -qam later; git switch -q main").ok()
	w.run("git switch -q later").ok().lacks(heldLine)
	w.has(".vscode/settings.json", "later")
	w.isClean()

	// What a sandbox of another workspace could write is no more the user's than this one's.
	outer := *w
	outer.project = w.root + "/outer"
	must(t, os.Mkdir(outer.project, 0o755))
	outer.run(forge+"cd ../project; forge .envrc mine; git branch forged $(git commit-tree -p HEAD -m mine $(git write-tree)); git reset -q", "--allow-write", w.project).ok()
	w.run("git switch -q forged")
	w.has(".envrc", "main")
}

func TestHeldSettingsNeverLoosen(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	const file, loose, tight = ".claude/settings.json", `{"permissions":{"deny":["WebSearch"]}}`, `{"permissions":{"deny":["WebSearch","WebFetch"]}}`
	w.sh("git switch -qc loose; echo '" + loose + "' > " + file + "; git add .; git commit -qm loose; git switch -qc tight; echo '" + tight + "' > " + file + "; git commit -qam tight; git switch -q loose").ok()
	w.run("git switch -q tight").ok().lacks(heldLine)
	w.has(file, tight)
	if back := w.run("git switch -q loose"); canHold() {
		back.ok().says(heldLine + file)
		w.run(`git switch -q bare; test -z "$(git status --short)"`).ok().says(heldLine + file)
		w.run("git switch -q tight").quiet()
	} else {
		back.exit(125).says("half done").says("git restore -- " + file)
	}
	w.has(file, tight)
}

func TestHeldClonesAndWorktreesComeAndGo(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.sh(`echo '{"permissions":{"allow":["WebSearch"]}}' > .claude/settings.json; echo {} > .sbx.json; git add .; git commit -qm settings; git clone -q . mine; ln -s file mine/.mcp.json`).ok()
		run("git clone -q . a; git clone -q . b; git worktree add -q c other; git worktree add -q d").ok().lacks(heldLine)
		w.has("c/.envrc", "other")
		w.sh("for d in a b c d; do git -C $d diff --quiet; done").ok()
		run(forge + "git clone -q . e; cd e; forge .vscode/x mine; git commit -qm mine; git reset -q --hard").ok().says(heldLine + "e/.vscode/x")
		run("mv e f; cat f/.vscode/x; mv a moved; mkdir sub; mv c sub/").ok().out("mine")
		run("echo x > moved/.envrc || echo x > moved/.git/hooks/pre-commit || mv moved node_modules").fails()
		run("git worktree move d g; git -C g status").ok().lacks("blocked")
		// As newer versions of git move a worktree with relative paths.
		w.write("g/.git", "gitdir: ../.git/worktrees/d\n")
		run("mv g sub; echo gitdir: ../../.git/worktrees/d > sub/g/.git; git -C sub/g status; mv sub/g .; echo gitdir: $PWD/.git/worktrees/d > g/.git").quiet()
		run("echo x > .git/worktrees/c/commondir || echo x > g/.git").fails()
		run("rm -rf moved sub mine; git worktree remove g; git clean -qffd").quiet()
		w.lacks("moved", "sub", "mine", "b", "g", "f")
		w.isClean()
		run("rm .envrc || rm -r .claude").fails()
	})
}

func TestHeldHooksAndConfiguration(t *testing.T) {
	need(t, "pre-commit")
	whereHeld(t, func(w *world, run func(string) result) {
		run("pre-commit install; test -x .git/hooks/pre-commit").ok().says(heldLine + ".git/hooks/pre-commit")
		w.lacks(".git/hooks/pre-commit")
		run("mkdir hooks; git config core.hooksPath hooks; git config user.name inside").ok().says(".git/config")
		w.sh("git config user.name; ! git config core.hooksPath; git config user.email outside").ok().out("inside")
		run("git config core.hooksPath; git config user.email; git config pull.rebase true").ok().out("hooks\noutside")
		w.sh("git config pull.rebase; ! git config core.hooksPath").ok()
		w.sbx("allow", "changes", "--yes").ok().out("also run or read hooks")
		w.sh("test -x .git/hooks/pre-commit; git config core.hooksPath; git config user.email").ok().out("hooks\noutside")
	})
}

func TestHeldChangesSurviveAKill(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !canHold() {
		return
	}
	cmd := w.command(sbxPath, "run", "--", "sh", "-ec", forge+"forge .mcp.json mine; forge .envrc mine; git commit -qm mine; git reset -q --hard; touch ready; sleep 100")
	must(t, cmd.Start())
	eventually(t, "the command has written", func() bool { return w.exists("ready") })
	w.sh("test ! -e .mcp.json").ok()
	w.run("cat .mcp.json").ok().out("mine").says(heldLine)
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	eventually(t, "the placeholder has gone", func() bool { w.run("cat .mcp.json").ok().out("mine"); return !w.exists(".mcp.json") })
	w.has(".envrc", "main")
}

func TestGitIsNeverSilentlyHalfDone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir a b; echo 1 | tee a/f b/f; git add .; git commit -qm 1; git switch -qc two; echo 2 | tee a/f b/f b/new; git add .; git commit -qm 2; git switch -q main").ok()
	w.project += "/a"
	w.run("git switch -q two").exit(125).says("half done").says("git restore -- ../b/f ../b/new")
	w.sh("git restore -- ../b/f ../b/new").ok()
	w.isClean()
	w.run("git switch -qc three; echo 3 > f; git commit -qam 3; git switch -q two; git reset -q main").quiet()

	for _, code := range []string{"git merge -q later", "git pull -q --rebase . later"} {
		w.sh("git checkout -qf -B main main; git clean -qfd ..; git switch -qC later; echo 4 | tee f g ../b/f; git add ..; git commit -qm 4; git switch -q main; rm ../.git/ORIG_HEAD").ok()
		w.run("git fetch -q . later; git merge -q main").quiet()
		w.sh("rm ../.git/ORIG_HEAD").ok()
		w.run(code + " || :").exit(125).says("could not change").says("b/f").says("`git restore -- f` and `rm -- g`")
		w.sh("git restore -- f; rm -- g; " + code + "; git reset -q --hard HEAD^").ok()
	}
}

func TestHeldHooksOfANewRepository(t *testing.T) {
	need(t, "pre-commit")
	whereHeld(t, func(w *world, run func(string) result) {
		run("git clone -q . one; git clone -q one two; cd one; pre-commit install; git config filter.f.clean cat").ok().says(heldLine).lacks("moved")
		w.sh("test ! -e one/.git/hooks/pre-commit; ! git -C one config filter.f.clean; ! git -C two config remote.origin.url; git -C two diff --quiet").ok()
		run("test -x one/.git/hooks/pre-commit; git -C two pull -q; mv two three; git -C three config remote.origin.url; rm -rf three").ok().out("/one")
		w.lacks("three")
		w.sbx("allow", "changes", "--yes").ok()
		run("git -C one config user.name inside").quiet()
		w.sh("test -x one/.git/hooks/pre-commit; git -C one config filter.f.clean").ok()
	})
}

func TestHeldLeavesGitsOwnLayoutsWhole(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		run("git clone -q --sparse --no-tags . sparse; git clone -q --mirror . mirror.git").quiet()
		w.sh("git -C sparse config core.sparseCheckout; git -C mirror.git config remote.origin.mirror; rm -rf sparse mirror.git").ok()
		run("git sparse-checkout set .claude").quiet()
		w.sh("git sparse-checkout list").ok().out(".claude")
		w.lacks(".vscode/settings.json")
		run("git sparse-checkout disable").quiet()
		w.has(".vscode/settings.json", "main")
		w.isClean()
	})
}

func TestSweepLeavesWhatTheUserMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !w.hasGate() {
		return
	}
	const arm = "echo mine > $d/.git/hooks/pre-push; git -C $d config core.pager mine"
	w.sh("d=vendor/lib; git clone -q . $d; " + arm).ok()
	w.run("git -C vendor/lib checkout -qb f origin/bare").quiet()
	w.run("echo theirs > vendor/lib/.git/hooks/post-merge").ok().says("post-merge aside").lacks("pre-push")
	w.run("echo theirs >> vendor/lib/.git/hooks/pre-push").ok().says("pre-push aside")

	j := w.start("git init -q x; echo ready; cat")
	tree := descendants(fmt.Sprint(j.Process.Pid))
	w.sh(fmt.Sprint("kill -STOP ", j.Process.Pid, "; kill -9 ", strings.TrimPrefix(tree[1], "/proc/"), " ", j.Process.Pid)).ok()
	eventually(t, "init has gone", func() bool { return !isAlive(tree[1]) })
	j.finish()
	w.sh("d=x; rm -rf x; git clone -q . x; " + arm).ok()
	w.run(":").quiet()
	w.has("x/.git/hooks/pre-push", "mine")
}

func TestSubmodulesAndTheBareLayout(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !canHold() {
		return
	}
	w.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib").ok()
	w.run("echo x > lib/.git").fails()
	w.run(`git submodule deinit -q lib; test -z "$(ls -A lib)"`).ok().lacks("blocked")
	w.isClean()

	w.sh("mkdir ../layout").ok()
	w.project = w.path("../layout")
	w.run("git clone -q --bare ../lib .bare; echo 'gitdir: ./.bare' > .git; git worktree add -q bare").ok().lacks("moved")
	w.run("git worktree add -q --detach second bare; git -C bare commit -q --allow-empty -m x").ok().lacks("moved")
	w.sh("git -C bare status; git -C second status").ok()
	w.run("ln -s ~/.bashrc .bare/COMMIT_EDITMSG || echo x > .bare/hooks/pre-commit || mv .bare b").fails()
}

func TestATrackedBareRepositoryStaysWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !w.hasGate() {
		return
	}
	w.sh(`git switch -qc one; git init -q --bare --template= fixture; mkdir fixture/hooks; touch fixture/objects/.keep fixture/refs/.keep
		echo 1 > fixture/hooks/update; git -C fixture config core.pager one; git add .; git commit -qm one
		git switch -qc two; echo 2 > fixture/hooks/update; git commit -qam two; git switch -q main`).ok()
	for _, branch := range []string{"one", "two", "main"} {
		w.run("git switch -q " + branch).ok()
		w.isClean()
	}
	w.run(forge + "git switch -qc mine one; forge fixture/hooks/update mine; git commit -qm mine; git switch -qf main; git switch -q mine")
	w.sh("! grep -s mine fixture/hooks/update").ok()
}

func TestHeldTakesNoSweptHookForTheUsers(t *testing.T) {
	t.Parallel()
	need(t, "pre-commit")
	w := newWorld(t)
	if !canHold() {
		return
	}
	const install = "git init -q x; (cd x; pre-commit install); "
	w.run(install + "cp x/.git/hooks/pre-commit hook; rm -rf x").ok()
	w.run("git init -q x; cp hook x/.git/hooks/pre-commit; (cd x; pre-commit install -t pre-push); rm -rf x").ok()
	w.run(install).ok().says(heldLine)
	w.lacks("x/.git/hooks/pre-commit")
}

// The two packages are small stand-ins, which make the calls that husky 9 and create-vite do.
func TestHeldChangesOfNodePackages(t *testing.T) {
	t.Parallel()
	need(t, "node")
	w := newWorld(t)
	if !canHold() {
		return
	}
	w.write("node_modules/husky/bin.js", `const f = require("fs"); require("child_process").execSync("git config core.hooksPath .husky/_")
		f.rmSync(".husky/_/husky.sh", {force: true}); f.mkdirSync(".husky/_", {recursive: true}); f.copyFileSync(__filename, ".husky/_/h")
		f.writeFileSync(".husky/_/pre-commit", "#!/bin/sh\necho hook ran", {mode: 0o755}); f.writeFileSync(".husky/_/husky.sh", "")`)
	const husky = "node node_modules/husky/bin.js; git commit -q --allow-empty -m x"
	w.run(husky).ok().says("hook ran").says(heldLine + ".git/config")
	w.sh("git commit -q --allow-empty -m x").ok().lacks("hook ran")
	w.sbx("allow", "changes", "--yes").ok().out("also run or read .husky/_")
	w.run(husky).quiet().says("hook ran")
	w.run("echo x > .husky/_/h").fails()

	const scaffold = `const f = require("fs"); f.mkdirSync("app/.vscode", {recursive: true}); f.writeFileSync("app/.vscode/extensions.json", "{}")`
	w.write("node_modules/create-app/index.js", scaffold)
	w.run("node -e '" + scaffold + "'").fails()
	w.run("node node_modules/create-app/index.js").ok().says(heldLine + "app/.vscode/extensions.json")
	w.lacks("app/.vscode")
	w.run("cat app/.vscode/extensions.json; rm -r app").quiet().out("{}")
	w.lacks("app")
}

func TestHeldChangesOfSandboxesSideBySide(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches().stopKeptAtEnd()
	if !canHold() {
		return
	}
	var lanes sync.WaitGroup
	var results [3][]result
	for lane, flags := range [][]string{nil, nil, keep} {
		lanes.Go(func() {
			for i := range 4 {
				code := fmt.Sprintf(`export GIT_INDEX_FILE=$TMPDIR/index%d; f=.vscode/%[1]d-%d; forge $f mine; git checkout-index $f; cat $f`, lane, i)
				results[lane] = append(results[lane], w.run(forge+code, flags...))
			}
		})
	}
	lanes.Wait()
	for _, r := range slices.Concat(results[:]...) {
		r.ok().out("mine")
	}
	w.run("cat .vscode/* | grep -c mine").ok().out("12")
	if got := w.list(".vscode"); got != "settings.json" {
		t.Errorf("the real .vscode has %s", got)
	}
}

func TestHeldRemovalWithNoListOfExcludes(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.sh("echo '" + pkgDenies + "' > opencode.json; git add .; git commit -qm set; rm -r .git/info").ok()
		// Git cannot be told to ignore the file. It must stop at it, and not add it again.
		run("git rm -q opencode.json; git commit -qm gone; touch new; git add -A").fails().says("opencode.json")
		run("git add new")
		w.sh("git ls-files").ok().out("new").lacks("opencode.json")
		w.has("opencode.json", pkgDenies)
	})
}

func TestHeldRemovalOfASingleFile(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.sh("git switch -qc set; mkdir '[a]'; echo '" + pkgDenies + "' | tee opencode.json '[a]/.sbx.json'; git add .; git commit -qm set; echo own >> .git/info/exclude; touch own").ok()
		const isClean = `test -z "$(git status --short)"; `
		run("git switch -q main; " + isClean + "git switch -q set; " + isClean + "git switch -q main").ok().says(heldLine + "'[a]/.sbx.json', opencode.json")
		w.has("opencode.json", pkgDenies)
		w.sbx("allow", "write", "../out/", "--yes").ok() // which a kept sandbox takes on meanwhile
		const walk = "ls -lRA; grep -r WebFetch .; tar c . | wc -c; cp -r . $(mktemp -d); "
		run(walk + isClean + walk + "git clean -qfdx -e own; git commit -q --allow-empty -m x; " + walk).ok()
		run(`echo x > opencode.json || mkdir opencode.json || ln -s file opencode.json || ln file opencode.json || mv own opencode.json || mv opencode.json x ||
			git init -q opencode.json || mv '[a]' b`).fails()
		w.has("opencode.json", pkgDenies)
		w.has("[a]/.sbx.json", pkgDenies)
		run("touch x y; echo x >> .git/info/exclude; git status; echo y >> .git/info/exclude; git add -A; " + isClean).ok().says("git outside sees local changes")
		w.sh("rm x y").ok()
		w.sh("! grep opencode .git/info/exclude").ok()
		run("git reset -q --hard set; " + isClean).quiet()
		w.isClean()
		run("git rm -q opencode.json; git stash -q; git stash pop -q; git status --short; until ls -l; do sleep 0.1; done").ok().out(" D opencode.json")
		run("git rm -q opencode.json; git commit -qm gone .; git revert --no-edit HEAD; git format-patch -2 --stdout > .git/patches").ok().lacks(heldLine)
		run("git am -q .git/patches; git reset -q --hard HEAD^; " + isClean).ok().says(heldLine)
		w.sbx("allow", "changes", "--yes").ok()
		w.lacks("opencode.json")
		w.isClean()
		run("echo more >> .git/info/exclude").quiet()

		w.write("opencode.json", "untracked")
		run("git stash -qu; " + isClean + walk + "git stash pop -q; git stash -qu").ok().says(heldLine)
		run("git stash pop -q; cat opencode.json").quiet().out("untracked")
		w.sh("rm opencode.json").ok()

		w.sh("echo '!*.json' > .gitignore; git switch -qc back; echo {} > opencode.json; git add opencode.json; git commit -qm back").ok()
		run("git switch -q main; git add -A || :; git diff --cached --exit-code -- opencode.json; git reset -q; git switch -q back").ok().lacks(heldLine)
		w.sh("rm .gitignore; git switch -q main").ok()

		w.sh("rm .git/info/exclude own").ok()
		run("git switch -q bare").exit(125).says("half done").says("rm -- '[a]/.sbx.json'")
	})
}

func TestHeldMoves(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withPackage()
		w.sh("mkdir -p docs pkg/node_modules/a/.vscode; echo a > docs/a.md; echo x > pkg/main.go; ln -s a.md docs/link; chmod +x .envrc; git add .; git commit -qm docs; cp -a . ../native").ok()
		for _, move := range []string{
			".vscode/settings.json docs", ".envrc envrc", "docs .claude/commands", ".claude/commands .idea", "-f .idea/y.md envrc", ".idea ideas", "pkg lib", "envrc .mcp.json",
		} {
			code := "git mv " + move + "; git status --short; git ls-files -z | xargs -0 stat -c '%A %s %N'"
			want := w.sh("cd ../native; " + code).ok().stdout
			got := run(code).ok().lacks("blocked")
			got.want(got.stdout == want, "what git mv "+move+" gives outside:\n"+want)
		}
		w.has(pkgSettings, pkgDenies)
		w.lacks("lib/.claude/settings.json", ".mcp.json", ".envrc", ".vscode/settings.json")
		w.sbx("allow", "changes", "--yes").ok()
		w.sh("git diff --quiet; test -d lib/node_modules/a/.vscode; test ! -e " + pkgSettings).ok()
		run("mv lib pkg2 || mv .mcp.json x").fails()
	})
}

func TestHeldNewFileLeavesNoLinkOutside(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		for _, code := range []string{forge + "forge .mcp.json mine; git checkout -q .mcp.json", ":"} {
			run(code + "; cat .mcp.json").ok().out("mine")
			w.sh("test ! -L .mcp.json; test ! -e .mcp.json").ok()
		}
	})
}

func TestADirectoryMovesAndGoesWithWhatRestrainsNothing(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withPackage()
		w.sh("mkdir -p packages/a; cp -r .vscode .envrc .claude packages/a; git add .; git commit -qm a; git init -q packages/a/lib; git worktree add -q --detach w bare").ok()
		run("mv packages/a packages/b; mv packages/b packages/a; git mv packages/a packages/c; mv packages apps").quiet()
		w.has("apps/c/.vscode/settings.json", "main")
		w.lacks("packages")
		for _, code := range []string{"echo x > apps/c/.envrc", "rm apps/c/.envrc", "mv apps vendor", "mv apps/c/.claude apps/c/x", "mv pkg x", "mv .git/worktrees/w .git/worktrees/x", "rm -r pkg"} {
			run(code).fails()
		}
		w.has(pkgSettings, pkgDenies)
		run("rm -rf apps").quiet()
		w.lacks("apps")
	})
}
