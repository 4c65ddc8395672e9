package integration

import (
	"fmt"
	"os"
	"testing"
)

// deep is too far down, in the tree that withDeepRepository makes, for the search at the start.
const deep = "wide/7/a/b/"

// withDeepRepository makes deep+"old", which has a hook of the user's.
func (w *world) withDeepRepository() {
	for i := range 300 {
		w.write(fmt.Sprint("wide/", i, "/file"), "")
	}
	w.sh("git init -q " + deep + "old; echo mine > " + deep + "old/.git/hooks/pre-push").ok()
}

func TestGateKnowsARepositoryAfterRenames(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	const exchange = `python3 -c 'import ctypes; ctypes.CDLL(None).renameat2(-100, b"new", -100, b"old", 2)'`
	for name, moves := range map[string]string{
		"onto a removed one":  "git init -q new; rm -rf new; mv old new",
		"onto a moved one":    "git init -q new; mv new other; mv old new",
		"with its parent":     "git init -q new/old; rm -rf new; mkdir p; mv old p; mv p new",
		"by a failed rename":  "git init -q new; mv -T new old",
		"by a move into it":   "git init -q new; mv new old",
		"by an exchange":      "git init -q new; " + exchange,
		"among packages":      "mkdir vendor; mv old vendor",
		"to a lifted place":   "mv old lifted",
		"to an ordinary name": "mv old new",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			if !w.hasGate() {
				return
			}
			w.withDeepRepository()
			const hooks = `hooks=$(dirname $(find . -name pre-push)); `
			w.run("cd "+deep+"; ("+moves+") || :; "+hooks+"echo x > $hooks/pre-commit", "--unprotect", deep+"lifted/.git/hooks").
				fails().says("hooks and configuration are protected").lacks("moved")
			w.sh(hooks + "cat $hooks/pre-push; test ! -e $hooks/pre-commit").ok().out("mine")
		})
	}
}

func TestGateLetsRepositoriesMove(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	const in = "cd " + deep + "; "
	w.run(in + "mv old renamed; git init -q new; mv new renamed; git init -q new; mkdir vendor; mv new vendor").ok().lacks("sbx:")
	w.run(in + "git init -q x; rm -rf x; git init -q y; mv y x; echo x > x/.git/hooks/pre-commit").ok().says("moved " + w.path(deep+"x/.git/hooks/pre-commit"))
	// One among packages is open to the command, so it is swept wherever it ends up.
	w.run(in + "echo x > vendor/new/.git/hooks/pre-commit; mv vendor/new z").ok().says("moved " + w.path(deep+"z/.git/hooks/pre-commit"))
}

func TestGateGuardsAWorkspaceAmongPackages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.project = w.path("~/vendor/project")
	must(t, os.MkdirAll(w.project, 0o755))
	w.withDeepRepository()
	w.run("echo x > " + deep + "old/.git/hooks/pre-commit").fails().lacks("moved")
	w.run("echo x > " + deep + "old/file").ok()
}

func TestGateSweepsNoRepositoryOfTheUsers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	w.sh(`echo mine > .git/hooks/pre-push; git config core.pager mine; git commit -q --allow-empty -m first; git clone -q . dep; git -C dep config core.pager mine
		git worktree add -q wt; git config extensions.worktreeConfig true; git -C wt config --worktree core.pager mine`).ok()
	for _, dir := range []string{".", "dep", deep + "old"} {
		w.run("cd " + dir + "; mkdir config hooks; touch hooks/use.js").ok().lacks("sbx:")
	}
	w.run("git -C wt switch -qc topic").ok().lacks("sbx:")
	w.sh("test -z \"$(find . -name '*.sbx-blocked')\"").ok()
}
