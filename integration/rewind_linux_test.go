package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onSmallDisk runs shell code with a tmpfs of 2 MiB at dir, in a mount namespace of its own.
func (w *world) onSmallDisk(dir, code string) result {
	w.t.Helper()
	if !isolated {
		skip(w.t, "no mount namespace can be made here")
	}
	need(w.t, "unshare")
	must(w.t, os.MkdirAll(dir, 0o755))
	return w.exec(w.command("unshare", "-rm", "sh", "-ec", `mount -t tmpfs -o size=2m small "$0"; cd "$PWD"
		refused() { "$@" && exit 1; test $? = 125; }
		`+code, dir))
}

func TestCheckpointOnAFullDisk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.onSmallDisk(w.path("~/.local"), `
		echo first > f; sbx checkpoint
		echo second > f; for n in 1 2 3 4; do head -c 700k /dev/urandom > big$n; done; cksum f big* > ~/sums
		used=$(find ~/.local -type f | wc -l)
		refused sbx checkpoint
		refused sbx rewind --yes
		cksum f big* | cmp - ~/sums
		test $(find ~/.local -type f | wc -l) = $used

		rm big*; sbx checkpoint
		cat /dev/zero > ~/.local/filler || true
		echo third > f
		refused sbx checkpoint
		sbx diff 1; sbx checkpoint verify; sbx checkpoint prune --keep 1
		rm ~/.local/filler
		sbx rewind --yes; cat f`).ok().
		says("cannot record a checkpoint").says("nothing was restored").says("the disk is full").out("-first\n+third").out("\nsecond\n")
}

func TestRewindOnAFullDisk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.onSmallDisk(w.project, `
		echo good > a; head -c 900k /dev/urandom > big; echo good > z; cksum a big z > ~/sums
		sbx checkpoint
		echo bad | tee a big z > /dev/null
		mkdir node_modules; head -c 1500k /dev/urandom > node_modules/filler
		refused sbx rewind --yes
		test "$(cat a big z; ls -A)" = "$(printf '%s\n' good bad bad a big node_modules z)"

		echo meanwhile > note; rm node_modules/filler
		sbx rewind --yes
		cksum a big z | cmp - ~/sums
		sbx rewind --yes
		test "$(cat a big z)" = "$(printf '%s\n' bad bad bad)"
		sbx rewind --yes 3 -- note; cat note`).ok().
		says("stopped part of the way: no space left").out("Finishing the interrupted rewind to checkpoint 1").out("meanwhile")
}

func TestRewindAsksOnTheTerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("echo old > f; sbx checkpoint; echo new > f").ok()
	c := w.console()
	if out := c.output("yes | sbx rewind"); !strings.Contains(out, "no terminal to ask on") {
		t.Fatal(out)
	}
	for _, answer := range []string{"n\r", "\r", "\x04", "\x03"} {
		c.enter("sbx rewind > /dev/null").expect("revert   f")
		c.expect("[y/N] ")
		c.send(answer).expect(prompt)
		w.mustHold("f", "new\n")
	}

	// What was typed before the plan was shown is no answer.
	c.send("sbx rewind 1\ny\n").expect("[y/N] ")
	w.sh("echo later > g; sbx checkpoint").ok() // the question holds nobody up
	c.send("y\r").expect("g changed while you were being asked")
	c.expect(prompt)
	w.mustHold("f", "new\n")

	c.enter("sbx rewind 1").expect("[y/N] ")
	c.send("y\r").expect("Rewound to checkpoint 1")
	w.mustHold("f", "old\n")
}

func TestDiffOnATerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const attack = "\x1b]0;title\a\u009b2J\u202e"
	w.sbx("checkpoint", "-m", attack).ok()
	w.write("name"+attack, "\tline"+attack+"\r\n")
	must(t, os.Symlink(attack, w.path("link")))
	c := w.console()
	if out := c.output("sbx diff"); !strings.Contains(out, "\x1b[32m+\tline\\x1b]0;title") {
		t.Errorf("no coloured line in %q", out)
	}
	for _, command := range []string{"diff", "diff --stat", "checkpoint list", "rewind --yes"} {
		if out := c.output("NO_COLOR=1 sbx " + command); strings.ContainsAny(out, "\a\u009b\u202e") || strings.Contains(out, "\x1b]") || !strings.Contains(out, "title") {
			t.Errorf("sbx %s printed %q", command, out)
		}
	}
}

func TestCheckpointShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Each name is read, so this takes long and little room.
	w.write("huge", strings.Repeat("x", 16<<20))
	for i := range 8191 {
		must(t, os.Link(w.path("huge"), w.path(fmt.Sprint("link", i))))
	}
	c := w.console()
	c.enter("sbx checkpoint '" + checkpointSetting(`"maxSizeMB": 2000000`) + "'").expect("sbx: reading changes")
	c.expect("of 128.0 GiB")
	c.send("\x03").expect(prompt)
}

func TestRewindBesideARunningSandbox(t *testing.T) {
	t.Run("by default", func(t *testing.T) { rewindBesideASandbox(t, false) })
	if !differs(t) {
		t.Run("with placeholders", func(t *testing.T) { rewindBesideASandbox(t, true) })
	}
}

func rewindBesideASandbox(t *testing.T, placeholders bool) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/.config/sbx/settings.json", fmt.Sprintf(`{"sandbox": {"filesystem": {"placeholders": %t}}}`, placeholders))
	w.sh("echo old | tee f .env").ok()
	before := w.picture()
	w.sbx("checkpoint").ok()
	w.sh("echo new | tee f .env").ok()
	j := w.start(`echo evil > .git/commondir || true; echo ready; read go
		cat f; cat .env || echo hidden; { rmdir .mcp.json; echo evil > .mcp.json; } || echo protected`, "--deny-read", ".env")
	if placeholders && (!w.exists(".mcp.json") || !w.exists(".git/commondir")) {
		t.Fatal("the run has left nothing to disregard")
	}
	w.sbx("checkpoint").ok()
	w.sbx("diff", "1").ok().lacks(".mcp.json")
	w.sbx("rewind", "--yes", "1", "--deny-read", ".env").exit(125).says("left .env as it is").lacks(".mcp.json")
	_, err := j.stdin.Write([]byte("\n"))
	must(t, err)
	for _, want := range []string{"old", "hidden", "protected"} {
		if got := j.line(); got != want {
			t.Fatalf("the command says %q, want %q", got, want)
		}
	}
	j.finish()

	w.sbx("rewind", "--yes", "2").ok()
	if names := w.list("."); names != ".env .git f" || w.exists(".git/commondir") {
		t.Fatalf("what was there only for the run has come back: %s; %s", names, w.list(".git"))
	}
	w.sbx("rewind", "--yes", "1").ok()
	w.picture().mustBe(t, before)
}

func TestRewindAndSockets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("f", "mine")
	serveUnix(t, w.path("old.sock"))
	before := w.picture()
	w.sbx("checkpoint").ok()
	must(t, os.Remove(w.path("f")))
	serveUnix(t, w.path("f"))
	must(t, unix.Mkfifo(w.path("fifo"), 0o600))
	w.sbx("diff").ok().out("# f: new socket").out("# fifo: new FIFO")
	w.sbx("rewind", "--yes").ok()
	w.picture().mustBe(t, before)
}

func TestRewindAndOtherOwners(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if os.Getuid() == 0 {
		w.sh("mkdir d; echo x > d/f; chown -R 4243:4244 d; chmod 4755 d/f; sbx checkpoint; rm -r d; sbx rewind --yes; stat -c '%u:%g %a' d d/f").ok().
			out("4243:4244 755\n4243:4244 4755\n")
		return
	}
	// Only root can make a file that the user cannot read, but too deep a folder is treated alike.
	w.sh("mkdir -p " + strings.Repeat("d/", 520) + "; echo old > f").ok()
	w.sbx("checkpoint").ok().says("passed over")
	w.write(strings.Repeat("d/", 520)+"f", "unrecorded")
	w.write("f", "new")
	w.sbx("diff").ok().says("passed over")
	w.sbx("rewind", "--yes").ok()
	w.mustHold("f", "old\n")
	w.mustHold(strings.Repeat("d/", 520)+"f", "unrecorded")
}
