package integration

import (
	"bufio"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layered returns a world with a name in the host's /tmp to itself, which commands have as $T.
// Nothing is there yet. It skips the test on the hosts that have no layer there.
func layered(t *testing.T) (w *world, tmp string) {
	t.Parallel()
	if !host.capable || !host.gate {
		t.Skip("this kind of host has no layer on a /tmp that holds the home directory")
	}
	w = newWorld(t)
	tmp = "/tmp/sbx-test-" + filepath.Base(scratch) + "-" + filepath.Base(w.root)
	w.env = append(w.env, "T="+tmp)
	t.Cleanup(func() {
		for _, path := range []string{tmp, "/var" + tmp} {
			removeAll(path)
		}
	})
	return w, tmp
}

// A session is a shell in a sandbox that stays while the test changes things around it.
type session struct {
	t   testing.TB
	in  io.Writer
	out *bufio.Reader
}

func (w *world) session(flags ...string) *session {
	w.t.Helper()
	cmd := w.command(sbxPath, slices.Concat([]string{"run", "--quiet"}, flags, []string{"--", "sh"})...)
	in, err := cmd.StdinPipe()
	must(w.t, err)
	out, err := cmd.StdoutPipe()
	must(w.t, err)
	must(w.t, cmd.Start())
	w.t.Cleanup(func() {
		in.Close()
		_ = cmd.Wait() // its last line may have failed
	})
	s := &session{w.t, in, bufio.NewReader(out)}
	s.gives("echo ready", "ready")
	return s
}

// run returns what the code prints, on one line.
func (s *session) run(code string) string {
	s.t.Helper()
	_, err := io.WriteString(s.in, "{ "+code+"; } 2>&1 </dev/null | tr '\\n' ' '; echo\n")
	must(s.t, err)
	line, err := s.out.ReadString('\n')
	must(s.t, err)
	return strings.TrimSpace(line)
}

func (s *session) gives(code, want string) {
	s.t.Helper()
	if got := s.run(code); !strings.Contains(got, want) {
		s.t.Fatalf("%s: got %q, want %q", code, got, want)
	}
}

func (s *session) comesToGive(code, want string) {
	s.t.Helper()
	eventually(s.t, code+" gives "+want, func() bool { return s.run(code) == want })
}

// fingerprint describes every file beneath the directories, but for sbx's own.
func (w *world) fingerprint(dirs string) string {
	w.t.Helper()
	return w.sh("find " + dirs + ` -name sbx -prune -o -type d -printf '%p %m\n' -o -printf '%p %m %s %n %T@ %C@\n' | sort`).ok().stdout
}

// unchanged returns a check that nothing beneath the directories has changed since.
func (w *world) unchanged(dirs string) (check func()) {
	w.t.Helper()
	before := w.fingerprint(dirs)
	return func() {
		w.t.Helper()
		if after := w.fingerprint(dirs); after != before {
			w.t.Errorf("the host's files were changed.\nBefore:\n%s\nAfter:\n%s", before, after)
		}
	}
}

func TestLayerOnTmpIsWritableAndPrivate(t *testing.T) {
	w, tmp := layered(t)
	w.sh("mkdir -p $T/dir; echo old > $T/out.log; echo kept > $T/dir/a; echo gone > $T/b").ok()
	defer w.unchanged("$T")()
	w.run(`false > $T/out.log || :; echo "[$(cat $T/out.log)]"`).ok().out("[]").lacks("sbx:")
	w.run("echo more >> $T/dir/a; chmod 600 $T/dir/a; rm $T/b; echo new > /var$T; git init -q $T/repo; mv $T/repo $T/moved; mkdir d; mv d $T").ok().lacks("sbx:")
	w.run("cat $T/dir/a /var$T; test ! -e $T/b; test -d $T/moved/.git/hooks").ok().out("kept\nmore\nnew\n")
	w.sh(`test ! -e /var$T; cat "$(sbx cache path /var$T)"`).ok().out("new")
	w.sbx("cache", "path", tmp+"/b").exit(125).says("has left anything")
	w.run(`echo "[$JAVA_TOOL_OPTIONS]"`).ok().out("[]")

	// Another workspace has the host's files, and cannot see this one's.
	w.sh("mkdir ../other; cd ../other; sbx run -c 'cat $T/out.log $T/b; test ! -e /var$T'").ok().out("old\ngone\n")
	w.sh(`own=$(sbx cache path /var$T); cd ../other; sbx run cat "$own"`).fails()

	w.sbx("why", "write", tmp+"/x").ok().out("private layer")
	w.sbx("why", "write", tmp+"/x", "--deny-write", tmp).exit(1)
	w.run("echo > $T/x", "--deny-write", tmp).fails()
	w.write("lines", "allow write "+tmp+"/x\ndeny write "+tmp+"/out.log\n")
	w.sbx("test", "lines").ok()
	w.sbx("test", "lines", "--allow-write", tmp).exit(1)
}

func TestWhatTheHostMakesAgainInTmpShowsAgain(t *testing.T) {
	w, _ := layered(t)
	w.sh("echo first > $T").ok()
	w.run("rm $T").ok()
	w.run("cat $T").fails()
	w.sh("sleep 0.02; echo second > $T").ok()
	w.run("cat $T").ok().out("second")
}

func TestLayerLeavesRealPlacesInTmpAlone(t *testing.T) {
	w, tmp := layered(t)
	// The workspace and the home directory are both in /tmp.
	w.run("echo real > file").ok()
	w.sh("cat file").ok().out("real")
	for _, path := range []string{"~/sandbox-probe", "../beside", ".git/hooks/pre-commit"} {
		w.run("touch " + path).fails()
	}
	w.run("git config --global user.name x").fails()

	// What an earlier command has left at a name does not get in the way of the real one.
	w.run("echo private > $T").ok()
	w.sh("mkdir $T").ok()
	w.run("echo one > $T/a", "--allow-write", tmp).ok()
	w.run("echo two > $T/b", "--allow-write", "/tmp").ok()
	w.run("echo three > /var$T", "--allow-write", "/var"+tmp).ok()
	w.sh("cat $T/a $T/b /var$T").ok().out("one\ntwo\nthree\n")
}

func TestRepositoriesInLayersAreNotReachedFromOutside(t *testing.T) {
	w, _ := layered(t)
	// Nothing outside finds it, so it is left as it is.
	w.run("for d in $T ~/.cache/r; do git init -q $d; git -C $d config core.pager x; done").ok().lacks("sbx:")
	w.run("git -C $T config core.pager").ok().out("x")
	for _, dir := range []string{"$T", "~/.cache/r"} {
		own := w.sh(`printf %s "$(sbx cache path ` + dir + `)"`).ok().stdout
		w.run("mkdir -p sub; echo gitdir: " + own + "/.git > sub/.git").ok().says("moved " + w.path("sub/.git"))
		for _, remote := range []string{own, own + "/link/../../../../../../../../elsewhere"} {
			w.run("git remote add a " + remote).says(".git/config")
			w.sh("! git config remote.a.url; sbx allow changes --discard").ok()
		}
	}
	w.run("git remote add a " + w.path("../elsewhere")).ok()
}

func TestLayerDoesNotOpenAStreamsFile(t *testing.T) {
	w, _ := layered(t)
	w.sh("mkdir $T; printf 'one\\ntwo\\n' > $T/in").ok()
	check := w.unchanged("$T")
	w.sh("(sbx run -c 'read line'; cat) < $T/in").ok().out("two").lacks("one")
	// The first has the file through the layer. For the rest the layer has another.
	for _, code := range []string{"echo x > /dev/stdin", "echo y > /dev/stdin", "chmod 777 /dev/stdin", "truncate -s 0 /dev/stdin"} {
		w.sh("sbx run -c '" + code + " || :' < $T/in").ok()
	}
	check()
	w.sh("sbx run -c 'cat /dev/stdin > /dev/stdout' < $T/in > $T/out; cat $T/out").ok().out("one\ntwo")
}

func TestLayersAreSharedByAWorkspacesSandboxes(t *testing.T) {
	w, _ := layered(t)
	w.sh("mkdir -p $T/deep ~/.cache/tool").ok()
	s := w.session()
	for _, dir := range []string{"$T", "~/.cache/tool"} {
		// Each has been looked for in vain, which an overlay remembers.
		s.gives("cat "+dir+"/a "+dir+"/late", "No such file")
		w.run("echo one > " + dir + "/a").ok()
		s.gives("cat "+dir+"/a; echo two > "+dir+"/a", "one")
		w.run("cat " + dir + "/a").ok().out("two")

		s.gives("(setsid flock "+dir+"/lock sleep 100 >/dev/null 2>&1 &); while flock -n "+dir+"/lock true; do :; done; echo held", "held")
		w.run("flock -n " + dir + "/lock true").fails()
		w.run("flock -n " + dir + "/other true").ok()

		w.sh("echo host > " + dir + "/late").ok()
		w.run("cat " + dir + "/late").ok().out("host")
	}
	s.gives("cat $T/deep/late", "No such file")
	w.sh("echo first > $T/deep/late").ok()
	s.comesToGive("cat $T/deep/late", "first")
	w.sh("echo second > $T/new; mv $T/new $T/deep/late").ok()
	s.comesToGive("cat $T/deep/late", "second")

	w.run("mkdir ~/.config/new; echo state > ~/.config/new/file").ok()
	s.comesToGive("cat ~/.config/new/file", "state")
	w.run("rm -r ~/.config/new").ok()
	s.comesToGive("test -e ~/.config/new || echo gone", "gone")
	w.sbx("cache", "clear").exit(125).says("is using them")
}

func TestLayersKeepHiddenPathsHidden(t *testing.T) {
	w, tmp := layered(t)
	for _, dir := range []string{tmp, w.path("~/.cache/tool"), w.path("~/.m2")} {
		w.env = append(w.env, "D="+dir)
		w.sh("mkdir -p $D/keys/public; echo SECRET > $D/token; echo SECRET > $D/keys/a; echo fine > $D/keys/public/a").ok()
		s := w.session("--deny-read", dir+"/token", "--deny-read", dir+"/later", "--deny-read", dir+"/sub/later")
		s.gives("echo own > $D/own; cat $D/own", "own")
		s.gives("cat $D/token", "Permission denied")
		s.gives("ln $D/token $D/copy; mv $D/token $D/copy; mv $D $D.moved; rm $D/later; echo > $D/later", "Permission denied")
		w.sh("echo SECRET > $D/next; mv $D/next $D/token; mkdir $D/sub; echo SECRET | tee $D/later $D/sub/later; echo seen > $D/control").ok()
		w.run("true").ok() // which brings every sandbox's layers up to date
		if got := s.run("cat $D/control $D/token $D/copy $D/later $D/sub/later $D.moved/token"); strings.Contains(got, "SECRET") || !strings.HasPrefix(got, "seen") {
			t.Errorf("in %s: got %q", dir, got)
		}
		// What is opened again is the host's own, and stays read-only.
		flags := []string{"--deny-read", dir + "/keys", "--allow-read", dir + "/keys/public"}
		w.run("cat $D/keys/public/a; cat $D/keys/a", flags...).fails().out("fine").lacks("SECRET")
		w.run("echo x > $D/keys/public/a", flags...).fails()
		w.run("cat $D/keys/a", "--deny-read", dir+"/keys/*").fails().lacks("SECRET")
		w.sh("cat $D/keys/public/a").ok().out("fine")
	}
	w.run("ls ~/.cache/sbx/layers-1/*/").fails()
}

func TestLayersKeepTheHostsSocketsClosed(t *testing.T) {
	w, tmp := layered(t)
	need(t, "python3")
	l, err := net.Listen("unix", tmp)
	must(t, err)
	defer l.Close()
	const connect = `python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' $T`
	w.sh(connect).ok()
	w.run(connect).fails()
	w.run(connect+"; echo > /var$T; echo > $T.private", "--settings", `{"sandbox": {"network": {"allowUnixSockets": ["`+tmp+`"]}}}`).ok()
	w.run(connect, "--settings", `{"sandbox": {"network": {"allowAllUnixSockets": true}}}`).ok()
	w.run(`rm $T; python3 -c 'import socket, sys
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); socket.socket(socket.AF_UNIX).connect(sys.argv[1])' $T`).ok()
	w.sh(connect + "; test ! -e $T.private").ok()
}

func TestNewToolsKeepState(t *testing.T) {
	w, _ := layered(t)
	w.write("~/.config/old/settings", "mine")
	w.write("~/.local/share/old/data", "mine")
	check := w.unchanged("~/.config ~/.local/share")
	const dirs = "~/.config/new ~/.local/share/new ~/.local/state/new ~/.m2 $XDG_RUNTIME_DIR/new"
	w.run("for d in " + dirs + "; do mkdir -p $d/sub; echo kept > $d/sub/file; done; stat -c %a $XDG_RUNTIME_DIR").ok().out("700").lacks("sbx:")
	w.run("for d in " + dirs + "; do cat $d/sub/file; done").ok().out(strings.Repeat("kept\n", 5))
	w.sh("test ! -e ~/.local/state/new; test ! -e ~/.m2; mkdir ../other; cd ../other; sbx run -c 'test ! -e ~/.config/new'").ok()
	for _, code := range []string{
		"touch ~/.config/old/x", "rm -r ~/.local/share/old", "touch ~/.config/file", "ln -s /tmp ~/.config/link",
		"mkdir ~/.config/git", "mkdir ~/.config/gcloud", "mkdir ~/.new", "mkdir ~/.local/bin",
	} {
		w.run(code).fails()
	}
	w.run("mkdir ~/.config/denied", "--deny-write", "~/.config/denied").fails()
	w.run("cat ~/.config/new/sub/file", "--deny-read", "~/.config/new").fails().lacks("kept")
	w.run("cat ~/.config/new/sub/file", "--settings", `{"sandbox": {"filesystem": {"placeholders": true}}}`).ok().out("kept")
	check()

	// A directory that the user makes is theirs, also in a sandbox that is running.
	s := w.session()
	w.write("~/.config/late/settings", "mine")
	s.comesToGive("cat ~/.config/late/settings", "mine")
	s.gives("echo x > ~/.config/late/settings || echo refused", "refused")
	// The workspace's version of a store goes on top of the one that the user comes to have.
	w.write("~/.m2/sub/other", "mine")
	w.run("cat ~/.m2/sub/file ~/.m2/sub/other").ok().out("kept\nmine")
	w.run("mkdir ~/.config/granted", "--allow-write", "~/.config/granted").ok()
	w.sh("test -d ~/.config/granted; cat ~/.config/late/settings").ok().out("mine")
}

func TestRuntimeDirLeadsToListedSockets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("../run/listed/socket", "")
	w.write("../run/other/socket", "")
	w.env = append(w.env, "XDG_RUNTIME_DIR="+w.path("../run"))
	w.run("touch $XDG_RUNTIME_DIR/own; ls $XDG_RUNTIME_DIR", "--settings", `{"sandbox": {"network": {"allowUnixSockets": ["`+w.path("../run/listed/socket")+`"]}}}`).
		ok().out("listed\nown\n").lacks("other")
	w.run("touch $XDG_RUNTIME_DIR/real", "--allow-write", w.path("../run")).ok()
	if got := w.list("../run"); got != "listed other real" {
		t.Errorf("the user's own directory holds %s", got)
	}
}

func TestCacheShowsClearsAndExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// With a closed directory, as Go's modules are.
	const fill = `sbx run -c 'd=${GOMODCACHE:-~/go/pkg/mod}/m; mkdir -p $d; head -c 3000000 /dev/zero > $d/f; chmod 555 $d; echo > $TMPDIR/f'`
	w.sh(fill + "; for d in deleted unused recent; do mkdir ../$d; (cd ../$d; " + fill + "); done; rmdir ../deleted").ok()
	w.sbx("cache").ok().out("2.9 MiB").out("$TMPDIR")
	if all := w.sbx("cache", "--all").ok().out("/deleted").out("/unused"); host.capable { // elsewhere each has copies of the host's /tmp too
		all.out(" 11.")
	}
	w.sbx("cache", "purge").exit(125).says("clear, prune")

	// A cache from before there were records gets its full time.
	w.write("~/.cache/sbx/0123456789abcdef/npm/file", "")
	w.sh(`cd ~/.cache/sbx/layers-1; touch -d '31 days ago' $(grep -l /unused *.workspace); touch -d '8 days ago' .pruned $(grep -l -e /deleted -e /recent *.workspace)`).ok()
	w.run("true").ok()
	eventually(t, "two workspaces have expired", func() bool {
		// A workspace's record goes after its files.
		return w.sh("cd ~/.cache/sbx; grep -ls -e /unused -e /deleted layers-1/*.workspace || :; ls -A . layers-1 | grep trash").stdout == ""
	})
	w.sbx("cache", "--all").ok().out("/recent").out("/project").out("0123456789abcdef").lacks("/deleted").lacks("/unused")
	w.sh("rmdir ../recent; sbx cache prune").ok().out("/recent").lacks("/project")

	w.sbx("cache", "clear").ok()
	w.run(`test ! -e ${GOMODCACHE:-~/go/pkg/mod}/m; test ! -e $TMPDIR/f`).ok()
	w.sh(fill + "; sbx cache clear --all").ok()
	if entries, _ := os.ReadDir(w.path("~/.cache/sbx")); len(entries) != 1 {
		t.Errorf("left: %v", entries)
	}
}

func TestAKeptSandboxFollowsItsLayers(t *testing.T) {
	w, tmp := layered(t)
	t.Cleanup(func() { w.sbx("stop", "--all") })
	kept := func(code string, flags ...string) result { return w.run(code, append(flags, "--keep", "k")...) }
	w.sh("mkdir -p $T ~/.cache/tool").ok()
	for _, dir := range []string{"$T", "~/.cache/tool"} {
		// Each command finds at once what has come since the last one looked for it.
		kept("echo kept > " + dir + "/a; ! cat " + dir + "/b " + dir + "/host").ok()
		w.run("cat " + dir + "/a; echo one-shot > " + dir + "/b").ok().out("kept")
		w.sh("echo host > " + dir + "/host").ok()
		kept("cat " + dir + "/b " + dir + "/host").ok().out("one-shot\nhost\n").lacks("sbx:")
	}
	w.run("mkdir ~/.config/new; echo state > ~/.config/new/file").ok()
	kept("cat ~/.config/new/file; mkdir ~/.local/share/new; echo [$JAVA_TOOL_OPTIONS$GOCACHE]").ok().out("state\n[]")

	// The user comes to have a store, and then makes it anew.
	for _, content := range []string{"first", "second"} {
		w.sh("rm -rf ~/.m2; mkdir ~/.m2; echo " + content + " > ~/.m2/host").ok()
		kept("cat ~/.m2/host; echo > ~/.m2/own").ok().out(content)
	}
	kept("echo real > $T/real", "--allow-write", tmp).ok()
	kept("echo private > $T/real").ok()
	kept("cat $T/host", "--deny-read", tmp+"/host").fails()
	w.sh("cat $T/real; ls $T ~/.cache/tool ~/.m2 | grep -c -e '^[ab]$' -e own || :").ok().out("real\n0\n")
	w.sbx("cache", "clear").exit(125).says("sbx stop")
}
