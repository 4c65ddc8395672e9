package integration

import "testing"

const (
	pkgSettings, pkgHook = "pkg/.claude/settings.json", "pkg/.claude/hooks/g.sh"
	pkgDenies            = `{"permissions":{"deny":["WebFetch"]}}`
)

// withPackage tracks an ordinary directory whose settings and hook are stricter than on the branch "old".
func (w *world) withPackage() {
	w.sh("mkdir -p pkg/.claude/hooks; echo {} > " + pkgSettings + "; echo old > " + pkgHook + "; git add .; git commit -qm old; git branch old; " +
		"echo '" + pkgDenies + "' > " + pkgSettings + "; echo new > " + pkgHook + "; git commit -qam new").ok()
}

func TestHeldSettingsOfADirectoryThatPassesForAClone(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withPackage()
		w.sh("git clone -q . vendor/old; git clone -q . theirs; cp -a pkg ../pkg").ok()
		const away = "; mv pkg moved || mv pkg/.claude pkg/x || rm -rf pkg && ln -s theirs pkg || true"
		for _, disguise := range [][]string{
			{"rmdir pkg/.git || true"},
			{"git init -q pkg"},
			{"git rm -rq --cached pkg; git init -q pkg"},
			{"git init -q pkg", ":"}, // no longer tracked
			{"git init -q pkg/.claude"},
			{"git init -q new; mv new/.git pkg"},
			{"mv vendor/old/.git pkg"},
			{"git worktree add -q --detach w bare; cp w/.git pkg"},
		} {
			for _, step := range disguise[:len(disguise)-1] {
				run(step).ok()
			}
			run(disguise[len(disguise)-1] + away).ok()
			w.has(pkgSettings, pkgDenies)
			w.has(pkgHook, "new")
			w.sbx("allow", "changes", "--discard").ok()
			w.sh("test ! -L pkg; rm -rf pkg; cp -a ../pkg .").ok()
		}
		run("rm -rf theirs/pkg").ok().says(heldLine + "theirs/" + pkgHook)
		w.has("theirs/"+pkgSettings, pkgDenies)
		run("rm -rf theirs; mkdir plain; touch plain/f; git init -q plain").quiet()
		run("mv plain other; rm -rf other").quiet()
		w.lacks("theirs", "other")
		run("git clone -q . a; git worktree add -q b").ok().lacks(heldLine)
		run("rm -rf a; git worktree remove b").quiet()
		w.lacks("a", "b")
	})
}

func TestHeldSettingsDoNotComeBackLooser(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withPackage()
		for range 2 { // the same versions may come back
			run("git clone -q . a").ok().lacks(heldLine)
			w.has("a/"+pkgSettings, pkgDenies)
			w.has("a/"+pkgHook, "new")
			run("rm -rf a").quiet()
		}
		run("git clone -q -b old . a").ok().says(heldLine).says("a/" + pkgSettings).says("a/" + pkgHook)
		w.lacks("a/"+pkgSettings, "a/"+pkgHook)
		w.sbx("allow", "changes", "--yes").ok()
		w.has("a/"+pkgHook, "old")
	})
}

func TestHeldSettingsAreNotRolledBackByAMove(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withPackage()
		run("git clone -q . a; git clone -q -b old . b").ok().lacks(heldLine)
		run("mv a c; mv c a; mv a c").quiet()
		run("mv b a").fails()
		w.lacks("a")
	})
}

func TestHeldSettingsAcrossWorkspaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !w.hasGate() {
		return
	}
	w.withPackage()
	w.project += "/pkg"
	w.run("git init -q").ok()
	w.project = w.path("..")
	w.sh("test -d pkg/.git; git rm -rq --cached pkg").ok()
	w.env = append(w.env, "XDG_STATE_HOME="+w.path("~/elsewhere"))
	w.run("mv pkg moved || rm -rf pkg").fails()
	w.has(pkgSettings, pkgDenies)
	if !canHold() {
		return
	}
	w.sh("git worktree add -q --detach w").ok()
	w.run("git worktree remove w; git worktree add -q --detach w bare").ok()
	w.project += "/w"
	w.run("git switch -q --detach old").ok().says(heldLine).says(pkgSettings).says(pkgHook)
	w.lacks(pkgSettings, pkgHook)
}
