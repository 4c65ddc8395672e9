package integration

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The tests' network is one loopback device, to which these ranges are routed.
// A server can listen on any address in them, and none counts as the machine's own.
var testRanges = []string{"192.0.2.0/24", "10.99.0.0/24", "2001:db8::/64"}

const (
	ownAddress = "198.51.100.1"
	testHosts  = `127.0.0.1 localhost loop.test
::1 localhost
192.0.2.10 allowed.test sub.allowed.test
192.0.2.11 other.test
10.99.0.1 private.test
2001:db8::10 v6.test
` + ownAddress + " self.test\n"
)

// dnsAddress is the resolver of the tests' network. A query that arrives there has left the sandbox.
const dnsAddress = "192.0.2.53"

const uidVar = "SBX_TEST_UID"

func runIsolated(cmd *exec.Cmd, uid int) error {
	plain := exec.Command(cmd.Path, cmd.Args[1:]...)
	plain.Dir, plain.Stdout, plain.Stderr = cmd.Dir, cmd.Stdout, cmd.Stderr
	plain.Env = append([]string{stageVar + "=plain"}, cmd.Env...)

	cmd.Env = append(cmd.Env, stageVar+"=enter", uidVar+"="+strconv.Itoa(uid))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS, Setsid: true, Pdeathsig: unix.SIGKILL}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
	}
	err := cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.ExitCode() != cannotIsolate {
		return err
	}
	if !slices.Contains(cmd.Env, hostVar+"=this") {
		return errNoSuchHost
	}
	// Ubuntu allows user namespaces to bubblewrap alone.
	fmt.Println("no namespaces for the tests here: those that need a network of their own will skip")
	if uid != os.Getuid() {
		plain.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
	}
	return plain.Run()
}

const cannotIsolate = 77

// enter sets up the new namespaces, gives up its privileges and starts the tests.
func enter() error {
	runtime.LockOSThread()
	if err := errors.Join(coverFiles(), makeNetwork(), becomeHost()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(cannotIsolate)
	}
	uid, err := strconv.Atoi(os.Getenv(uidVar))
	if err == nil && uid != os.Getuid() {
		err = errors.Join(syscall.Setgroups(nil), syscall.Setgid(uid), syscall.Setuid(uid))
	}
	err = errors.Join(err, unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0), os.Setenv(stageVar, "isolated"))
	if err != nil {
		return err
	}
	return syscall.Exec(os.Args[0], os.Args, os.Environ())
}

func coverFiles() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	// ssh finds the home directory in passwd, so even root's is a throwaway one.
	home := os.Getenv("HOME")
	passwd := fmt.Sprintf("root:x:0:0::%s:/bin/sh\nsshd:x:65533:65534::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n", home)
	if uid := os.Getenv(uidVar); uid != "0" {
		passwd += fmt.Sprintf("tester:x:%s:%[1]s::%s:/bin/sh\n", uid, home)
	}
	for name, content := range map[string]string{"hosts": testHosts, "resolv.conf": "nameserver " + dnsAddress + "\n", "passwd": passwd} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o644), unix.Mount(path, "/etc/"+name, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	if host.bare && os.Getenv(uidVar) == "0" { // sshd wants this as root, and no test can mount it later
		resolver, err := filepath.EvalSymlinks("/etc/resolv.conf")
		err = errors.Join(err, unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), os.Mkdir("/run/sshd", 0o755))
		if strings.HasPrefix(resolver, "/run/") {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(resolver), 0o755), os.Symlink(filepath.Join(home, "resolv.conf"), resolver))
		}
		return err
	}
	return nil
}

// makeNetwork moves the calling thread, which goes on to exec the tests, into a network namespace of its own.
func makeNetwork() error {
	namespace, err := netns.New()
	if err != nil {
		return err
	}
	defer namespace.Close()
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	errs := []error{
		netlink.LinkSetUp(lo),
		netlink.AddrAdd(lo, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(ownAddress), Mask: net.CIDRMask(32, 32)}}),
		os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
		os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0),
	}
	for _, cidr := range testRanges {
		_, dst, _ := net.ParseCIDR(cidr)
		errs = append(errs, netlink.RouteAdd(&netlink.Route{
			LinkIndex: lo.Attrs().Index, Dst: dst, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_LOCAL,
		}))
	}
	return errors.Join(errs...)
}
