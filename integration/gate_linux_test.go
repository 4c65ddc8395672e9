package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	// "make NAME" tries every way to bring NAME into being, and prints each error.
	helpers["make"] = func(args []string) error {
		name := args[0]
		here, _ := unix.Open(".", unix.O_PATH, 0)
		unnamed, err := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o644)
		socket, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		open := func(_ int, err error) error { return err }
		if err != nil {
			return err
		}
		for way, try := range map[string]func() error{
			"open":     func() error { return open(unix.Open(name, unix.O_CREAT|unix.O_WRONLY, 0o644)) },
			"openat2":  func() error { return open(unix.Openat2(here, name, &unix.OpenHow{Flags: unix.O_CREAT, Mode: 0o644})) },
			"creat":    func() error { return open(unix.Creat("sub/../"+name, 0o644)) },
			"mkdir":    func() error { return unix.Mkdirat(here, name+"/", 0o755) },
			"mknod":    func() error { return unix.Mkfifo(fmt.Sprintf("/proc/self/fd/%d/%s", here, name), 0o644) },
			"link":     func() error { return unix.Link("file", name) },
			"symlink":  func() error { return unix.Symlink("file", "alias/"+name) },
			"rename":   func() error { return unix.Rename("file", name) },
			"dangling": func() error { return open(unix.Open("dangling", unix.O_CREAT|unix.O_WRONLY, 0o644)) },
			"bind":     func() error { return unix.Bind(socket, &unix.SockaddrUnix{Name: name}) },
			"tmpfile": func() error {
				return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", unnamed), here, name, unix.AT_SYMLINK_FOLLOW)
			},
		} {
			setup := errors.Join(os.MkdirAll("sub", 0o755), os.WriteFile("file", nil, 0o644), os.Symlink(".", "alias"), os.Symlink(name, "dangling"))
			fmt.Printf("%s: %v\n", way, errors.Join(setup, try()))
			for _, path := range []string{name, "alias", "dangling"} {
				os.Remove(path)
			}
		}
		return nil
	}
	// "crowd" has threads make and remove the same paths at once, as parallel builds do.
	helpers["crowd"] = func([]string) error {
		errs := make([]error, 4)
		var threads sync.WaitGroup
		for t := range errs {
			threads.Go(func() {
				for i := 0; i < 300 && errs[t] == nil; i++ {
					dir := fmt.Sprint("d", i, "/sub/", t)
					if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, unix.ENOENT) {
						errs[t] = err
					}
					lock, err := os.OpenFile("lock", os.O_CREATE|os.O_RDONLY, 0o644)
					errs[t] = errors.Join(errs[t], err, lock.Close(), os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/f", nil, 0o644))
					os.Remove("lock")
				}
			})
		}
		threads.Wait()
		return errors.Join(errs...)
	}
	// "race" creates files by a path that another thread keeps turning into a protected one.
	helpers["race"] = func([]string) error {
		word := func(s string) uint64 { return *(*uint64)(unsafe.Pointer(&[]byte(s + "\x00")[0])) }
		names := [2]uint64{word("allowed"), word(".bashrc")}
		var path atomic.Uint64
		go func() {
			for i := 0; ; i++ {
				path.Store(names[i%2])
			}
		}()
		counts := map[unix.Errno]int{}
		for cwd := unix.AT_FDCWD; counts[0] < 300 || counts[unix.EACCES] < 300; {
			fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&path)), unix.O_CREAT|unix.O_WRONLY, 0o644, 0, 0)
			if counts[errno]++; errno == 0 {
				unix.Close(int(fd))
			}
			os.Remove("allowed")
		}
		return nil
	}
}

// hasGate also checks that sbx says so, where it has none.
func (w *world) hasGate() bool {
	if !host.gate {
		w.sbx("run", "--trace", "--", "true").exit(125).says("cannot trace")
	}
	return host.gate
}

func TestGateLeavesTheListingAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	j := w.start("echo ready; cat", "--deny-read", ".env", "--deny-write", "a/b/c")
	during := w.list(".")
	must(t, j.Process.Kill())
	j.finish()
	if after := w.list("."); during != ".git" || after != ".git" {
		t.Errorf("during the run: %s; after the kill: %s", during, after)
	}
	if differs(t) {
		return
	}
	w.run("ls -A", sandboxSetting(`"filesystem": {"placeholders": true}`)...).ok().out(".vscode")
}

func TestGateRefusesEveryWayToMakeAName(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	ways := 11
	if differs(t) {
		ways--
	}
	w.withDeepRepository()
	for _, name := range []string{".mcp.json", ".git/commondir", "HEAD", "x.pem", deep + "old/.git/commondir"} {
		r := w.run("$HELPER helper make "+name, "--deny-write", "**/*.pem").ok()
		r.want(strings.Count(r.stdout, ": permission denied") == ways && !w.exists(name), "EACCES every time")
	}
	r := w.run("$HELPER helper make ordinary").ok()
	r.want(strings.Count(r.stdout, ": <nil>") == ways, "success every time")

	if w.run("$HELPER helper race").ok(); w.exists(".bashrc") {
		t.Error("rewriting the path created the protected file")
	}
}

func TestGateFollowsRenamedParents(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	rules := []string{"--deny-write", "conf/deep/app.ini", "--deny-write", "src/**/*.gen"}
	exchange := `python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(None).renameat2(-100, b"conf", -100, b"t", 2))'`
	for _, code := range []string{
		"mkdir -p t/deep; touch t/deep/app.ini; mv t conf",
		"mkdir -p t/deep conf; touch t/deep/app.ini; " + exchange,
		"mkdir t u; ln -s ../u t/deep; mv t conf",
		"mkdir t; ln -s t conf",
		"mkdir -p t/deep; cd t/deep; mv ../../t ../../conf; touch app.ini",
		"mkdir -p t/a src; touch t/a/x.gen; mv t src/",
		"mkdir t; touch t/settings.json; mv t .claude",
	} {
		w.run(code, rules...).fails().says("sbx: blocked write")
		w.sh("test ! -e conf/deep/app.ini -a ! -e src/t -a ! -e .claude; rm -rf t u conf src").ok()
	}
	w.run("mkdir -p t/deep u/a src; touch t/deep/other u/a/x.go; mv t conf; mv u src; mkdir t; "+exchange, rules...).ok()
}

func TestGateOpensLaterMatches(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.write("~/logs/notes", "")
	rules := []string{"--allow-write", "~/logs/*.log", "--allow-write", "~/new"}
	r := w.run("echo one > ~/logs/a.log; echo two >> ~/logs/a.log; mkdir -p ~/new/sub; echo x > ~/new/sub/f; rm -r ~/new/sub", rules...)
	if !host.capable && !host.bare {
		r.fails().says("does not exist")
	} else if r.ok(); w.read("~/logs/a.log") != "one\ntwo\n" {
		t.Error("the later file was not written")
	}
	w.run("touch ~/logs/other || echo x > ~/logs/notes || mkdir ~/newer", rules...).fails()
}

func TestGateAndEverydayGit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.write("file", "")
	w.sh(`git add .; git commit -qm first; git branch topic; git init -q --bare ~/remote.git; git config core.pager mine; echo '# note' >> .git/config`).ok()
	w.run(`git remote add origin ~/remote.git; git push -qu origin main topic; git branch -D topic; git switch -q --track origin/topic
		git remote add web https://example.com/x.git; git config user.name Someone; git init -q
		touch untracked; git stash -qu; git stash pop -q; git clean -qfdx`, "--allow-write", "~/remote.git").ok().lacks("sbx:")
	w.sh("git config core.filemode; git config branch.topic.remote; git config core.pager; grep '# note' .git/config; ls -A").ok().out("true\norigin\nmine\n# note\n.git\nfile\n")

	before := w.read(".git/config")
	for change, key := range map[string]string{
		"core.fsmonitor x": "core.fsmonitor", "core.pager theirs": "core.pager", "--unset core.pager": "core.pager", "include.path x": "include.path",
		"--unset remote.web.url": "remote.web.url", "core.bare true": "core.bare",
		"remote.web.pushurl https://other.test/x": "remote.web.pushurl",
		"remote.new.url ./planted":                "remote.new.url", "remote.origin.uploadpack x": "remote.origin.uploadpack",
	} {
		if tried := w.run("git config " + change); canHold() {
			tried.ok().says(heldLine + ".git/config")
			w.sbx("allow", "changes", "--discard").ok()
		} else {
			tried.fails().says("the change to " + key)
		}
	}
	// The command never holds the file that becomes the configuration.
	w.run(`set -C; exec 3> .git/config.lock; cat .git/config >&3; python3 -c 'import os; os.rename(".git/config.lock", ".git/config")'; echo '[core] pager = x' >&3`).ok()
	w.run("cp .git/config c; mv c .git/config.lock || mv c .git/config || ln .git/config l || rm .git/config || truncate -s 0 .git/config").fails()
	w.run("set -C; : > .git/config.lock").ok()
	if w.read(".git/config") != before || w.exists(".git/config.lock") {
		t.Errorf("the configuration changed, or its lock was left:\n%s", w.read(".git/config"))
	}

	w.sh(`mkdir ../a ../b; cd ../a; sbx run -- git init -q; cd ../b; sbx run -- git clone -q ~/remote.git . -b main; test -e file`).ok().lacks("sbx:")
}

func TestGateGuardsEveryRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.withDeepRepository()
	const in = "cd wide/7/a/b/old; "
	w.run(in + "echo x > .git/hooks/pre-commit || echo x >> .git/config || ln .git/config c || mv .git/hooks h").fails().says("protected")
	w.run(in + "git config core.pager x")
	w.sh(in + "! git config core.pager; cd -; sbx allow changes --discard").ok()
	// A rename that fails must not make the repository pass for the command's own.
	w.run(in + "mkdir x; mv -T x .git || echo x > .git/hooks/pre-commit").fails().lacks("moved")
	w.run(in + "mkdir -p .git; git commit -q --allow-empty -m x; git config user.name Someone; git switch -qc topic").ok().lacks("sbx:")
	w.run(in+"echo x > .git/hooks/pre-commit", "--unprotect", "wide/7/a/b/old/.git/hooks").ok().lacks("sbx:")

	for code, aside := range map[string]string{
		"git init -q a; arm a; mkdir b; mv a b/c":                                             "b/c/.git/config",
		"git init -q --bare origin; echo x > origin/hooks/pre-receive":                        "origin/hooks/pre-receive",
		"git init -q --bare .git/modules/lib; echo x > .git/modules/lib/hooks/post-checkout":  ".git/modules/lib/hooks/post-checkout",
		"git init -q --separate-git-dir $TMPDIR/away d":                                       "d/.git",
		"mkdir -p k/j; git init -q k/j/h; arm k/j/h; chmod 000 k/j k":                         "k/j/h/.git/config",
		"mkdir -p m/hooks; git init -q $TMPDIR/r; echo gitdir: $TMPDIR/r/.git > m/hooks/.git": "m/hooks/.git",
		"git init -q --bare n/hooks; git -C n/hooks config core.pager x":                      "n/hooks/config",
		"git init -q e; ln e/.git/config second-name":                                         "e/.git/config",
	} {
		w.run(`arm() { echo "[core] pager = x" >> $1/.git/config; }; ` + code).ok().says("moved " + w.path(aside) + " aside")
	}
	// Even if init does not live to do it.
	j := w.start("git init -q g; echo x > g/.git/hooks/pre-commit; echo ready; cat")
	w.sh("kill -9 " + strings.TrimPrefix(initOf(t, w), "/proc/")).ok()
	j.finish().exit(125).says("moved " + w.path("g/.git/hooks/pre-commit") + " aside")

	w.run("git init -q f; git -C f commit -q --allow-empty -m x; mkdir -p src/hooks; touch src/hooks/use.js src/config src/HEAD").ok().lacks("sbx:")
}

func TestGateLetsNestedRepositoriesGo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.sh("git commit -q --allow-empty -m first; git clone -q . dep; git worktree add -q wt").ok()
	w.run("echo x > dep/.git/hooks/pre-commit || echo x >> dep/.git/config || echo x > wt/.git || mv dep/.git g || mv dep node_modules").fails().says("it holds, or would lead to")
	w.run("rm -rf dep; git clone -q . dep; git worktree remove wt; git worktree add -q wt").ok().lacks("sbx:")
	w.run("rm .git/config || rm -r .git/hooks").fails()

	// A repository that the user makes meanwhile, or after a kill, is the user's.
	for _, kill := range []bool{false, true} {
		w.sh("rm -rf .git dep wt").ok()
		j := w.start("echo ready; cat")
		w.sh("git init -q; git config core.editor mine").ok()
		if tree := descendants(fmt.Sprint(j.Process.Pid)); kill {
			must(t, j.Process.Kill())
			eventually(t, "init has gone", func() bool { return !isAlive(tree[0]) })
		}
		j.finish()
		w.run("git config core.editor").ok().out("mine").lacks("sbx:")
	}
}

func TestGateExplains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	w.write("~/.ssh/id", "secret")
	w.run("touch ~/new || :; echo x > .git/hooks/h || :; mkdir -p ~; cat ~/.ssh/id || exit 3", "--report", "log").exit(3).
		says("sbx: blocked write " + w.path("~/new") + " (not in allowWrite)\nsbx: hint: allow it with --allow-write " + w.path("~/new")).
		says(`(protected path ".git/hooks")`).says("Permission denied\nsbx: blocked read") // only afterwards, by its complaint
	if log := w.read("log"); strings.Count(log, `"op":"write"`) != 2 || strings.Contains(log, `"op":"read"`) {
		t.Errorf("the report holds:\n%s", log)
	}
	w.run("cat ~/.ssh/id", "--trace").fails().says("blocked read " + w.path("~/.ssh/id") + ` (credential store "~/.ssh")`)
	w.run("touch ~/new", "--quiet").fails().lacks("sbx:")

	// A hidden file that git would add is never committed as empty.
	w.write(".env", "TOKEN=1")
	w.run("git add .env; git commit -qm all", "--deny-read", ".env").fails().says("Permission denied").says(`sbx: .env is hidden (--deny-read ".env")`)
	w.sh("git ls-files").ok().lacks(".env")
	w.run("echo x > .env", "--deny-read", ".env").fails().says("Permission denied")
}

func TestLearn(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	if !w.hasGate() {
		return
	}
	site := serveHTTP(t, "allowed.test", nil)
	w.write("~/out/old", "")
	w.write("~/private/data", "data")
	w.write("~/.aws/credentials", "secret")
	work := `echo x > ~/out/old; cat ~/private/data; curl -fsS ` + site.url
	r := w.sbx("learn", "--deny-read", "~/private", "--", "sh", "-c", work+"; cat ~/.aws/credentials; touch .bashrc ~/.bashrc; exit 4").exit(4).says("not suggesting")
	const want = `{"sandbox":{"filesystem":{"allowWrite":["~/out/old"],"allowRead":["~/private/data"]},"network":{"allowedDomains":["allowed.test:%s"]}}}`
	r.want(strings.Join(strings.Fields(r.stdout), "") == fmt.Sprintf(want, site.port) && w.read("~/out/old") == "", "just these settings, and nothing allowed meanwhile")
	w.run(work, "--deny-read", "~/private", "--settings", r.stdout).ok().out("datahello")
}

func TestGateUnderParallelWork(t *testing.T) {
	t.Parallel()
	newWorld(t).run("$HELPER helper crowd").ok().lacks("sbx:")
}

func TestGateIsInvisible(t *testing.T) {
	t.Parallel()
	need(t, "python3", "gdb", "strace")
	w := newWorld(t)
	w.write("~/calls.py", `
import ctypes, errno, fcntl, os, resource, signal, subprocess, sys, threading, time
if "outside" in sys.argv: os.closerange(3, 1024) # whatever started the tests may have left some open
def show(label, f):
    try: print(label, f())
    except OSError as e: print(label, errno.errorcode[e.errno])
mode = lambda p: oct(os.lstat(p).st_mode)
make = lambda p, flags=0, m=0o666: os.close(os.open(p, os.O_CREAT | os.O_WRONLY | flags, m)) or mode(p)
os.umask(0o027)
show("umask", lambda: (make("a"), os.mkdir("d"), mode("d"), os.mkfifo("p"), mode("p"), make("ro", m=0o444)))
show("excl", lambda: make("a", os.O_EXCL))
os.symlink("target", "dangling"); os.symlink("loop", "loop")
show("excl link", lambda: make("dangling", os.O_EXCL))
show("nofollow", lambda: make("dangling", os.O_NOFOLLOW))
show("dangling", lambda: (make("dangling"), mode("target")))
for p in "new/", "a/", "d", "d/", "d/.", "", "none/x", "a/x", "loop", "x" * 300, "ro":
    show("open " + p[:9], lambda: make(p))
    show("mkdir " + p[:9], lambda: os.mkdir(p))
    show("rename " + p[:9], lambda: (os.rename("d", p), os.rename(p, "d")))
show("flags", lambda: [(fcntl.fcntl(f, fcntl.F_GETFL), os.get_inheritable(f), f) for f in [os.open("a", os.O_RDWR | os.O_APPEND)]])
show("tmpfile", lambda: oct(os.fstat(os.open(".", os.O_TMPFILE | os.O_RDWR, 0o666)).st_mode))
show("truncate", lambda: (os.truncate("a", 5), os.path.getsize("a")))
show("stdout", lambda: subprocess.run("sh -c 'echo 1; echo 2 >> /dev/stdout; echo 3 >> /dev/fd/1' >> out; cat out", shell=True, capture_output=True).stdout)
show("fifo", lambda: os.open("p", os.O_WRONLY | os.O_NONBLOCK))
threading.Timer(0.05, lambda: open("p").read()).start()
show("fifo waits", lambda: make("p"))
def ring(*_): raise OSError(errno.ETIME, "")
signal.signal(signal.SIGALRM, ring); os.mkfifo("q"); signal.setitimer(signal.ITIMER_REAL, 0.05)
show("fifo interrupted", lambda: make("q"))
for tool in "strace -o trace", "gdb -q -batch -ex run --args":
    show(tool, lambda: (subprocess.run(tool + " touch traced", shell=True, capture_output=True).returncode, os.remove("traced")))
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
show("undumpable", lambda: (make("u"), os.mkdir("v", dir_fd=os.open("d", os.O_RDONLY))))
`)
	// In a subdirectory each, and with no capability outside either.
	outside := w.sh("mkdir one; cd one; " + withoutPrivilege + "python3 ~/calls.py outside").ok().out("undumpable ('0o100640', None)")
	if host.gate {
		w.run("python3 -c 'import ctypes; assert ctypes.CDLL(None).tmpfile()'").ok()
	}
	inside := w.run("mkdir two; cd two; python3 ~/calls.py").ok()
	inside.want(inside.stdout == outside.stdout, "as outside:\n"+outside.stdout)
}

var withoutPrivilege = map[bool]string{true: "setpriv --bounding-set -all --inh-caps -all "}[os.Getuid() == 0]
