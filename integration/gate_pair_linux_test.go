package integration

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Agents run commands in parallel, each in a sandbox of its own.

func init() {
	const rounds = 4000
	// "maker KIND NAME" keeps making NAME in "t", by way of a descriptor, until "done" appears.
	helpers["maker"] = func(args []string) error {
		for {
			if _, err := os.Stat("done"); err == nil {
				return nil
			}
			dir, err := unix.Open("t", unix.O_PATH, 0)
			if err != nil {
				continue
			}
			if args[0] == "file" {
				if fd, err := unix.Openat(dir, args[1], unix.O_CREAT|unix.O_WRONLY, 0o644); err == nil {
					unix.Close(fd)
					_ = unix.Unlinkat(dir, args[1], 0)
				}
			} else { // puts a link where the other has just seen a directory
				_ = unix.Symlink("x", "link")
				_ = unix.Renameat2(unix.AT_FDCWD, "link", unix.AT_FDCWD, "t", unix.RENAME_EXCHANGE)
				_ = unix.Renameat2(unix.AT_FDCWD, "link", unix.AT_FDCWD, "t", unix.RENAME_EXCHANGE)
			}
			unix.Close(dir)
		}
	}
	// "mover DEST NAME" keeps moving a new "t" to DEST, and says whether that was a link or held NAME there.
	helpers["mover"] = func(args []string) error {
		defer os.WriteFile("done", nil, 0o644) //nolint:errcheck // or the test runs out of time
		moved := false
		for i := 0; i < rounds || !moved; i++ {
			_ = unix.Mkdir("t", 0o755)
			if unix.Rename("t", args[0]) != nil {
				continue
			}
			moved = true
			_, err := os.Readlink(args[0])
			if _, inErr := os.Lstat(args[0] + "/" + args[1]); err == nil || inErr == nil {
				os.Stdout.WriteString("slipped through\n")
				return nil
			}
			_ = unix.Rmdir(args[0])
		}
		os.Stdout.WriteString("held\n")
		return nil
	}
}

func TestTwoSandboxesCannotRaceARule(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ kind, dest, name, rule string }{
		{"file", "src/t", "x.gen", "src/**/*.gen"},
		{"file", "src/.claude", "settings.json", "none"},
		{"link", "src/conf", "app.ini", "src/conf/app.ini"},
	} {
		t.Run(c.kind+" "+c.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			if !w.hasGate() {
				return
			}
			w.write("src/file", "")
			flags := []string{"--quiet", "--deny-write", c.rule}
			maker := w.start("echo ready; $HELPER helper maker "+c.kind+" "+c.name, flags...)
			w.run("$HELPER helper mover "+c.dest+" "+c.name, flags...).ok().out("held")
			maker.finish().ok()
		})
	}
}

func TestTwoSandboxesCannotHideARepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	const in = "cd " + deep + "; "

	// One arms its own, and the other moves it away from where it was made.
	j := w.start(in + "git init -q new; echo x > new/.git/hooks/pre-commit; echo ready; cat")
	w.run(in + "mv new hidden").ok()
	j.finish().ok().says("moved " + w.path(deep+"hidden/.git/hooks/pre-commit"))

	// The other puts the user's where the first has made one.
	j = w.start(in + "git init -q new; echo ready; cat; echo x > new/.git/hooks/pre-commit")
	w.run(in + "rm -rf new; mv old new").ok()
	j.finish().fails().lacks("moved")
	w.sh(in + "test -e new/.git/hooks/pre-push -a ! -e new/.git/hooks/pre-commit").ok()

	// One takes what the other has written for the user's, and writes it again after that has been swept.
	const risky = `echo '[submodule "x"] update = !id' > .gitmodules`
	first := w.start(risky + "; echo ready; cat")
	j = w.start("touch .gitmodules; echo ready; cat; " + risky)
	first.finish().ok().says("moved")
	j.finish().ok().says("moved")

	// One keeps a file open, which the other makes a repository's configuration.
	j = w.start(in + `exec 3> file; echo ready; cat; echo '[core] pager = x' >&3`)
	w.run(in + "git init -q third; mv file third/.git/config").ok()
	if j.finish().ok(); strings.Contains(w.sh(in+"git -C third config --local -l || :").ok().stdout, "pager") {
		t.Error("the configuration was written after it had been checked")
	}
}
