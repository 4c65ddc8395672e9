package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func raw(number uintptr, args ...uintptr) func() error {
	return func() error {
		args = append(args, 0, 0, 0)
		if _, _, errno := unix.RawSyscall(number, args[0], args[1], args[2]); errno != 0 {
			return errno
		}
		return nil
	}
}

func init() {
	// "calls" prints the error of each call. Their arguments are such that none does anything.
	helpers["calls"] = func([]string) error {
		const badFD = ^uintptr(0)
		for name, call := range map[string]func() error{
			"io_uring":  raw(unix.SYS_IO_URING_SETUP),
			"keyctl":    raw(unix.SYS_KEYCTL, unix.KEYCTL_DESCRIBE),
			"add_key":   raw(unix.SYS_ADD_KEY),
			"vsock":     raw(unix.SYS_SOCKET, unix.AF_VSOCK, 0xff),
			"vsock64":   raw(unix.SYS_SOCKET, unix.AF_VSOCK|1<<32, 0xff),
			"tiocsti":   raw(unix.SYS_IOCTL, badFD, unix.TIOCSTI|1<<32),
			"tioclinux": raw(unix.SYS_IOCTL, badFD, unix.TIOCLINUX),
			"tcgets":    raw(unix.SYS_IOCTL, badFD, unix.TCGETS),
			"clone3":    raw(unix.SYS_CLONE3),
			"clone":     raw(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS),
		} {
			errno, _ := call().(unix.Errno) //nolint:errorlint // a bare errno
			fmt.Printf("%s=%s\n", name, unix.ErrnoName(errno))
		}
		return nil
	}
	helpers["x32"] = func([]string) error { return raw(unix.SYS_GETPID | 0x40000000)() }
	helpers["reach-init"] = func([]string) error {
		var word uintptr
		local := []unix.Iovec{{Base: (*byte)(unsafe.Pointer(&word)), Len: 1}}
		_, readErr := unix.ProcessVMReadv(1, local, []unix.RemoteIovec{{Base: 0x400000, Len: 1}}, 0)
		pidfd, _ := unix.PidfdOpen(1, 0)
		_, fdErr := unix.PidfdGetfd(pidfd, 3, 0)
		fmt.Println(readErr, "|", fdErr, "|", unix.PtraceSeize(1))
		return nil
	}
	helpers["unix"] = func(args []string) error {
		conn, err := net.Dial("unix", args[0])
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		return err
	}
	helpers["unixgram"] = func(args []string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: args[0]})
	}
}

func sandboxSetting(json string) []string {
	return []string{"--settings", `{"sandbox": {` + json + `}}`}
}

func TestSystemCallsThatLeadOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	inside, outside := w.run("$HELPER helper calls").ok(), w.sh("$HELPER helper calls").ok()
	for _, refusal := range strings.Fields("io_uring=ENOSYS keyctl=EPERM add_key=EPERM vsock=EPERM vsock64=EPERM tiocsti=EPERM tioclinux=EPERM clone3=ENOSYS clone=EPERM") {
		if inside.out(refusal); !differs(t) {
			outside.lacks(refusal)
		}
	}
	inside.out("tcgets=EBADF")
	if runtime.GOARCH == "amd64" {
		w.run("exec $HELPER helper x32").exit(128 + int(unix.SIGSYS))
	}
	w.run("unshare -U true").fails().says("not permitted")
	if !differs(t) {
		w.run("unshare -U true", sandboxSetting(`"allowNestedUserNamespaces": true`)...).ok()
	}
}

func TestTheCommandHasNoPrivilege(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run("cat /proc/self/status").ok().out("NoNewPrivs:\t1").out("Seccomp:\t2")
	for _, set := range []string{"Inh", "Prm", "Eff", "Amb"} {
		r.out("Cap" + set + ":\t0000000000000000")
	}
	if differs(t) {
		return
	}
	for _, ns := range []string{"user", "mnt", "pid", "ipc", "uts", "net"} {
		w.run("readlink /proc/self/ns/" + ns).ok().lacks(w.sh("readlink /proc/self/ns/" + ns).stdout)
	}
	w.run("$HELPER helper reach-init").out("operation not permitted | operation not permitted | operation not permitted")
	w.run("cat /proc/1/environ || cat /proc/1/mem || readlink /proc/1/fd/3 || ls /proc/1/root/").fails()
	w.run("cat /proc/$$/environ; readlink /proc/$$/fd/1; ls /proc/$$/root/").ok()
	w.run("for s in TERM KILL STOP ABRT SEGV; do kill -$s 1 || :; done; touch file; echo alive").ok().out("alive")
	w.run("test -w /proc/sys/kernel/core_pattern || test -w /proc/sysrq-trigger").fails()
	w.run("echo x > /dev/null; echo x > /dev/shm/private").ok()
	w.run("cat /dev/shm/private").fails()
}

func serveUnix(t *testing.T, path string) {
	l, err := net.Listen("unix", path)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			fmt.Fprint(conn, "the host's server")
			conn.Close()
		}
	}()
}

func TestUnixSockets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serveUnix(t, w.path("~/a.sock"))
	serveUnix(t, w.path("b.sock"))
	serveUnix(t, "@"+w.root)
	gram, err := net.ListenPacket("unixgram", w.path("~/gram"))
	must(t, err)
	defer gram.Close()

	listed := sandboxSetting(`"network": {"allowUnixSockets": ["~/a.sock"]}`)
	all := sandboxSetting(`"network": {"allowAllUnixSockets": true}`)
	w.run("$HELPER helper unix ~/a.sock").fails()
	if r := w.run("$HELPER helper unix ~/a.sock", listed...); host.sockets {
		r.ok().out("the host's server")
	} else {
		r.fails().says("allowUnixSockets opens nothing here")
	}
	w.run("$HELPER helper unix b.sock", listed...).fails()
	w.run("ln b.sock linked; $HELPER helper unix linked", listed...).fails()
	w.run("$HELPER helper unix b.sock", all...).ok().out("the host's server")
	w.run("$HELPER helper unix @" + w.root).fails()
	w.run("$HELPER helper unixgram ~/gram").fails()
	if !differs(t) {
		w.run("$HELPER helper unixgram ~/gram", all...).ok()
	}
}

func TestOwnSocketsWork(t *testing.T) {
	t.Parallel()
	need(t, "python3")
	w := newWorld(t)
	w.write("own.py", `
import os, socket, sys, threading
for path in "own.sock", os.environ["TMPDIR"] + "/own.sock", "\0abstract":
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    client.connect(path)
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x" and os.fsdecode(server.getsockname()).split(".sbx-")[0] == path
`)
	if r := w.run("python3 own.py"); host.sockets {
		r.ok()
	} else {
		r.fails().says("not permitted")
	}
	w.run("python3 -c 'import socket; socket.socketpair()'").ok()
}

func TestDoctorKnowsTheHost(t *testing.T) {
	t.Parallel()
	r := newWorld(t).sbx("doctor").ok()
	for check, works := range map[string]bool{"gate": host.gate, "transparent egress": host.redirects(), "unix sockets": host.sockets, "landlock": host.landlock} {
		r.out(map[bool]string{true: "ok      ", false: "limited "}[works] + check)
	}
}

func TestHostFIFOsAreClosed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkfifo ~/fifo").ok()
	if host.landlock {
		w.run("exec 3<>~/fifo").fails()
	}
	w.run("mkfifo fifo; exec 3<>fifo").ok()
}

// within runs shell code outside sbx, on a host that bubblewrap has changed by the given arguments.
func (w *world) within(changes, code string) result {
	w.t.Helper()
	needNetwork(w.t) // as a sign that namespaces can be nested here
	if os.Getuid() == 0 {
		changes += " --cap-add ALL"
	}
	cmd := w.command("sh", "-c", `exec bwrap --unshare-user --dev-bind / / `+changes+` sh -ec "$0"`, code)
	return w.exec(cmd)
}

func TestUnusualHosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const pinned = `sbx run --settings '{"sandbox": {"backend": "bubblewrap"}}' -- touch ran`
	w.within("", "sbx run -- true").ok()
	const maskedProc = "--ro-bind /dev/null /proc/version"
	if host.gate {
		w.within("--disable-userns", "sbx run -- touch allowed; sbx doctor").ok().out("landlock").out("limited bubblewrap")
		w.within(maskedProc, "sbx run -- true").ok()
	} else {
		w.within("--disable-userns", "sbx run -- touch ran").exit(125).says("the Landlock back end cannot run here")
	}
	w.within("--disable-userns", pinned).exit(125).says("user namespaces")
	w.within(maskedProc, pinned).exit(125).says("enableWeakerNestedSandbox")
	if w.exists("ran") {
		t.Error("the command ran")
	}
	weaker := `sbx run --settings '{"sandbox": {"enableWeakerNestedSandbox": true}}' `
	w.within(maskedProc, weaker+"-- touch ran").ok()
	w.within(maskedProc, weaker+`-c "cat /proc/$$/environ || touch /proc/$$/root$HOME/escaped"`).fails()

	// As on NixOS, with nothing at the usual paths but /bin/sh.
	w.sh(`mkdir ~/tools; cp "$(PATH=/usr/bin command -v bwrap || command -v bwrap)" "$(command -v sh)" "$(command -v cat)" ~/tools`).ok()
	w.within("--tmpfs /usr/bin --ro-bind ~/tools/sh /usr/bin/sh", "PATH=~/tools "+sbxPath+" run -c 'echo no bash'").ok().out("no bash")

	// As on WSL2, where resolv.conf is a link into another mount.
	site := serveHTTP(t, "allowed.test", nil)
	linked := "--tmpfs /etc --ro-bind /etc/hosts /etc/hosts --tmpfs /mnt --ro-bind /etc/resolv.conf /mnt/resolv.conf --symlink /mnt/resolv.conf /etc/resolv.conf"
	w.within(linked, "sbx run --allow-host allowed.test -- curl -sS "+site.url).ok().out("hello")
}

func TestHiddenRoot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("~/file", "")
	flags := []string{"--deny-read", "/", "--allow-read", "."}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		flags = append(flags, "--allow-read", dir)
	}
	w.run("echo x > new; cat new", flags...).ok()
	w.run("cat ~/file || cat /etc/passwd || ls / || mv .git g", flags...).fails().says("Permission denied")
}

func TestFileRulesDisabled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	disabled := sandboxSetting(`"filesystem": {"disabled": true}`)
	w.run("touch ~/file .git/hooks/x", disabled...).ok()
	w.run("touch ~/.local/state/sbx/x || mv ~/.local ~/moved", disabled...).fails()
}
