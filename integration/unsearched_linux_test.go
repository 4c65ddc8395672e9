package integration

import (
	"strconv"
	"strings"
	"testing"
)

func TestRepositoriesBeyondTheSearchAreFollowed(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"once": nil, "kept": keep} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t).stopKeptAtEnd()
			const old = deep + "old/"
			run := func(code string) result { t.Helper(); return w.run("cd "+old+"; "+code, flags...) }
			w.withDeepRepository()
			w.sh("cd " + old + `; mkdir -p tools/hooks scripts; git config core.hooksPath tools/hooks; git config --global filter.f.clean ./scripts/clean
				for f in tools/hooks/pre-commit scripts/clean scripts/push scripts/mcp.json; do echo mine > $f; done
				ln -s scripts/mcp.json .mcp.json; ln -s ../../scripts/push tools/hooks/pre-push`).ok()
			for _, file := range []string{"tools/hooks/pre-commit", "tools/hooks/post-merge", "scripts/clean", "scripts/push", "scripts/mcp.json"} {
				if r := run("echo x > " + file).fails(); host.gate {
					r.says("protected path")
				}
				run("echo x > new; mv new " + file + " || { ln " + file + " link && echo x > link; }").fails()
				w.sbx("why", "write", old+file).exit(1)
			}
			run("mv tools t || mv tools/hooks h || mv scripts s").fails()
			run("echo x > scripts/other; echo x > tools/other; mkdir a; mv a b; git add .; git commit -qnm x").quiet()
			run("cd ..; mv old moved && echo x > moved/scripts/clean").fails()
			for _, file := range []string{"tools/hooks/pre-commit", "scripts/clean", "scripts/push", ".mcp.json"} {
				w.has(old+file, "mine")
			}
			w.sbx("why", "write", old+"scripts/other").ok()
			w.run("echo x > "+old+"scripts/clean", "--unprotect", old+"scripts/clean").quiet()

			if !w.hasGate() {
				return
			}
			run("git config user.name me").quiet()
			w.sh("rm -r " + old + "tools").ok()
			run("mkdir -p t/hooks; echo x > t/hooks/pre-commit; git init -q t").ok()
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

// The first command of each case knows nothing of the link, and the second has it from the start.
func TestLinksBeyondTheSearchAreFollowed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		link, target, change string
		flags                []string
	}{
		"a new file":           {".vscode", deep + "real", "echo x > " + deep + "real/new", nil},
		"a file that exists":   {".mcp.json", "shared/file", "echo x > shared/file", nil},
		"kept":                 {".envrc", "shared/file", "echo x >> shared/file", keep},
		"a removal":            {".claude/settings.json", "shared/file", "rm shared/file", nil},
		"a mode":               {".vscode/a/b/tasks.json", "shared/file", "chmod 0 shared/file", nil},
		"a move":               {".claude/skills/x", "shared", "mv shared other", nil},
		"among packages":       {".cursor", "node_modules/p", "echo x > node_modules/p/file", nil},
		"placeholders":         {".vscode", "shared", "echo x > shared/file", []string{"--settings", `{"sandbox": {"filesystem": {"placeholders": true}}}`}},
		"an allowed directory": {".vscode", "../out/shared", "echo x > ../out/shared/file", []string{"--allow-write", "../out"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "placeholders" && !host.capable {
				return // only a mount could keep the link, so the run is refused
			}
			w := newWorld(t).stopKeptAtEnd()
			w.withDeepRepository()
			files := []string{"shared/file", deep + "real/file", "node_modules/p/file", "../out/shared/file"}
			for _, file := range files {
				w.write(file, "mine")
			}
			w.run("echo x > ordinary", c.flags...).quiet()
			w.sh("link=" + deep + c.link + "; mkdir -p ${link%/*}; ln -sr " + c.target + " $link").ok()
			for range 2 {
				w.run(c.change, c.flags...).fails()
				w.run("echo x > "+deep+"ordinary; echo x > node_modules/other", c.flags...).quiet()
			}
			for _, file := range files {
				w.has(file, "mine")
			}
			w.lacks(deep + "real/new")
			w.sh("rm -r " + deep + strings.Split(c.link, "/")[0]).ok()
			w.run(c.change, c.flags...).ok()
		})
	}
}

func TestWhyFollowsLinksBeyondTheSearch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.withDeepRepository()
	w.write("shared/tasks.json", "mine")
	w.sbx("why", "write", "shared/tasks.json").ok()
	w.sh("ln -sr shared " + deep + ".vscode").ok()
	if r := w.sbx("why", "write", "shared/tasks.json").exit(1); !strings.Contains(r.stdout, deep+".vscode") {
		t.Errorf("the rule does not name the link: %s", r.stdout)
	}
}

func TestGitChangesWhatALinkBeyondTheSearchLeadsTo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !canHold() {
		return
	}
	w.withDeepRepository()
	w.sh(`rm -r ` + deep + `old; mkdir shared; echo main > shared/tasks.json; ln -sr shared ` + deep + `.vscode; git add .; git commit -qm main
		git switch -qc other; echo other > shared/tasks.json; git commit -qam other; git switch -q main`).ok()
	w.run("git switch -q other; git status --short").quiet()
	w.has("shared/tasks.json", "other")
}

func TestALinkCannotBeHiddenFromTheNextSearch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	w.write("shared/file", "mine")
	for _, dir := range []string{"near", deep + "far"} {
		w.sh("mkdir -p " + dir + "/in; ln -sr shared/file " + dir + "/in/.envrc").ok()
		w.run("chmod 300 " + dir).fails().says("blocked write")
		w.run("chmod 700 " + dir + "; mkdir other; chmod 300 other; rmdir other").quiet()
	}
	// Nor can a repository that names a script elsewhere.
	for i, dir := range []string{"close", deep + "distant"} {
		hooks := w.path("hooks" + strconv.Itoa(i))
		w.sh("git init -q " + dir + "/repo; mkdir " + hooks + "; git -C " + dir + "/repo config core.hooksPath " + hooks).ok()
		w.run("chmod 0 " + dir + " || chmod 0 " + dir + "/repo/.git").fails().says("blocked write")
		w.run("echo x > " + hooks + "/pre-commit").fails()
	}
}
