package integration

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// hold starts a program that prints a line once it has its files open, and keeps them until release is called.
func (w *world) hold(name string, args ...string) (release func()) {
	w.t.Helper()
	cmd := w.command(name, args...)
	stdin, err := cmd.StdinPipe()
	must(w.t, err)
	stdout, err := cmd.StdoutPipe()
	must(w.t, err)
	must(w.t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(w.t, err)
	return func() {
		stdin.Close()
		_, _ = io.Copy(io.Discard, stdout)
		must(w.t, cmd.Wait())
	}
}

func TestRewindWhileSQLiteHasAFileOpen(t *testing.T) {
	need(t, "python3")
	const open = `import sqlite3, sys
db = sqlite3.connect("app.db", isolation_level=None)
db.executescript(sys.argv[1])
print(db.execute("select count(*) from t").fetchone()[0], "rows", flush=True)
sys.stdin.read()`
	for name, prefix := range map[string][]string{"outside": {"python3"}, "in a sandbox": {sbxPath, "run", "--", "python3"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.exec(w.command("python3", "-c", open, "pragma journal_mode=wal; create table t(x)")).ok()
			w.sh("echo old | tee f g; sbx checkpoint; echo new | tee f g").ok()
			release := w.hold(prefix[0], append(prefix[1:], "-c", open, "insert into t values(1)")...)
			w.sbx("rewind", "--yes", "1").exit(125).out("app.db-wal: python3").says("nothing was restored").says("open for writing")
			w.mustHold("f", "new\n")
			w.sbx("rewind", "--yes", "1", "--", "g").ok().lacks("app.db")
			release()
			w.sbx("rewind", "--yes", "1").ok()
			w.exec(w.command("python3", "-c", open, "")).ok().out("0 rows")
		})
	}
}

func TestRewindNamesOpenFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("echo old | tee read log; sbx checkpoint; echo new > read").ok()
	defer w.hold("sh", "-c", "exec 3< read 4>> log; echo; cat")()
	// A reader loses nothing, and nor does the writer of a file that stays.
	w.sh("sbx rewind --yes 1").ok().out("read: sh (process").lacks("log")
	w.mustHold("read", "old\n")

	w.write("log", "new\n")
	w.sbx("rewind", "--yes", "1").exit(125).says("has log open for writing")
	w.sbx("rewind", "--yes", "--force", "1").ok().out("log: sh (process")
	w.mustHold("log", "old\n")

	w.write("read", "new\n")
	defer w.hold("sh", "-c", "exec 3>> read; echo; cat")()
	c := w.console()
	c.enter("sbx rewind 1").expect("writes to it")
	c.expect("[y/N] ")
	c.send("y\r").expect("Rewound to checkpoint 1")

	w.sh("{ sbx rewind --yes 1; :; } > output").ok() // its own does not count
}

func TestCheckpointOfAMappedFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	f, err := os.OpenFile(w.write("db", "0"), os.O_RDWR, 0)
	must(t, err)
	memory, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	must(t, f.Close())
	memory[0] = '1'
	w.sh("sleep 0.05; sbx checkpoint").ok()
	memory[0] = '2'
	var fs unix.Statfs_t
	if must(t, unix.Statfs(w.project, &fs)); fs.Type == unix.TMPFS_MAGIC || fs.Type == unix.OVERLAYFS_SUPER_MAGIC {
		w.sh("touch db").ok() // the documented exceptions
	}
	w.sbx("rewind", "--yes").exit(125).says("has db open for writing")
	must(t, unix.Munmap(memory))
	w.sbx("rewind", "--yes").ok()
	w.mustHold("db", "1")
}

func TestRewindOfExtendedAttributes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Version 2, then the tag, permissions and ID of the owner, the group, the mask and the others.
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x04\x00\x00\x00\xff\xff\xff\xff" +
		"\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	set := func(name, attr, value string) { must(t, unix.Setxattr(w.path(name), attr, []byte(value), 0)) }
	attrs := func() (all []string) {
		for _, name := range []string{"d", "d/shared", "d/plain", "tagged"} {
			for _, attr := range []string{"user.tag", "system.posix_acl_access", "system.posix_acl_default"} {
				value := make([]byte, 100)
				n, _ := unix.Getxattr(w.path(name), attr, value)
				all = append(all, string(value[:max(n, 0)]))
			}
		}
		return all
	}
	w.sh("mkdir d; echo old | tee d/shared d/plain tagged").ok()
	set("d/shared", "system.posix_acl_access", acl) // without it, the mode would let the group in
	set("d", "system.posix_acl_default", acl)
	set("tagged", "user.tag", "old")
	before, want := w.picture(), attrs()
	w.sh("sleep 0.05; sbx checkpoint; sbx checkpoint").ok() // the second has them from the cache

	set("tagged", "user.tag", "new")
	set("d", "user.tag", "new")
	w.sbx("diff").ok().out("# tagged: extended attributes changed")
	for _, damage := range []string{"echo new | tee d/shared d/plain", "rm -r d tagged"} {
		w.sh(damage + "; sbx rewind --yes 2").ok()
		if w.picture().mustBe(t, before); !slices.Equal(attrs(), want) {
			t.Fatalf("after %s, the attributes are %q, want %q", damage, attrs(), want)
		}
	}
}

// Two files that a program writes in turn are recorded as a pair that existed, or are named.
func TestCheckpointOfFilesThatBelongTogether(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("a", "0\n")
	w.write("m/large", strings.Repeat("x", 8<<20)) // it is read between the two
	w.write("z", "0\n")
	stop := w.keepRunning("echo $n > ~/n; mv ~/n a; echo $n > ~/n; mv ~/n z; sleep 0.0$((n%2*3))")
	named := w.sbx("checkpoint").ok().stderr != ""
	stop()
	if r := w.sbx("rewind", "--yes", "1").ok(); named {
		r.says("as read while being written")
	} else {
		w.sh("test $(($(cat a) - $(cat z))) -le 1; test $(cat a) -ge $(cat z)").ok()
	}
}

// Reading the holes of this file would take longer than any test may.
func TestCheckpointOfASparseFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const look = `stat -c %s disk; head -c 5 disk; dd if=disk bs=1 skip=500000000000 count=6 status=none; test $(du -k disk | cut -f1) -lt 100`
	w.sh(`printf start > disk; printf middle | dd of=disk bs=1 seek=500000000000 status=none; truncate -s 1T disk`).ok()
	w.sbx("checkpoint").ok()
	w.sh("printf wrong | dd of=disk bs=1 seek=500000000000 conv=notrunc status=none").ok()
	w.sbx("rewind", "--yes").ok().out("revert   disk")
	w.sh(look).ok().out("1099511627776\nstartmiddle")
	w.sbx("diff", "1").ok().lacks("disk")
	w.sbx("checkpoint", "verify").ok()
	w.sbx("checkpoint", "prune").ok().out("Removed 0").lacks("GiB")
}

func TestPromptWithMoreThanACheckpointHolds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.config/sbx/settings.json", `{"sandbox": {"checkpoints": {"maxSizeMB": 1}}}`)
	prompt := func() result {
		return w.sh(`printf '{"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": "%s", "prompt": "go"}' "$PWD" | sbx hook claude`).ok()
	}
	w.sh("echo old > f; truncate -s 11G sparse").ok()
	prompt().lacks("checkpoint")
	w.write("video", strings.Repeat("v", 2<<20))
	prompt().out("checkpoint 2 does not cover video")
	w.sh("echo new | tee f video sparse").ok()
	w.sbx("checkpoint", "list").ok().out("(partial) go")
	w.sbx("rewind", "--yes").ok().says("does not cover video")
	w.sh("cat f video; stat -c %s sparse").ok().out("old\nnew\n11811160064\n")
}

// useStore gives the project the checkpoints of a fixture.
func (w *world) useStore(fixture, format string) {
	w.t.Helper()
	w.sbx("checkpoint", "list").ok()
	w.sh("cd " + scratch + "; cp -R testdata/" + fixture + "/. " + filepath.Dir(w.storeFile("records"))).ok()
	w.write(storeDir+"/format", format)
}

// testdata/store-2 is never written again: every later version must restore it.
func TestRewindFromAStoreOfFormat2(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.useStore("store-2", "sbx checkpoints 2\n")
	w.sh("rm -r .git; mkdir node_modules; echo new | tee video node_modules/untracked").ok()
	w.sbx("checkpoint", "verify").ok()
	w.sbx("rewind", "--yes").ok().says("does not cover video")
	w.sh("cat node_modules/tracked node_modules/untracked video").ok().out("old\nnew\nnew\n")
	w.mustHold("holes", strings.Repeat("\x00", 8192)+"end\n")
	tag := make([]byte, 3)
	if _, err := unix.Getxattr(w.path("holes"), "user.tag", tag); string(tag) != "old" {
		t.Errorf("the attribute is %q: %v", tag, err)
	}
}

// testdata/store-1-busy is from the release. Its checkpoint has git's locks, a
// branch whose commit was written too late to be recorded, and a file with a hole.
func TestRewindFromABusyRepositoryInFormat1(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.useStore("store-1-busy", "sbx checkpoints 1\n")
	w.sh(`export GIT_AUTHOR_DATE='1000000000 +0000' GIT_COMMITTER_DATE='1000000000 +0000'
		for n in 1 2 3; do ` + commitAnother + `; done; { head -c 8192 /dev/zero; echo end; } > holes`).ok()
	w.sbx("checkpoint", "verify").ok()
	w.sbx("diff", "--stat").ok().lacks("holes")
	w.mustHold(storeDir+"/format", "sbx checkpoints 1\n")

	w.sh("rm holes; sbx rewind --yes; git log --format=%s").ok().out("2\n1\n").lacks("3\n2\n")
	w.mustHold("holes", strings.Repeat("\x00", 8192)+"end\n")
	w.mustBeWhole(".")
	w.mustHold(storeDir+"/format", "sbx checkpoints 2\n")
	w.sbx("checkpoint", "verify").ok()
}
