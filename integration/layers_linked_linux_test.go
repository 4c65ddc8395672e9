package integration

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/text"
)

// A crowded is a world outside /tmp, for which /tmp has a mount in it and so can have no overlay.
// Its commands have $T, a directory of the host's in /tmp, and $T.mount, where the mount is.
type crowded struct {
	*world
	tmp   string
	flags []string
	// view is a process that has the mount.
	view string
}

// eachCrowded runs test one-shot and kept. The names that start with $T are its own.
func eachCrowded(t *testing.T, test func(t *testing.T, c crowded)) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		root, err := os.MkdirTemp("/var/tmp", "")
		must(t, err)
		c := crowded{&world{t: t, root: root, home: root + "/home", project: root + "/project"}, "/tmp/sbx-test-linked-" + filepath.Base(root), flags, ""}
		c.env = append(cleanEnv(c.home), "T="+c.tmp, "TMPDIR="+root)
		must(t, errors.Join(os.Mkdir(c.home, 0o755), os.Mkdir(c.project, 0o755)))
		t.Cleanup(func() {
			paths, _ := filepath.Glob(c.tmp + "*") // the pattern is valid
			for _, path := range append(paths, root) {
				removeAll(path)
			}
		})
		c.sh("git init -q; mkdir $T $T.mount").ok()
		needNetwork(t) // as a sign that namespaces can be nested here
		need(t, "nsenter")
		holder := c.command("sh", "-c", `exec bwrap --unshare-user --die-with-parent --dev-bind / / --tmpfs $T.mount sh -c 'echo mounted > $T.mount/file; echo $$; exec sleep 600'`)
		out, err := holder.StdoutPipe()
		must(t, errors.Join(err, holder.Start()))
		_, err = fmt.Fscan(out, &c.view)
		must(t, err)
		defer c.outside("sbx stop --all")
		test(t, c)
	})
}

func (c crowded) outside(code string) result {
	c.t.Helper()
	return c.exec(c.command("nsenter", "-U", "-m", "--preserve-credentials", "-t", c.view, "sh", "-ec", "cd "+c.project+"; "+code))
}

func (c crowded) inside(code string, flags ...string) result {
	c.t.Helper()
	return c.outside("sbx run " + strings.Join(append(flags, c.flags...), " ") + " -- sh -ec " + text.Quote(code))
}

func TestLinkedTmpIsWritableAndPrivate(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		c.sh("echo old > $T/a; echo gone > $T.gone").ok()
		check := c.unchanged("$T $T.gone")
		c.inside("echo new > $T.new; mkdir $T.dir; cd $T.dir; echo 'echo ran' > script; chmod +x script; ./script; rm $T.gone; cat $T/a $T.mount/file").
			ok().out("ran\nold\nmounted\n").lacks("sbx:")
		c.inside(`cat $T.new; test ! -e $T.gone; echo "$JAVA_TOOL_OPTIONS"`).ok().out("new").lacks("tmpdir")
		if r := c.inside("echo x > $T.mount/file; cat $T.mount/file"); host.capable {
			r.ok().out("x")
		}
		c.outside("cat $T.mount/file").ok().out("mounted")
		c.outside(`test ! -e $T.new; test ! -e $T.dir; cat "$(sbx cache path $T.new)"; sbx why write $T.other`).ok().out("new").out("private layer")
		c.sbx("cache", "path", c.tmp+"/a").exit(125).says("has left anything")
		c.outside("mkdir ../other; cd ../other; sbx run -c 'cat $T.gone; test ! -e $T.new'").ok().out("gone")
		check()

		// What the host makes, makes again or removes shows at the next command, and during one.
		c.sh("echo late > $T.late; echo again > $T.gone; rm -r $T").ok()
		c.inside("cat $T.late $T.gone; test ! -L $T").ok().out("late\nagain\n")
		c.outside("(until test -e ready; do sleep 0.01; done; echo during > $T.during) & sbx run " + strings.Join(c.flags, " ") +
			" -c 'touch ready; until cat $T.during; do sleep 0.02; done'").ok().out("during")

		// An allowWrite is the real place, and afterwards the entry is borrowed as before.
		c.sh("mkdir $T").ok()
		c.inside("echo real > $T/real", "--allow-write", "$T").ok()
		c.outside("sbx stop --all; cat $T/real").ok().out("real")
		c.inside("until cat $T/real; do sleep 0.05; done").ok().out("real")
	})
}

// Ballast makes an entry too large to be copied. It takes no room.
const ballast = "truncate -s 40M "

func TestLinkedTmpTakesChangesAsARealOne(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		// Each starts from a directory of its own, outside and inside.
		const show = "; (cd $D; find . ! -name fifo -printf '%p %y %m\\n' | sort; grep -rID skip . . | sort; tr -d '\\0' < $D.log || :)"
		changes := []string{
			"false > $D.log || :; echo more >> $D/sub/b", "mkdir -p $D/sub/new/dir", "cp $D/a $D/sub", "rm -r $D/sub/", "chmod 600 $D/a",
			"ln $D.log $D-second; echo more >> $D-second", "rm -r $D $D.log; mkdir $D; echo anew > $D/c", "echo more >> $D.log",
			"mv $D/a $D/sub/c", "mv $D $D.moved; echo x > $D.moved/a; mv $D.moved $D", "sed -i s/old/new/ $D/a; echo new > $D.new; mv $D.new $D.log",
			"touch $D/new; mv $D.log log; test ! -L log; cp $D/a log; mv log $D",
		}
		for _, size := range []string{"small", "large"} {
			fill := "mkdir -p $D/sub; echo old > $D/a; echo deep > $D/sub/b; ln -s a $D/link; mkfifo $D/fifo; echo old > $D.log; "
			if size == "large" && !host.gate {
				continue // which alone can remove a mount
			} else if size == "large" {
				fill += "truncate -s 17M $D/ballast $D.log; "
			}
			var native, sandboxed, again string
			for i, change := range changes {
				dir := "D=$T." + size + string(rune('a'+i))
				native += dir + "-native; " + fill + change + show + "\n"
				sandboxed, again = sandboxed+dir+"; "+change+show+"\n", again+dir+show+"\n"
				c.sh(dir + "; " + fill).ok()
			}
			want := c.sh(native + "rm -r $T.*-native*").ok().stdout
			for _, code := range []string{sandboxed, again} {
				if got := c.inside(code).ok().lacks("sbx:").stdout; got != want {
					t.Errorf("%s: got:\n%s\nwant:\n%s", size, got, want)
				}
			}
			c.sh("for D in $T." + size + "?; do grep -q old $D/a; grep -q old $D.log; test \"$(cat $D/sub/*)\" = deep; done; rm -r $T." + size + "*").ok()
		}
		c.inside("echo > $T/new", "--deny-write", "$T/new").fails()
	})
}

func TestLinkedTmpReadsAsARealOne(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		c.sh("mkdir -p $T/sub; echo old > $T/a; echo deep > $T/sub/b; ln -s a $T/link; chmod 555 $T/sub; echo old > $T.log").ok()
		entries := "$T $T.log"
		if host.capable {
			c.sh("cp -a $T $T.large; " + ballast + "$T.large/ballast $T.image").ok()
			entries += " $T.large $T.image $T.mount"
		}
		read := "find " + entries + " -printf '%p %y %m %Ts\\n' | sort; tar c " + entries + " 2>/dev/null | tar tv | cut -d' ' -f1 | sort; " +
			"du -sm --apparent-size " + entries + "; cp -r $T copy; diff -r $T copy; chmod -R u+w copy; rm -r copy"
		if got, want := c.inside(read).ok().lacks("sbx:").stdout, c.outside(read).ok().stdout; got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}

		// The host's files stay current beside a command's, which the host's changes never replace.
		c.sh("mkdir $T.big; " + ballast + "$T.big/ballast; for D in $T $T.big; do for f in a b c d; do echo old > $D/$f; done; done").ok()
		for _, dir := range []string{"D=$T; ", "D=$T.big; "} {
			c.inside(dir + "echo own > $D/a").ok()
			c.inside(dir + "cd $D; echo own > e").ok()
			c.sh(dir + "cd $D; echo host > a; echo more >> b; echo new > new; mv new c; rm d; echo late > f").ok()
			c.inside(dir + "cd $D; test ! -e d; test ! -L f; cat a b c e f").ok().out("own\nold\nmore\nnew\nown\nlate\n")
		}
		c.outside("(until test -e ready; do sleep 0.01; done; echo more >> $T.log) & sbx run " + strings.Join(c.flags, " ") +
			" -c 'exec 3< $T.log; read first <&3; touch ready; until read next <&3; do sleep 0.02; done; echo $next'").ok().out("more")

		// A directory outgrows its copy.
		c.inside("rm $T/b").ok()
		c.sh(ballast + "$T/ballast").ok()
		c.inside("cd $T; test ! -e b; cat a c; wc -c < ballast").ok().out("own\nnew\n41943040")

		c.sh("mkdir $T.huge; truncate -s 2G $T.huge/file").ok()
		if r := c.inside("echo > $T.huge/new"); host.capable {
			r.ok()
		} else {
			r.fails().says("too much to copy")
			c.inside("du " + c.tmp + ".huge").ok().says(".huge is a link")
			c.inside("du -a " + c.tmp + ".huge/.").ok().out("file").lacks("sbx:")
		}
	})
}

func TestLinkedTmpOutlastsItsHolder(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		c.sh("mkdir $T.big; " + ballast + "$T.big/ballast; for D in $T $T.big; do for f in a b c; do echo old > $D/$f; done; done; echo host > $T.file").ok()
		c.inside("for D in $T $T.big; do echo own > $D/a; rm $D/b; done").ok()
		own := strings.TrimSpace(c.outside("sbx stop --all >/dev/null; sbx cache path $T/a").ok().stdout)
		c.sh("rm ~/.local/state/sbx/holders-*/*").ok() // on which it ends
		eventually(t, "the copies have gone", func() bool { return c.sh("test -e "+filepath.Dir(own)+".file").code != 0 })
		c.sh("for D in $T $T.big; do echo new > $D/c; done").ok()
		c.inside("for D in $T $T.big; do test ! -e $D/b; cat $D/a $D/c; done; cat $T.file").ok().out("own\nnew\nown\nnew\nhost\n")
	})
}

func TestLinkedTmpKeepsHiddenPathsHidden(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		// The workspace is in /tmp now, and so is another's $TMPDIR.
		other := c.sh("mkdir $T.other; TMPDIR=$T.other sbx run -c 'echo SECRET > $TMPDIR/f; printf %s $TMPDIR/f'").ok().stdout
		c.sh("git init -q $T; echo SECRET > $T/.env; echo fine > $T.fine; echo SECRET > $T.token; mkfifo $T.fifo").ok()
		c.project = c.tmp
		const read = `host=$(dirname "$(readlink -f $T.fifo)"); test $host != /tmp || echo unlinked; for dir in /tmp $host; do for f in $T.fine $T/.env $MORE; do cat $dir${f#/tmp} || :; done; done`
		c.inside("echo real > file; MORE="+other+"; "+read+"; ! echo > $host${T#/tmp}/file; ! echo > .git/hooks/pre-commit", "--deny-read", ".env").
			ok().out("fine\nfine\n").lacks("SECRET").lacks("unlinked")
		c.sh("cat file").ok().out("real")
		if host.gate {
			c.inside("echo > $T.new").ok()
		}
	})
}

func TestLinkedTmpStaysWritableBesideHiddenEntries(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		c.sh("echo SECRET > $T.token; echo fine > $T.fine; mkfifo $T.fifo").ok()
		c.inside("cat $T.token").ok().out("SECRET") // which leaves a copy
		denies := "--deny-read $T.token --deny-read $T.absent --deny-read $T.dir/key"
		const read = `host=$(dirname "$(readlink -f $T.fifo)"); for dir in /tmp $host; do for f in $T.fine $T.token $T.absent $T.dir/key; do cat $dir${f#/tmp} || :; done; done`
		c.inside("echo > $T.new; "+read, denies).ok().out("fine\nfine\n").lacks("SECRET")
		c.outside("sbx why write $T.new " + denies).ok()
		// They are replaced, or appear, during a command.
		const change = "echo SECRET > $T.next; mv $T.next $T.token; echo SECRET > $T.absent; mkdir $T.dir; echo SECRET > $T.dir/key; echo late > $T.late"
		c.outside("(until test -e ready; do sleep 0.01; done; " + change + ") & sbx run " + denies + " " + strings.Join(c.flags, " ") + " -c " +
			text.Quote("touch ready; until cat $T.late; do "+read+"; done; "+read)).ok().out("late").lacks("SECRET")
		c.inside(read, denies).ok().out("fine").lacks("SECRET")
	})
}

func TestTmpIsWritableWithNoGate(t *testing.T) {
	need(t, "python3")
	eachCrowded(t, func(t *testing.T, c crowded) {
		if !host.capable {
			return // there is no overlay to reach beneath
		}
		c.write("ungated.json", `{"sandbox": {"filesystem": {"placeholders": true}, "network": {"allowAllUnixSockets": true}}}`)
		c.sh("echo SECRET > $T.token; echo kept > $T.kept; " + ballast + "$T/ballast").ok()
		const connect = `python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' $T/socket`
		flags := []string{"--settings", "ungated.json", "--deny-read", c.tmp + ".token", "--deny-read", c.tmp + ".absent", "--deny-write", c.tmp + ".kept"}
		// With an overlay on the whole, and with a mount in the way of that.
		whole := func(code string, flags ...string) result { return c.run(code, append(flags, c.flags...)...) }
		for _, run := range []func(string, ...string) result{whole, c.inside} {
			for range 2 { // the server starts again
				l, err := net.Listen("unix", c.tmp+"/socket")
				must(t, err)
				run("echo > $T/new; echo > $T.new; "+connect+"; ! cat $T.token; ! echo > $T.kept; cat $T.kept", flags...).ok().out("kept").lacks("SECRET")
				l.Close()
			}
			run(connect, flags...).fails()
			c.sh("test ! -e $T/new; sbx stop --all; rm ~/.local/state/sbx/holders-*/*").ok()
		}
	})
}

func TestLinkedTmpIsExplainedByItsOwnPaths(t *testing.T) {
	need(t, "python3")
	eachCrowded(t, func(t *testing.T, c crowded) {
		c.inside("sbx why write $T/new").ok().out("private layer").lacks(".host")
		if !host.sockets {
			return
		}
		l, err := net.Listen("unix", c.tmp+".socket")
		must(t, err)
		defer l.Close()
		connect := `python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' ` + c.tmp + ".socket"
		c.inside(connect).fails().says("blocked connect " + c.tmp + ".socket").lacks(".host")
		c.write("listed.json", `{"sandbox": {"network": {"allowUnixSockets": ["`+c.tmp+`.socket"]}}}`)
		c.inside(connect, "--settings", "listed.json").ok()
	})
}

func TestLinkedTmpIsSharedWithTheAgentsTools(t *testing.T) {
	eachCrowded(t, func(t *testing.T, c crowded) {
		c.write("~/.claude/settings.json", `{"permissions": {"allow": ["Read", "Edit"]}}`)
		c.sh("echo host > $T/host").ok()
		defer c.unchanged("$T")()
		c.inside("echo command > $T.log").ok()
		leads := func(tool, path string) string {
			to, _ := c.hook("claude", toolEvent(tool, fields{"file_path": path})).is("allow", "").input["file_path"].(string)
			return to
		}
		c.sh("cat " + leads("Read", c.tmp+".log")).ok().out("command")
		// A file that no command has changed is read where it is, until the agent comes to edit the workspace's copy.
		copied := filepath.Join(filepath.Dir(leads("Read", c.tmp+".log")), filepath.Base(c.tmp), "host")
		if r := c.hook("claude", toolEvent("Read", fields{"file_path": copied})); r.input["file_path"] == c.tmp+"/host" && c.sh("test -f "+copied).code == 0 {
			t.Error("a read of the copy was sent to the host's file")
		}
		c.sh("echo tool > " + leads("Write", c.tmp+"/new")).ok()
		c.inside("cat $T/new $T/host").ok().out("tool\nhost\n")
	})
}

func TestAllSocketsLeaveTmpWritable(t *testing.T) {
	w, tmp := layered(t)
	need(t, "python3")
	w.sh("mkdir -p $T/deep ~/.cache").ok()
	const connect = `python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' `
	all := []string{"--settings", `{"sandbox": {"network": {"allowAllUnixSockets": true}}}`}
	s := w.session(all...)
	for _, path := range []string{tmp + "/deep/socket", w.path("~/.cache/s")} {
		l, err := net.Listen("unix", path)
		must(t, err)
		defer l.Close()
		s.comesToGive(connect+path+" 2>/dev/null && echo connected", "connected")
	}
	defer w.unchanged("$T")()
	w.bothWays(func(flags ...string) {
		w.run(connect+"$T/deep/socket", flags...).fails()
		flags = append(flags, all...)
		w.run("echo > $T/deep/private; cd $T/deep; "+connect+"socket", flags...).ok().lacks("sbx:")
		w.run(connect+"$T/deep/socket", append(flags, "--deny-read", tmp+"/deep/socket")...).fails()
		w.run(`python3 -c 'import os, socket, sys
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); socket.socket(socket.AF_UNIX).connect(sys.argv[1]); os.remove(sys.argv[1])' $T/own`, flags...).ok()
	})
}

func TestWhyAgreesWithARunAboutTmp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	path := "/tmp/sbx-test-why-" + filepath.Base(w.root)
	for _, path := range []string{path, "/var" + path, w.path("~/.m2"), w.path("~/.config/new")} {
		create := "mkdir "
		if differs(t) {
			create = "touch "
		}
		if why, run := w.sbx("why", "write", path), w.run(create+path); (why.code == 0) != (run.code == 0) {
			t.Errorf("%s: why says %s, and a run: %d %s", path, why.stdout, run.code, run.stderr)
		}
	}
}

func TestADirectoryThatACommandMadeShowsWhatTheHostAdds(t *testing.T) {
	w, _ := layered(t)
	w.bothWays(func(flags ...string) {
		for _, dir := range []string{"$T/a", "~/.cache/tool"} {
			dir = "D=" + dir + strings.Join(flags, "") + "; "
			w.sh(dir + "mkdir -p $D/sub $D/quiet; touch $D/old $D/sub/old $D/quiet/old $D/again").ok()
			const list = "cd $D; find . -type f | sort | xargs"
			w.run(dir+"rm -r $D; mkdir -p $D/sub $D/quiet; touch $D/own", flags...).ok()
			w.run(dir+list, flags...).ok().out("./own\n").lacks("old")
			for change, want := range map[string]string{"touch $D/sub/late": "./sub/late", "touch $D/late $D/again": "./again ./late ./own"} {
				w.sh(dir + "sleep 0.02; " + change).ok()
				eventually(t, change+" shows", func() bool { return strings.Contains(w.run(dir+list, flags...).ok().lacks("old").stdout, want) })
			}
			w.run(dir+"rm -r $D; test ! -e $D", flags...).ok()
			w.sh(dir + "cat $D/old $D/sub/old $D/late").ok()
		}
	})
}
