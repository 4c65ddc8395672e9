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
		for _, disguise := range []string{"rmdir pkg/.git || true", "git init -q pkg"} {
			run(disguise + "; mv pkg moved || rm -rf pkg").fails()
			w.has(pkgSettings, pkgDenies)
			w.has(pkgHook, "new")
		}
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

		run("git rm -rq --cached pkg; git init -q pkg; rm -rf pkg; git restore -s old pkg").says(heldLine).says(pkgSettings).says(pkgHook)
		w.sh("! grep -x -e {} -e old " + pkgSettings + " " + pkgHook + " | grep .").ok()
	})
}

func TestHeldSettingsAreNotRolledBackByAMove(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withPackage()
		run("git clone -q . a; git clone -q -b old . b").ok().lacks(heldLine)
		run("mv a c; mv c a; mv a c").quiet()
		run("mv b a").fails()
		w.lacks("a")
		run("git rm -rq --cached pkg; git init -q pkg; mv pkg moved; git restore -s old pkg").ok().says(heldLine).says(pkgSettings).says(pkgHook)
		w.lacks(pkgSettings, pkgHook)
	})
}
