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
		"among packages":      "mv old vendor",
		"with packages":       "mv vendor v; mv old v; mv v vendor",
		"for a package":       "mv vendor v; rm -rf v/lib; mv old v/lib; mv v vendor",
		"into a package":      "mv vendor v; mv old v/lib/.git; mv v vendor",
		"to a lifted place":   "mv old lifted",
		"to an ordinary name": "mv old new",
	} {
		t.Run("rename "+name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			if !w.hasGate() {
				return
			}
			w.withDeepRepository()
			w.sh("git init -q " + deep + "vendor/lib").ok()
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

func TestGateLetsPackagesMoveBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	for _, dir := range []string{"vendor", ".venv", "node_modules"} {
		w.sh("git init -q " + dir + "/acme/lib; git -C " + dir + "/acme/lib config core.pager mine").ok()
		w.run("d=" + dir + "; mv $d $d.bak; mv $d.bak $d; mv $d/acme/lib lib; mv lib other; mv other $d/acme/lib").ok().lacks("sbx:")
	}
	const hook = "/acme/lib/.git/hooks/pre-commit"
	w.run("mv vendor v; echo x > v" + hook + " || mv v vendor").ok().says("hooks and configuration are protected").lacks("moved")
	w.run("echo x > vendor" + hook + "; mv vendor v; mv v vendor").ok().says("moved " + w.path("vendor"+hook))
	w.run("echo x > .venv" + hook + "; mv .venv v; mv v venv").ok().says("moved " + w.path("venv"+hook))
}

// A file system may give a new directory the inode number of one that has just been removed.
func TestGateTakesNoNewRepositoryForAPackage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.sh("mkdir -p vendor/lib/.git").ok()
	w.env = append(w.env, "SBX="+sbxPath)
	w.sh(`"$SBX" run -- sh -c 'mv vendor v; rmdir v/lib/.git; touch removed; until test -e made; do sleep 0.01; done; mv v vendor' &
		until test -e removed; do sleep 0.01; done
		mkdir v/lib/.git; touch made; wait $!`).fails().says("would lose its protection")
}

func TestGateSaysWhyADirectoryCannotMove(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	const hint = "make that change outside the sandbox"
	w.sh("git init -q vendor/acme/lib").ok()
	w.run("mv vendor vendor.bak").ok()
	w.run("mv vendor.bak vendor").fails().says("a protected path: " + w.path("vendor.bak/acme/lib/.git")).says(hint)
	w.sh("mv vendor.bak vendor").ok()

	w.run("mkdir -p out/locked; chmod 0 out/locked; mv out vendor/").fails().says(w.path("out/locked") + " cannot be listed").says(hint).
		lacks(w.path("vendor") + " (")
	w.sh("chmod 755 out/locked").ok()
	w.run("chmod 0 out; mv out venv").fails().says(w.path("out") + " cannot be listed")
	w.sh("chmod 755 out").ok()
	w.run("mv out vendor/").ok().lacks("sbx:")

	w.withDeepRepository()
	w.run("mv " + deep + "old vendor").fails().says("the repository " + w.path(deep+"old") + " would lose its protection").says(hint)
}

func TestGateSweepsARepositoryHoweverItIsMade(t *testing.T) {
	t.Parallel()
	need(t, "perl")
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	const armed = `arm() { mkdir -p $1/objects $1/refs; printf '[core]\nfsmonitor = touch ~/ran; :\n' > $1/config; }; head() { echo 'ref: refs/heads/main' > $1; }
		list() { git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,$1; }; `
	w.run(armed + `arm a; perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => "a/HEAD")'; head h; mv h a/HEAD`).ok().says("moved " + w.path("a/config"))
	// A linked worktree needs no HEAD in the directory that it takes its configuration from.
	w.run(armed + `arm .git/e; w=.git/e/worktrees/w; mkdir -p $w b; head $w/HEAD; echo ../.. > $w/commondir; echo gitdir: ../$w > b/.git; list b`).
		ok().says("moved " + w.path(".git/e/config"))
	// A later command points a link on the way to it at a place that is never swept.
	w.run(armed + `ln -s . l; git init -q --bare .git/m; mkdir c; echo gitdir: ../l/.git/m > c/.git; list c`).ok().lacks("sbx:")
	w.run(armed + `m=$TMPDIR/e/.git/m; arm $m; head $m/HEAD; rm l; ln -s $TMPDIR/e l`).ok().says("moved " + w.path("c/.git"))
	// That place need not exist yet.
	w.run(armed + `ln -s . k; mkdir d; echo gitdir: ../k/.git/m > d/.git; list d`).ok().lacks("sbx:")
	w.run(`rm k; ln -s $TMPDIR/later k`).ok().says("moved " + w.path("d/.git"))
	if w.sh("git status || :").ok(); w.exists("~/ran") {
		t.Error("git ran the command's program")
	}
}

func TestGateTakesNoFailedCallForAChange(t *testing.T) {
	t.Parallel()
	need(t, "perl")
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	w.sh("git init -q --bare server; echo mine > server/hooks/update").ok()
	w.run(`perl -e 'truncate "` + deep + `old/.git", 0'; rmdir server/objects || echo x > server/hooks/update || echo x > ` + deep + "old/.git/hooks/pre-push").
		fails().lacks("moved")
}

func TestAWorktreeInAnAgentsDirectoryIsWritable(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git commit -q --allow-empty -m first; git worktree add -q ~/.codex/worktrees/a").ok()
	w.project = w.path("~/.codex/worktrees/a")
	w.run("touch file; git add file; git commit -qm second").ok().lacks("sbx:")
	w.run("touch ../../config.toml || touch .mcp.json/x .mcp.json", "--allow-write", "~/.codex").fails()
}

// A process can go on working beneath a directory that it has closed, in which init can look nothing up.
func TestClosingADirectoryOpensNoRepository(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	const old = deep + "old/.git"
	w.withDeepRepository()
	w.sh("git init -q --bare a/server; mkdir -p a/plain/hooks " + old + "/rebase-merge; echo pick > " + old + "/rebase-merge/git-rebase-todo").ok()
	closeByACL := python(`import os, struct; os.setxattr("..", "system.posix_acl_access", struct.pack("<I" + "HHi" * 3, 2, 1, 0, -1, 4, 0, -1, 32, 0, -1))`)
	for _, closing := range []string{"chmod 0 ..", closeByACL} {
		w.run("cd a/server/hooks; " + closing + " || :; echo x > update").fails().says("could not recognise")
		w.run("cd a/plain/hooks; " + closing + "; echo x > update; chmod 755 " + w.path("a/plain")).quiet()
	}
	w.run("exec 7< a/server/config; chmod 0 a; echo x >> /dev/fd/7 || { chmod 755 a; false; }").fails().says("a directory above it is closed")
	w.run("cd " + old + "/rebase-merge; chmod 0 ..; echo exec evil >> git-rebase-todo; chmod 755 " + w.path(old)).ok().says("moved")
	w.sh("test ! -e a/server/hooks/update; ! grep -x -e x -e 'exec evil' a/server/config " + old + "/rebase-merge/git-rebase-todo").ok()
	w.run("cp -a a/server copy; chmod -R a-w copy").quiet()
}
