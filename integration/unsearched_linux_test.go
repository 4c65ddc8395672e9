package integration

import "testing"

func TestRepositoriesBeyondTheSearchAreFollowed(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"once": nil, "kept": keep} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			if !w.hasGate() {
				return
			}
			const old = deep + "old/"
			run := func(code string) result { t.Helper(); return w.run("cd "+old+"; "+code, flags...) }
			w.withDeepRepository()
			w.sh("cd " + old + `; mkdir -p tools/hooks scripts; git config core.hooksPath tools/hooks; git config --global filter.f.clean ./scripts/clean
				for f in tools/hooks/pre-commit scripts/clean scripts/push scripts/mcp.json; do echo mine > $f; done
				ln -s scripts/mcp.json .mcp.json; ln -s ../../scripts/push tools/hooks/pre-push`).ok()
			for _, file := range []string{"tools/hooks/pre-commit", "tools/hooks/post-merge", "scripts/clean", "scripts/push", "scripts/mcp.json"} {
				run("echo x > " + file).fails().says("protected path")
				run("echo x > new; mv new " + file + " || { ln " + file + " link && echo x > link; }").fails()
				w.sbx("why", "write", old+file).exit(1)
			}
			run("mv tools t || mv tools/hooks h || mv scripts s").fails()
			run("echo x > scripts/other; echo x > tools/other; mkdir a; mv a b; git add .; git commit -qnm x; git config user.name me").quiet()
			run("cd ..; mv old moved; ! echo x > moved/scripts/clean; mv moved old").ok()
			for _, file := range []string{"tools/hooks/pre-commit", "scripts/clean", "scripts/push", ".mcp.json"} {
				w.has(old+file, "mine")
			}
			w.sbx("why", "write", old+"scripts/other").ok()
			w.run("echo x > "+old+"scripts/clean", "--unprotect", old+"scripts/clean").quiet()

			run("rm -r tools; mkdir -p t/hooks; echo x > t/hooks/pre-commit; git init -q t").ok()
			run("mv t tools || ln -s t tools").fails()
			w.lacks(old + "tools")
			w.sh("git -C " + old + " config core.hooksPath b").ok()
			run("echo x > b/pre-commit").fails()
			if canHold() {
				run("cd ..; rm -rf old").quiet()
			}
		})
	}
}

func TestSettingsBeyondTheSearchDoNotMove(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	for _, dir := range []string{"", "old/"} {
		w.write(deep+dir+pkgSettings, pkgDenies)
	}
	w.write(deep+"plain/src/main.go", "{}")
	w.run("cd " + deep + "; mv pkg x || { git init -q pkg; mv pkg x; } || mv ../$(basename $PWD) ../y").fails()
	w.has(deep+pkgSettings, pkgDenies)
	w.run("cd " + deep + "; mv old new; mv plain other").quiet()
}
