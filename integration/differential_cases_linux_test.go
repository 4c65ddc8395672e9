package integration

import (
	"fmt"
	"strings"
	"testing"
)

// Real programs, doing what is hardest for the gate to serve unnoticed.

// asOutside runs shell code natively and in the sandbox, each in a new directory, and wants this output from both.
// limits is shell code that runs first, and so binds sbx itself too.
func (w *world) asOutside(limits, code, want string) {
	w.t.Helper()
	for i, runner := range []string{withoutPrivilege, "sbx run -- "} {
		r := w.exec(w.command("sh", "-ec", limits+"\n"+runner+`sh -ec "$0"`, fmt.Sprintf("mkdir side%d; cd side%[1]d; %s", i, code))).ok()
		r.want(r.stdout == want && r.stderr == "", "only "+want)
	}
}

// python returns shell code that runs a program, which has no single quote in it.
func python(program string) string { return "python3 -c '" + program + "'" }

// Dash's handler for SIGCHLD lacks SA_RESTART, and it does not check umask's result.
func TestDashKeepsItsUmaskWhileJobsEnd(t *testing.T) {
	t.Parallel()
	need(t, "dash")
	newWorld(t).asOutside("", `dash -c 'i=0; while [ $i -lt 2000 ]; do i=$((i+1)); true & umask 077; : >f$i; umask 022; done; wait'
		find . -type f -printf '%m\n' | sort | uniq -c | xargs`, "2000 600\n")
}

func TestDashChangesDirectoryWhileJobsEnd(t *testing.T) {
	t.Parallel()
	need(t, "dash")
	newWorld(t).asOutside("", `dash -c 'i=0 ok=0; while [ $i -lt 2000 ]; do i=$((i+1)); true & cd . && ok=$((ok+1)); done; wait; echo $ok'`, "2000\n")
}

// Each job that ends restarts the open, and the reader comes at about the same time.
func TestBashWritesToAFIFOWhileJobsEnd(t *testing.T) {
	t.Parallel()
	need(t, "bash", "timeout")
	newWorld(t).asOutside("", `mkfifo fifo; timeout 30 bash -c 'for i in {1..40}; do
		sleep 0.00$((i % 10)) & sleep 0.01 & (sleep 0.0$((10 + i % 13)); cat fifo >>got) &
		echo x >fifo; wait
	done'; grep -c x got`, "40\n")
}

// Only some kernels take AT_FDCWD in this call, so the answer outside is the one to match.
func TestGateSetsAnACLOnAClosedWorkingDirectory(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	code := python(`
import ctypes, os, struct
acl = struct.pack("<I" + "HHI" * 3, 2, 1, 7, 0, 4, 5, 0, 32, 0, 0)
here = os.open(".", os.O_RDONLY)
os.fchmod(here, 0o444)
print(ctypes.CDLL(None).fsetxattr(-100, b"system.posix_acl_access", acl, len(acl), 0), oct(os.fstat(here).st_mode))
os.fchmod(here, 0o755)`)
	w.asOutside("", code, w.sh("mkdir native; cd native; "+code).ok().stdout)
}

func TestGateChangesNothingAtTheDescriptorLimit(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	newWorld(t).asOutside("", "printf kept >old; "+python(`
import errno, os, resource
def attempt():
    for name, flags in ("old", os.O_TRUNC), ("old", os.O_CREAT | os.O_TRUNC), ("new", os.O_CREAT | os.O_EXCL), ("other", os.O_CREAT):
        try: os.close(os.open(name, os.O_WRONLY | flags)); print("ok", end=" ")
        except OSError as e: print(errno.errorcode[e.errno], end=" ")
    print(os.path.getsize("old"), os.path.exists("new"), os.path.exists("other"))
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
try:
    while True: last = os.dup(1)
except OSError: attempt()
os.close(last)
attempt()
`), "EMFILE EMFILE EMFILE EMFILE 4 False False\nok ok ok ok 0 True True\n")
}

func TestGateHoldsNoLockAfterClose(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	newWorld(t).asOutside("", python(`
import fcntl, os
free = 0
for i in range(500):
    try:
        for flags in os.O_CREAT | os.O_WRONLY, os.O_RDONLY:
            fd = os.open(str(i), flags, 0o644)
            try: fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            finally: os.close(fd)
        free += 1
    except BlockingIOError: pass
print(free)
`), "500\n")
}

// The threads never have more than 200 files open, so only the gate could run out.
func TestGateServesManyThreadsWithFewDescriptors(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	newWorld(t).asOutside("ulimit -n 256", python(`
import os, threading
together = threading.Barrier(200)
def write(name):
    for turn in range(3):
        together.wait()
        try:
            with open(f"{name}-{turn}", "w") as f: f.write("x")
        except OSError as e: print(e)
threads = [threading.Thread(target=write, args=[i]) for i in range(200)]
for t in threads: t.start()
for t in threads: t.join()
print(sum(map(os.path.getsize, os.listdir())))
`), "600\n")
}

func TestGateFollowsLinksDeeperThanPathMax(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	newWorld(t).asOutside("", python(`
import os
for _ in range(20): os.mkdir("n" * 250); os.chdir("n" * 250)
os.symlink("file", "soft")
for text in "made ", "added ":
    with open("soft", "a") as f: f.write(text)
os.link("file", "hard"); os.link("soft", "followed", src_dir_fd=os.open(".", os.O_PATH))
os.truncate("soft", 10); os.chmod("soft", 0o700)
print(open("hard").read(), os.stat("followed").st_nlink, oct(os.stat("file").st_mode))
`), "made added 3 0o100700\n")
}

// Only the process itself may look at its descriptors, and the gate needs the directory of a file with this name.
func TestAnUndumpableProcessLinksItsOpenFile(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	newWorld(t).asOutside("", "echo text > config; "+python(`
import ctypes, os
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
fd = os.open("config", os.O_RDWR)
os.link("/proc/self/fd/%d" % fd, "new", src_dir_fd=os.open(".", os.O_PATH))
with open("/dev/fd/%d" % fd, "a") as f: f.write("more")
`)+"; cat new", "text\nmore")
}

func TestASocketKeepsItsName(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	if !host.sockets {
		return
	}
	newWorld(t).asOutside("", "mkdir -p d/e; ln -s /proc/self/fd/70 own; "+python(`
import os, socket
os.dup2(os.open("d/e", os.O_PATH), 70)
for path in "/proc/self/fd/70/a", "/dev/fd/70/config", "own/b", "/proc/self/cwd/d/c", "d/e/../hooks", os.getcwd() + "/d/config":
    server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
    client = socket.socket(socket.AF_UNIX); client.connect(path)
    print(server.getsockname() == client.getpeername() == path, end=" ")
`)+"; find . -type s | sort | xargs", "True True True True True True ./d/c ./d/config ./d/e/a ./d/e/b ./d/e/config ./d/hooks\n")
}

// The call has a pointer inside a structure, which the differential test's driver cannot make.
func TestGateServesSetxattrat(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	if !w.hasGate() || differs(t) {
		return
	}
	const prelude = `
import ctypes, errno, os, struct
libc = ctypes.CDLL(None, use_errno=True)
acl = ctypes.create_string_buffer(struct.pack("=IQQQ", 2, 1 | 7 << 16, 4, 32), 28)
def attempt(at, path, flags=0, name=b"system.posix_acl_access", size=16, tail=0):
    args = struct.pack("QIIQ", ctypes.addressof(acl), 28, 0, tail)
    failed = libc.syscall(463, ctypes.c_long(at), path, flags, name, args, ctypes.c_size_t(size))
    print(errno.errorcode[ctypes.get_errno()] if failed else "ok", end=" ")
`
	program := "touch a b c; ln -s c l; " + python(prelude+`
attempt(-100, b"a"); attempt(os.open("b", 0), None, 0x1000); attempt(os.open("c", os.O_PATH), b"", 0x1000); attempt(-100, b"", 0x1000)
attempt(-100, b"l", 0x100); attempt(-100, b"absent"); attempt(-100, b""); attempt(-100, b"c", 1); attempt(-100, b"c", name=b"")
attempt(-100, b"c", size=8); attempt(-100, b"c", size=24, tail=1); attempt(-100, b"c", size=1 << 20)
`) + "; stat -c %a a b c ."
	outside := w.sh("mkdir native; cd native; " + program).ok().stdout
	w.asOutside("", program, outside)
	if strings.HasPrefix(outside, "ok") { // since Linux 6.13
		w.write(".git/hooks/x", "")
		w.run(python(prelude + `attempt(-100, b".git/hooks/x")`)).out("EACCES")
	}
}

// A program that is told that its ruleset holds must be held to it.
func TestAProgramsOwnLandlockIsNeverDropped(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	program := python(`
import ctypes, errno, struct
libc = ctypes.CDLL(None, use_errno=True)
ruleset = libc.syscall(444, struct.pack("Q", 1 << 8), 8, 0) # governs making files
if ruleset < 0: print("told", errno.errorcode[ctypes.get_errno()]); exit()
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(446, ruleset, 0) == 0
try: open("made", "w")
except PermissionError: print("held")`)
	outside := w.sh(program).ok().stdout
	if w.hasGate() {
		w.run(program).ok().out("told ENOTSUP")
	}
	if !differs(t) {
		w.run(program, sandboxSetting(`"filesystem": {"placeholders": true}, "network": {"allowAllUnixSockets": true}`)...).ok().out(outside)
	}
	w.run("test ! -e made && touch made").ok()
}

// BenchmarkGateEINTR reports how many calls in 1,000 fail in a Perl program whose children keep ending.
// Perl's handlers lack SA_RESTART.
func BenchmarkGateEINTR(b *testing.B) {
	const runs, rounds = 10, 2000
	const program = `
		use POSIX ":sys_wait_h";
		$SIG{CHLD} = sub { local $!; 1 while waitpid(-1, WNOHANG) > 0 };
		my ($mkdirs, $renames) = (0, 0);
		for my $i (1 .. $ARGV[0]) {
			(fork() // die "fork: $!") or POSIX::_exit(0);
			until (mkdir "a$i") { $!{EINTR} or die "mkdir: $!"; $mkdirs++ }
			until (rename "a$i", "b$i") { $!{EINTR} or die "rename: $!"; $renames++ }
		}
		print "$mkdirs $renames";`
	need(b, "perl")
	w := newWorld(b)
	failed, calls := map[string]int{}, 0
	for b.Loop() {
		for range runs {
			calls += rounds
			for _, s := range []subject{{"native", nil}, {"sbx", sbxRun()}} {
				var mkdirs, renames int
				_, err := fmt.Sscan(w.exec(w.under(s, "perl", "-e", program, fmt.Sprint(rounds))).ok().stdout, &mkdirs, &renames)
				must(b, err)
				failed[s.name+"-mkdir"] += mkdirs
				failed[s.name+"-rename"] += renames
				w.sh("rmdir b*").ok()
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, count := range failed {
		b.ReportMetric(1000*float64(count)/float64(calls), name+"-EINTR/1000")
	}
}
