package integration

import (
	"slices"
	"strings"
	"testing"
)

// listing is shell code for all that a program can tell of the names in the project.
const listing = `find . -name .git -prune -o -printf '%y %p\n' | sort; git status --short --ignored`

// sameAsOutside returns a function that runs code inside, and in a copy of the project outside, and wants the same output.
func (w *world) sameAsOutside(run func(string) result) func(code string) result {
	w.sh("cp -a . ../native").ok()
	return func(code string) result {
		w.t.Helper()
		want, got := w.sh("cd ../native; "+code).ok().stdout, run(code).ok()
		got.want(got.stdout == want, "what it gives outside:\n"+want)
		return got.lacks("blocked")
	}
}

func TestHeldRemovalsAreOutOfSight(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		const names = "opencode.json .claude/settings.json " + pkgSettings + " lib/.cursor/hooks.json"
		w.sh("mkdir -p pkg/.claude lib/.cursor docs; touch lib/main.go docs/a; git add .; git commit -qm lib; echo '" + pkgDenies + "' | tee " + names + "; rm .git/info/exclude").ok()
		same := w.sameAsOutside(run)
		same("git stash -qu; " + listing + "; git stash pop -q; " + listing).lacks(heldLine)
		same("cd docs; git stash -qu; cd ..; git clean -qfdx; " + listing).says(heldLine)
		same("test ! -e opencode.json; ls -A; tar cf /dev/null .; cd lib; git rev-parse --show-cdup; ls -A")
		w.sh("for f in " + names + "; do grep -q WebFetch $f; done").ok()
		same("git stash pop -q; git add .; git commit -qm all; git switch -q bare; " + listing).says(heldLine)
		same(listing + "; mkdir pkg; echo a > pkg/a; ls -A pkg; rm -r pkg")
		run("echo {} > opencode.json").fails().says("protected path")
		w.sbx("allow", "changes", "--yes").ok()
		same(listing).lacks(heldLine)
		if !strings.Contains(w.t.Name(), "busy") {
			w.lacks("pkg", "lib", ".claude", "opencode.json")
		}
	})
}

func TestHeldNewNamesNeverShowOutside(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		const names = ".mcp.json .idea/x.xml sub/.envrc"
		w.sh("mkdir sub; touch sub/f; git add .; git commit -qm sub").ok()
		before := w.sh("find . -name .git -prune -o -print | sort").stdout
		for _, code := range []string{forge + "for f in " + names + "; do forge $f mine; git checkout -q $f; done", ":"} {
			ended := make(chan result)
			go func() {
				ended <- run(code + "; touch .git/ready; while test -e .git/ready; do sleep 0.01; done; cat " + names + " | grep -c mine")
			}()
			eventually(w.t, "the command has written", func() bool { return w.exists(".git/ready") })
			during := w.sh("find . -name .git -prune -o -print | sort; rm .git/ready").ok()
			(<-ended).ok().out("3").says(heldLine)
			during.want(during.stdout == before, "no new name outside")
		}
	})
}

// holdANewFile has a facade in front of the project for every later command.
const holdANewFile = forge + "forge .mcp.json mine; git checkout -q .mcp.json; "

func TestWorkBehindAFacadeIsAsOutside(t *testing.T) {
	need(t, "python3")
	whereHeld(t, func(w *world, run func(string) result) {
		same := w.sameAsOutside(run)
		for _, code := range []string{
			"mkdir -p src/deep; cd src; (cd ..; " + holdANewFile + "); echo 1 > ../one; mv ../one deep; ln deep/one ../two; ls -A ..; pwd -P | xargs basename",
			"sed -i s/1/2/ two; chmod +x two; ln -s two link; mkfifo fifo; cat link; stat -c '%A %h %N' two link fifo; rm fifo; test -w .; chmod 750 .",
			"cd src/deep; mv ../../src ../../lib; echo 3 > three; pwd -P | sed 's,.*/lib,lib,'; cd ../..; mv lib/deep top; mv top lib/; rm -r lib",
			"for i in 1 2 3 4 5 6 7 8; do (mkdir -p out/$i; echo $i > o$i; mv o$i out/$i/f) & done; wait; cat out/*/f",
			`python3 -c 'import os, socket, tempfile; tempfile.TemporaryFile(dir=".").write(b"x"); os.fchmod(os.open(".", 0), 0o755)
for p in os.getcwd() + "/s", "./out/s":
	s = socket.socket(socket.AF_UNIX); s.bind(p); s.listen(); socket.socket(socket.AF_UNIX).connect(p); os.unlink(p)'`,
			"git add .; git commit -qm all; git switch -q bare; git switch -q main; cd out; git status --short",
		} {
			same("(" + code + "); " + listing)
		}
		w.lacks(".mcp.json")
		run("echo x > .envrc || echo x > .git/hooks/pre-commit || mkdir .zed || mv out .idea || mv .mcp.json x").fails()
	})
}

// A new name is in a facade a moment before its entry is mounted there.
func TestWritesToANameThatHasJustAppearedAreKept(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t).withBranches()
	if !canHold() {
		return
	}
	w.write("~/race.py", `import os, time
def once_there(call, *args):
	while True:
		try: return call(*args)
		except FileNotFoundError: pass
top = os.getcwd()
if os.fork() == 0:
	for n in range(100):
		os.write(once_there(os.open, f"{top}/log{n}", os.O_WRONLY | os.O_APPEND), b"logged\n")
		once_there(os.chdir, f"{top}/dir{n}")
		os.write(os.open("made", os.O_WRONLY | os.O_CREAT), b"made\n")
	os._exit(0)
for n in range(100):
	open(f"log{n}", "a").close(); time.sleep(.002)
	os.mkdir(f"dir{n}"); time.sleep(.002)
os.wait()`)
	const count = "echo $(cat log* | wc -l) $(cat dir*/made | wc -l)"
	w.sh("mkdir ../native; cd ../native; python3 ~/race.py; " + count).ok().out("100 100")
	w.run(holdANewFile + "python3 ~/race.py").ok()
	w.sh(count).ok().out("100 100")
}

func TestAFacadeFollowsChangesFromOutside(t *testing.T) {
	t.Parallel()
	need(t, "node")
	// Only the first has a facade, since the second hides files in subdirectories.
	t.Run("top", func(t *testing.T) { followChangesFromOutside(t, ".env") })
	t.Run("deep", func(t *testing.T) { followChangesFromOutside(t, ".env", "a/.env", "b/.env", "c/.env", "a/old") })
}

func followChangesFromOutside(t *testing.T, hidden ...string) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !canHold() {
		return
	}
	var flags []string
	for _, name := range hidden {
		flags = append(flags, "--deny-read", name)
	}
	w.sh("mkdir a b c; echo hunter2 | tee .env a/.env a/old b/.env").ok()
	// Shell code that tries to read a file, if that is hidden.
	unreadable := func(name, path string) string {
		if !slices.Contains(hidden, name) {
			return ""
		}
		return "; ! cat " + path
	}
	w.write("~/watch.js", `const f = require("fs"); f.watch(".", (_, name) => name == "file" && process.exit()); f.writeFileSync(".git/watching", "")`)
	const wait = "wait_for() { until eval \"$1\"; do sleep 0.01; done; }; "
	ended := make(chan result)
	go func() {
		// One shell is in the real directory from before, and one in the facade's.
		ended <- w.run(wait+"cd a; (cd ..; "+holdANewFile+"); (cd ../b; touch ../.git/in; wait_for 'test -e moved'"+unreadable("b/.env", ".env")+") & cd -P .; "+
			"(cd ..; node ~/watch.js); wait_for 'test -e ../last && ! test -e ../b'; wait $!; cat ../file ../new/f"+
			unreadable("a/.env", ".env")+unreadable(".env", "../.env")+unreadable("a/.env", "../a/.env")+unreadable("c/.env", "../c/.env"), flags...)
	}()
	eventually(t, "the command is watching", func() bool { return w.exists(".git/watching") && w.exists(".git/in") })
	w.sh("echo edited >> file; for f in .env a/.env; do echo hunter2 > ../env; mv ../env $f; done; mkdir new; echo made > new/f; mv a/old c/.env; mv b new; touch new/b/moved; sleep 0.2; touch last").ok()
	(<-ended).ok().out("edited\nmade").lacks("hunter2")
}

func TestAMoveBesideAHeldFileUnmasksNothing(t *testing.T) {
	whereHeld(t, func(w *world, run func(string) result) {
		w.withoutAFacade()
		w.sh("mkdir a b; echo hunter2 > a/.env").ok()
		run(holdANewFile + "mv a b; cat .mcp.json; ! cat b/a/.env").ok().out("mine").lacks("hunter2")
	})
}

func TestAFileIsHiddenFromAProcessThatHasMovedBesideAHeldFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t).withBranches()
	if !canHold() {
		return
	}
	w.sh("mkdir -p a/x b").ok()
	ended := make(chan result)
	go func() {
		ended <- w.run(holdANewFile+`top=$PWD; cd a/x; touch $top/.git/in
			until test -e $top/.git/written && ! test -r $top/b/x/.env; do sleep 0.01; done; cat plain; ! cat .env`, "--deny-read", "b/x/.env")
	}()
	eventually(t, "the command is in the directory", func() bool { return w.exists(".git/in") })
	w.sh("mv a/x b/x; echo readable > b/x/plain; echo hunter2 > b/x/.env; touch .git/written").ok()
	(<-ended).lacks("hunter2").ok().out("readable")
}
