package integration

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// These are about what namespaces and mounts give bubblewrap's sandboxes, and the Landlock back end must make up for.
// They pin that back end, so that they try it on every host that could have it.

func newBareWorld(t *testing.T) *world {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	if !host.gate { // such a host lacks Landlock or a listener, and the refusal is all that there is to test
		w.run("touch ran", sandboxSetting(`"backend": "landlock"`)...).exit(125).says("the Landlock back end cannot run here")
		t.SkipNow()
	} else if !host.bare {
		w.write("~/.config/sbx/settings.json", `{"sandbox": {"backend": "landlock"}}`)
	}
	return w
}

// tries prints, for each line of Python, "ok" or the name of its error.
const tries = `
import ctypes, errno, fcntl, os, resource, signal, socket, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
def c(result):
    if result == -1: raise OSError(ctypes.get_errno(), "")
    return result
for line in sys.argv[1:]:
    try: exec(line); print("ok")
    except OSError as e: print(errno.errorcode[e.errno])
`

// try runs each line of Python, after the words of prefix, and wants the same outcome of all. "refused" is any error.
func (w *world) try(prefix []string, want string, lines ...string) {
	w.t.Helper()
	r := w.exec(w.under(subject{prefix: prefix}, slices.Concat([]string{"python3", "-c", tries}, lines)...)).ok()
	outcomes := strings.Fields(r.stdout)
	r.want(len(outcomes) == len(lines), "an outcome for each line")
	for i, got := range outcomes {
		if got != want && (want != "refused" || got == "ok") {
			w.t.Errorf("%v %s: got %s, want %s\n%s", prefix, lines[i], got, want, r.stderr)
		}
	}
}

func inside(flags ...string) []string {
	return slices.Concat([]string{sbxPath, "run"}, flags, []string{"--"})
}

// eachSandbox calls test with the flags of a one-shot sandbox, and of a kept one.
func (w *world) eachSandbox(test func(flags ...string)) {
	w.t.Cleanup(func() { w.sbx("stop", "bare") })
	test()
	test("--keep", "bare")
}

func TestBareMetadata(t *testing.T) {
	w := newBareWorld(t)
	changes := func(path string) []string {
		lines := []string{
			`os.chmod(P, 0o640)`, `os.chmod(FD, 0o644)`, `os.chown(P, -1, os.getgid())`, `os.lchown(P, -1, -1)`, `os.chown(FD, os.getuid(), -1)`,
			`os.utime(P, (1, 2))`, `os.utime(FD, ns=(3, 4))`, `os.utime(P)`, `c(libc.utimes(P.encode(), None))`,
			`os.setxattr(P, "user.a", b"1")`, `os.setxattr(FD, "user.b", b"12")`, `os.removexattr(P, "user.a")`, `os.removexattr(FD, "user.b")`,
			`f = FD; fcntl.ioctl(f, 0x40086602, fcntl.ioctl(f, 0x80086601, bytes(8)))`, // FS_IOC_SETFLAGS, with those that it has
			`os.chmod("/proc/self/fd/%d" % FD, 0o644)`, `os.truncate(P, 1)`, `os.open(P, os.O_RDONLY | os.O_TRUNC)`,
		}
		for i := range lines {
			lines[i] = strings.NewReplacer("FD", fmt.Sprintf("os.open(%q, 0)", path), "(P", fmt.Sprintf("(%q", path)).Replace(lines[i])
		}
		return lines
	}
	stat := func(path string) (st unix.Stat_t) {
		must(t, unix.Stat(path, &st))
		st.Atim = unix.Timespec{}
		return st
	}
	w.try(nil, "ok", changes(w.write("~/control", "text"))...)
	w.eachSandbox(func(flags ...string) {
		w.try(inside(flags...), "ok", changes(w.write("ordinary", "text"))...)
		for _, name := range []string{"~/outside", ".git/hooks/pre-commit", ".envrc"} {
			before := stat(w.write(name, "text"))
			if w.try(inside(flags...), "refused", changes(w.path(name))...); stat(w.path(name)) != before {
				t.Errorf("%s has changed", name)
			}
		}
		// Each leaves the file as it is, should it be let through.
		w.try(inside(flags...), "EROFS", `os.chown("/dev/null", -1, -1)`, `os.chown(os.open("/dev/null", os.O_RDWR), -1, -1)`, `os.chown("/proc/version", -1, -1)`)
	})
	w.run(`touch -d 2001-02-03T04:05:06.7 a; cp -p a b; ln -s a l; touch -h -d 2002-01-01 l; stat -c %y a b l`).ok().
		out("2001-02-03 04:05:06.700000000 +0000\n2001-02-03 04:05:06.700000000 +0000\n2002-01-01")
	w.sh("mkdir ~/empty").ok()
	w.try(inside("--allow-write", "~/empty"), "refused", `os.rmdir(os.path.expanduser("~/empty"))`, `os.rename(os.path.expanduser("~/empty"), "moved")`)
}

func TestBareHidesByName(t *testing.T) {
	w := newBareWorld(t)
	w.write("~/.ssh/id_key", "SECRET")
	w.write("sub/.env", "SECRET")
	w.sh("mkdir ~/.aws tools; cp /bin/echo ~/.aws/echo; cp /bin/echo tools/echo; ln -s sub/.env link").ok()
	hide := []string{"--deny-read", "**/.env"}
	w.eachSandbox(func(flags ...string) {
		flags = append(flags, hide...)
		for _, code := range []string{
			"cat sub/.env", "cat link", "cat /proc/self/cwd/sub/.env", "ln sub/.env hard", "mv sub/.env moved", "cat ~/.ssh/id_key", "ls ~/.ssh",
			"~/.aws/echo SECRET", "exec 3<>sub/.env", "flock sub/.env true",
			`python3 -c 'import os; print(open("/dev/fd/%d" % os.open("sub/.env", os.O_PATH)).read())'`,
		} {
			w.run(code, flags...).fails().lacks("SECRET")
		}
		// What is new beside a hidden file can be read and run.
		w.run("cp /bin/echo sub/new; sub/new ran; echo text > sub/note; cat sub/note; ls ~ /; rm sub/new", flags...).ok().out("ran\ntext")
		w.run("tools/echo SECRET", append(flags, "--deny-read", "tools")...).fails().lacks("SECRET")
	})
	// A workspace may be named like the backup of a hidden directory.
	w.sh("mkdir ~/work ~/work2; cd ~/work2; sbx run --deny-read ~/work -c 'chmod 700 .; echo text > new; cat new'").ok().out("text")
	j := w.start("echo ready; read x; cat ~/new; cat late/.env || cat ~/.netrc", hide...)
	w.write("~/new", "ordinary")
	w.write("~/.netrc", "SECRET")
	w.write("late/.env", "SECRET")
	j.finish().fails().out("ordinary").lacks("SECRET")
}

func TestBareLeavesOtherProcessesAlone(t *testing.T) {
	w := newBareWorld(t)
	other := w.command("sleep", "300")
	other.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, other.Start())
	defer other.Wait()         //nolint:errcheck // it is killed
	defer other.Process.Kill() //nolint:errcheck // it is running
	reach := func(pid string) (lines []string) {
		for _, line := range []string{
			`os.kill(PID, signal.SIGCONT)`, `os.killpg(os.getpgid(PID), signal.SIGCONT)`, `c(libc.tgkill(PID, PID, signal.SIGCONT))`, `c(libc.sigqueue(PID, signal.SIGCONT, 0))`,
			`resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))`, `os.setpriority(os.PRIO_PROCESS, PID, 19)`, `os.sched_setaffinity(PID, os.sched_getaffinity(0))`,
			`open("/proc/%d/cmdline" % PID)`, `open("/proc/%d/environ" % PID)`, `open("/proc/%d/mem" % PID)`, `open("/proc/%d/fd/0" % PID)`,
			`open("/proc/%d/oom_score_adj" % PID, "w")`, `open("/proc/%d/root/etc/passwd" % PID)`,
		} {
			lines = append(lines, strings.ReplaceAll(line, "PID", pid))
		}
		return lines
	}
	w.eachSandbox(func(flags ...string) {
		const child = `import subprocess; child = subprocess.Popen(["sleep", "300"], start_new_session=True, stdout=-3, stderr=-3)`
		w.try(inside(flags...), "ok", slices.Concat([]string{child}, reach("child.pid"), []string{"child.kill()"})...)
		w.try(inside(flags...), "refused", reach(strconv.Itoa(other.Process.Pid))...)

		// Each thread of init's, and sbx itself.
		j := w.start("echo ready; read targets; exec python3 try.py $targets", flags...)
		targets, init := []string{strconv.Itoa(j.Process.Pid)}, initOf(t, w)
		threads, err := os.ReadDir(init + "/task")
		must(t, err)
		for _, thread := range threads {
			targets = append(targets, thread.Name())
		}
		w.write("try.py", fmt.Sprintf("import sys\nsys.argv[1:] = [l.replace('PID', p) for p in sys.argv[1:] for l in %q.split('|')]", strings.Join(reach("PID"), "|"))+tries)
		fmt.Fprintln(j.stdin, strings.Join(targets, " "))
		j.finish().ok().out("EPERM").lacks("ok\n")
	})
}

// initOf returns the directory in /proc of the init under which a command is running in the world's project.
func initOf(t *testing.T, w *world) string {
	entries, err := os.ReadDir("/proc")
	must(t, err)
	for _, e := range entries {
		status, _ := os.ReadFile("/proc/" + e.Name() + "/status")
		if dir, _ := os.Readlink("/proc/" + e.Name() + "/cwd"); dir != w.project {
			continue
		}
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		if name, _ := os.ReadFile("/proc/" + parent + "/comm"); string(name) == "sbx-init\n" {
			return "/proc/" + parent
		}
	}
	t.Fatal("no init is running")
	return ""
}

func TestBareEndsDaemons(t *testing.T) {
	w := newBareWorld(t)
	// It leaves its parent and its session again and again, and holds the lock for as long as it lives.
	w.write("daemon.py", `
import fcntl, os, time
fcntl.flock(lock := os.open("lock", os.O_CREAT), fcntl.LOCK_EX)
print("ready", flush=True)
end = time.time() + 60
while time.time() < end and not os.fork(): os.setsid()
`)
	w.run("python3 daemon.py").ok()
	w.sh("flock -n lock true").ok()
	j := w.start("python3 daemon.py; sleep 300")
	w.sh("flock -n lock true").fails()
	must(t, j.Process.Kill())
	j.finish()
	w.sh("flock -w 30 lock true").ok()
}

func TestBareAfterInitIsKilled(t *testing.T) {
	w := newBareWorld(t)
	needNetwork(t)
	port := serveTCP(t, "127.0.0.1", func(net.Conn) { t.Error("a connection arrived") })
	w.write("~/outside", "")
	w.write("try.py", strings.Replace(tries, "for line", `early = socket.socket(); print("ready", flush=True); input()`+"\nfor line", 1))
	const listener = `p = ctypes.create_string_buffer(bytes([6, 0, 0, 0, 0, 0, 255, 127])); c(libc.syscall(%d, 1, 8, (ctypes.c_ulong * 2)(1, ctypes.addressof(p))))`
	j := w.startCommand(w.under(subject{prefix: inside()}, "python3", "try.py",
		`open("new", "w")`, `os.mkdir(os.environ["TMPDIR"] + "/new")`, `os.chmod(os.environ["HOME"] + "/outside", 0o777)`,
		`early.connect(("127.0.0.1", `+port+`))`, `socket.socket()`, fmt.Sprintf(listener, unix.SYS_SECCOMP)))
	init := initOf(t, w)
	pid, _ := strconv.Atoi(strings.TrimPrefix(init, "/proc/"))
	must(t, unix.Kill(pid, unix.SIGKILL))
	eventually(t, "init has gone", func() bool { return !isAlive(init) })
	fmt.Fprintln(j.stdin)
	j.finish().exit(125).out(strings.Repeat("ENOSYS\n", 5) + "EBUSY")
}

func TestBareNetwork(t *testing.T) {
	w := newBareWorld(t)
	needNetwork(t)
	port := serveTCP(t, "127.0.0.1", func(net.Conn) { t.Error("a connection arrived") })
	datagrams, err := net.ListenPacket("udp", "127.0.0.1:"+port)
	must(t, err)
	defer datagrams.Close()
	// A server that lets others of its user's share its port.
	sharer := w.startCommand(w.command("python3", "-c", `import socket; s = socket.create_server(("127.0.0.1", 0), reuse_port=True); print("ready", s.getsockname()[1], sep="\n", flush=True); input()`))
	defer sharer.finish()
	sharing := sharer.line()
	abstract := "@" + w.root
	serveUnix(t, abstract)
	hosts := `("127.0.0.1", ` + port + `)`
	const reusing = `s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1); s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1); `
	w.eachSandbox(func(flags ...string) {
		w.try(inside(flags...), "refused",
			`socket.socket().connect(`+hosts+`)`, `socket.socket().connect(("0.0.0.0", `+port+`))`,
			`socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", `+port+`))`,
			`socket.socket().sendto(b"x", socket.MSG_FASTOPEN, `+hosts+`)`, `socket.socket().sendmsg([b"x"], [], socket.MSG_FASTOPEN, `+hosts+`)`,
			`socket.socket().setsockopt(socket.IPPROTO_TCP, 30, 1)`, // TCP_FASTOPEN_CONNECT
			`s = socket.socket(); `+reusing+`s.bind(("127.0.0.1", `+sharing+`))`,
			`socket.socket(proto=262)`, `socket.socket(proto=132)`, `socket.socket(type=socket.SOCK_DGRAM, proto=1)`, `socket.socket(socket.AF_PACKET, socket.SOCK_RAW)`,
			`socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", `+hosts+`)`, `socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, `+hosts+`)`,
			`socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"x", ("::ffff:127.0.0.1", `+port+`))`,
			`s = socket.socket(type=socket.SOCK_DGRAM); s.connect(`+hosts+`); c(libc.connect(s.fileno(), bytes(16), 16)); s.connect(`+hosts+`); s.send(b"x")`,
			`s = socket.socket(type=socket.SOCK_DGRAM); `+reusing+`s.bind(`+hosts+`)`, `s = socket.socket(); `+reusing+`s.bind(`+hosts+`); s.listen()`,
			`socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")`, `socket.socket().bind(("`+ownAddress+`", 0))`,
			`socket.socket(socket.AF_UNIX).connect("\0`+abstract[1:]+`")`,
		)
		w.try(inside(flags...), "ok",
			`s = socket.create_server(("", 0)); assert s.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).startswith(b"lo")`,
			`k = socket.create_connection(("localhost", s.getsockname()[1])); k.send(b"x"); k.close(); a = s.accept()[0]; assert a.recv(9) + a.recv(9) == b"x"`,
			`at = s.getsockname(); a.close(); s.close(); s = socket.create_server(at)`,
			`k = socket.socket(); k.bind(("127.0.0.1", 0)); k.connect(s.getsockname())`,
			`s = socket.socket(); s.bind(("127.0.0.1", 0)); at = s.getsockname(); s.close(); s = socket.socket(); s.bind(at); s.listen()`,
			`s = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True); [socket.create_connection((a, s.getsockname()[1])) for a in ("::1", "127.0.0.1")]`,
			`s = socket.socket(socket.AF_UNIX); s.bind("\0`+abstract[1:]+`"); s.listen(); [socket.socket(socket.AF_UNIX).connect(a) for a in ("\0`+abstract[1:]+`", s.getsockname())]`,
			`s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 0)); c(libc.connect(s.fileno(), bytes(16), 16)); assert s.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).startswith(b"lo")`,
			`assert socket.if_nametoindex("lo") == socket.if_nameindex()[0][0]`, `[socket.socket().close() for _ in range(3000)]`,
		)
	})
	must(t, datagrams.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if _, _, err := datagrams.ReadFrom(make([]byte, 9)); err == nil {
		t.Error("a datagram arrived")
	}
}

func TestBareProxyIsTheSandboxsAlone(t *testing.T) {
	w := newBareWorld(t)
	need(t, "curl")
	site := serveHTTP(t, "allowed.test", nil)
	j := w.start("curl -fsS --noproxy '*' "+site.url+" >&2 && echo ready; echo $HTTP_PROXY; cat", allow("allowed.test")...)
	w.sh("curl -fsS --proxy " + j.line() + " " + site.url).fails()
	j.finish().ok().says("hello")
}

func TestBareIPC(t *testing.T) {
	w := newBareWorld(t)
	key := os.Getpid()<<8 | 1
	id, err := unix.SysvShmGet(key, 4096, unix.IPC_CREAT|unix.IPC_EXCL|0o600)
	must(t, err)
	defer unix.SysvShmCtl(id, unix.IPC_RMID, nil) //nolint:errcheck // only tidying
	file, err := os.CreateTemp("/dev/shm", "")
	must(t, err)
	defer os.Remove(file.Name())
	defer file.Close()
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer terminal.Close()
	number, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPTN)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCSPTLCK, 0))
	hosts := []string{
		fmt.Sprintf("c(libc.shmget(%d, 0, 0))", key), fmt.Sprintf("c(libc.shmat(%d, 0, 0))", id), fmt.Sprintf("open(%q)", file.Name()),
		fmt.Sprintf("open(%q, 'r+')", "/dev/./"+file.Name()[len("/dev/"):]), `os.listdir("/dev/shm")`,
		fmt.Sprintf(`os.open("/dev/pts/%d", os.O_NOCTTY)`, number), fmt.Sprintf(`os.open("/dev/pts/%d", os.O_NOCTTY | os.O_RDWR)`, number),
	}
	w.try(nil, "ok", hosts...)
	w.eachSandbox(func(flags ...string) {
		w.try(inside(flags...), "refused", append(hosts, fmt.Sprintf("c(libc.shmctl(%d, 0, 0))", id), `c(libc.mq_open(b"/q", os.O_CREAT, 0o600, 0))`)...)
		w.try(inside(flags...), "ok",
			fmt.Sprintf("m = c(libc.shmget(%d, 4096, 0o1600)); assert m == libc.shmget(%[1]d, 0, 0) != %d; c(libc.shmat(m, 0, 0)); c(libc.shmctl(m, 0, 0))", key, id),
			`s = c(libc.semget(0, 1, 0o600)); c(libc.semop(s, struct.pack("Hhh", 0, 1, 0), 1)); open("id", "w").write(str(s))`,
			`import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]`,
			`from multiprocessing.shared_memory import SharedMemory as S; m = S(create=True, size=9); n = S(m.name); n.buf[0] = 7; assert m.buf[0] == 7; m.unlink()`,
			`a, b = os.openpty(); os.write(os.open(os.ttyname(b), os.O_WRONLY), b"x"); assert os.read(a, 1) == b"x"`)
		if flags == nil {
			w.try(nil, "EINVAL", "c(libc.semctl("+w.read("id")+", 0, 12))") // GETVAL, of what has gone with the sandbox
		}
	})
}

// A connection that was meant for a server inside must not reach one of the host's that takes the port later.
func TestBareHandshakeDoesNotOutlastItsServer(t *testing.T) {
	w := newBareWorld(t)
	needNetwork(t)
	w.write("late.py", `
import select, socket, time
server = socket.create_server(("127.0.0.1", 0), backlog=0)
at, waiting = server.getsockname(), socket.socket()
first = socket.create_connection(at) # which fills the queue, so that the next SYN is dropped and sent again
waiting.setblocking(False); waiting.connect_ex(at)
server.close(); time.sleep(0.2)
print("ready", at[1], sep="\n", flush=True); input()
select.select([], [waiting], [])
try: waiting.getpeername(); print("connected")
except OSError: print("refused")
`)
	try := func(prefix []string) result {
		j := w.startCommand(w.under(subject{prefix: prefix}, "python3", "late.py"))
		l, err := net.Listen("tcp", "127.0.0.1:"+j.line())
		must(t, err)
		defer l.Close()
		fmt.Fprintln(j.stdin)
		return j.finish().ok()
	}
	try(inside()).out("refused")
	// Outside, the test's server must be there before the second SYN, which on a busy machine may take a few tries.
	eventually(t, "it connects outside", func() bool { return try(nil).stdout == "connected\n" })
}
