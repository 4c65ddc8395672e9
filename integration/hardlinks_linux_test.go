package integration

import "testing"

func TestHardLinksToFilesOutsideAreCopied(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	const file = "node_modules/p/index.js"
	python := func(code string) string { return `python3 -c 'import os; f = "` + file + `"; ` + code + `'` }
	for name, c := range map[string]struct{ change, want string }{
		"overwritten":        {"echo new > " + file, "new"},
		"appended to":        {"printf er >> " + file, "older"},
		"truncated":          {python(`os.truncate(f, 2)`), "ol"},
		"with no links":      {python(`os.write(os.open(f, os.O_WRONLY | os.O_NOFOLLOW), b"O")`), "Old"},
		"made executable":    {"chmod +x " + file + "; test -x " + file, "old"},
		"by its descriptor":  {python(`os.fchmod(os.open(f, os.O_RDONLY), 0o755)`) + "; test -x " + file, "old"},
		"by a second name":   {"ln " + file + " second; echo new > second; mv second " + file, "new"},
		"side by side":       {"for i in 1 2 3 4; do printf x >> " + file + " & done; wait", "oldxxxx"},
		"once it has gone":   {"exec 3< " + file + "; rm " + file + "; ! echo new > /dev/fd/3; echo own > " + file, "own"},
		"after a false name": {"ln " + file + " second; echo x >> twin; rm second; echo new > " + file, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			if !w.hasGate() {
				return
			}
			w.sh("mkdir -p ~/store node_modules/p; printf old > ~/store/file; chmod 644 ~/store/file; ln ~/store/file " + file + "; echo > one; ln one twin").ok()
			w.run(c.change).ok()
			w.has(file, c.want)
			w.sh(`test "$(cat ~/store/file; stat -c ' %a' ~/store/file)" = "old 644"; test "$(ls -A node_modules/p)" = index.js`).ok()
		})
	}
}

func TestHardLinksInAnAllowedDirectory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.sh("cd; mkdir out store; echo old | tee store/a store/b out/own; ln store/a out/a; ln out/own out/twin; ln store/b named").ok()
	w.run("cd; echo new | tee out/a out/own named", "--allow-write", "~/out", "--allow-write", "~/named").quiet()
	// A rule that names the file itself allows the change under all its names.
	w.sh("cd; cat out/a store/a out/twin store/b").ok().out("new\nold\nnew\nnew\n")
}

func TestHardLinksWithinTheWorkspaceStayLinked(t *testing.T) {
	t.Parallel()
	w := newWorld(t).stopKeptAtEnd()
	const setUp, change = "rm -rf a b c d; mkdir d; echo 1 > a; ln a d/b", "echo 2 >> a; ln a c; echo 3 >> c; chmod 600 d/b; cat d/b; stat -c '%h %a' a"
	w.sh(setUp).ok()
	want := w.sh(change).ok().stdout
	for _, flags := range [][]string{nil, keep} {
		w.sh(setUp).ok()
		if got := w.run(change, flags...).quiet().stdout; got != want {
			t.Errorf("with %q got %q, and outside %q", flags, got, want)
		}
	}
}

func TestAHardLinkDoesNotOpenAProtectedFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.sh("echo mine > .git/hooks/pre-push; ln .git/hooks/pre-push hook; echo mine > .envrc; ln .envrc env").ok()
	w.run("echo new > hook; echo new > env").quiet()
	for name, want := range map[string]string{"hook": "new", "env": "new", ".git/hooks/pre-push": "mine", ".envrc": "mine"} {
		w.has(name, want)
	}
}
