//go:build generator && linux

// Genfilter builds sbx's seccomp filters with libseccomp and writes them to a
// directory. They are committed, so that sbx itself needs no C library.
package main

import (
	"encoding/binary"
	"log"
	"os"
	"path/filepath"
	"slices"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"sbx/internal/linux/confine"
)

type rule struct {
	call   string
	action seccomp.ScmpAction
	when   []seccomp.ScmpCondition
}

func refuse(call string, errno unix.Errno, when ...seccomp.ScmpCondition) rule {
	return rule{call, seccomp.ActErrno.SetReturnCode(int16(errno)), when}
}

func masked(arg uint, mask, value uint64) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareMaskedEqual, Operand1: mask, Operand2: value}
}

// is compares an int argument. The kernel ignores its upper half, so the filter must too.
func is(arg uint, value uint64) seccomp.ScmpCondition { return masked(arg, 0xffffffff, value) }

const sockTypeMask = 0xf

func rules(v confine.Variant) []rule {
	all := []rule{
		// io_uring performs operations that no filter sees.
		refuse("io_uring_setup", unix.ENOSYS), refuse("io_uring_enter", unix.ENOSYS), refuse("io_uring_register", unix.ENOSYS),
		// The session keyring is inherited from outside.
		refuse("keyctl", unix.EPERM), refuse("add_key", unix.EPERM), refuse("request_key", unix.EPERM),
		// These type into a terminal.
		refuse("ioctl", unix.EPERM, is(1, unix.TIOCSTI)), refuse("ioctl", unix.EPERM, is(1, unix.TIOCLINUX)),
	}
	if v.Files != confine.FilesNested {
		for _, call := range []string{"unshare", "clone"} {
			r := refuse(call, unix.EPERM, masked(0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER))
			if v.Notifies() { // init refuses it too, and can say so
				r.action = seccomp.ActNotify
			}
			all = append(all, r)
		}
		// Its flags are in memory, out of a filter's sight. ENOSYS makes libc use clone.
		all = append(all, refuse("clone3", unix.ENOSYS))
	}
	if v.Notifies() {
		// A program's own ruleset would not bind the calls that init makes for it, and no kernel tells
		// init which ruleset a thread has. So the program is told that Landlock is turned off.
		all = append(all, refuse("landlock_create_ruleset", unix.EOPNOTSUPP))
	}
	if v.Sockets == confine.SocketsMade {
		return slices.Concat(all, notified(v), bareRules(v))
	}
	if v.Sockets != confine.SocketsOpen {
		// A network namespace does not confine the way to the hypervisor.
		all = append(all, refuse("socket", unix.EPERM, is(0, unix.AF_VSOCK)))
	}
	if v.Sockets == confine.SocketsRefused {
		all = append(all, refuse("socket", unix.EPERM, is(0, unix.AF_UNIX)))
	}
	if v.Sockets == confine.SocketsRefused || v.Sockets == confine.SocketsBrokered {
		// A datagram socket can send to any path with no connect. SOCK_RAW means the same here.
		for _, kind := range []uint64{unix.SOCK_DGRAM, unix.SOCK_RAW} {
			all = append(all, refuse("socketpair", unix.EPERM, is(0, unix.AF_UNIX), masked(1, sockTypeMask, kind)))
			if v.Sockets == confine.SocketsBrokered {
				all = append(all, refuse("socket", unix.EPERM, is(0, unix.AF_UNIX), masked(1, sockTypeMask, kind)))
			}
		}
	}
	return append(all, notified(v)...)
}

func notify(call string, when ...seccomp.ScmpCondition) rule {
	return rule{call, seccomp.ActNotify, when}
}

// notified lists the calls that package gate serves.
func notified(v confine.Variant) (all []rule) {
	if v.Notifies() {
		all = append(all, notify("bind"))
	}
	if v.SeesConnections() {
		all = append(all, notify("connect"))
	}
	if !v.Gated() {
		return all
	}
	for _, call := range []string{
		"creat", "mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat", "link", "linkat",
		"rename", "renameat", "renameat2", "unlink", "unlinkat", "rmdir", "truncate", "chmod", "fchmod", "fchmodat", "fchmodat2",
	} {
		all = append(all, notify(call))
	}
	if v.Sockets == confine.SocketsMade {
		return all
	}
	all = append(all, notify("openat2"))
	// An ACL sets the mode too. It is 4 bytes and then 8 for each entry.
	for _, call := range []string{"setxattr", "lsetxattr", "fsetxattr"} {
		all = append(all, notify(call, masked(3, 7, 4)))
	}
	if v.Files == confine.FilesTraced {
		return append(all, notify("open"), notify("openat"))
	}
	for _, flag := range []uint64{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC} {
		all = append(all, notify("open", masked(1, flag, flag)), notify("openat", masked(2, flag, flag)))
	}
	return all
}

func extraRules(extra confine.Extra) (all []rule) {
	switch extra {
	case confine.NoOpenat2:
		return []rule{refuse("openat2", unix.ENOSYS)}
	case confine.StayDumpable:
		return []rule{refuse("prctl", 0, is(0, unix.PR_SET_DUMPABLE), is(1, 0))}
	}
	// A filter cannot tell a directory, on which set-group-ID is harmless and common. The gate can.
	setsUser := func(mode uint) seccomp.ScmpCondition { return masked(mode, unix.S_ISUID, unix.S_ISUID) }
	all = []rule{
		refuse("chmod", unix.EPERM, setsUser(1)), refuse("fchmod", unix.EPERM, setsUser(1)),
		refuse("fchmodat", unix.EPERM, setsUser(2)), refuse("fchmodat2", unix.EPERM, setsUser(2)),
	}
	for _, bits := range []uint64{unix.S_ISUID, unix.S_ISGID | unix.S_IXGRP} {
		all = append(all, refuse("creat", unix.EPERM, masked(1, bits, bits)),
			refuse("mknod", unix.EPERM, masked(1, bits, bits)), refuse("mknodat", unix.EPERM, masked(2, bits, bits)))
		// Without these flags, open ignores its mode.
		for _, flag := range []uint64{unix.O_CREAT, unix.O_TMPFILE &^ unix.O_DIRECTORY} {
			all = append(all, refuse("open", unix.EPERM, masked(1, flag, flag), masked(2, bits, bits)),
				refuse("openat", unix.EPERM, masked(2, flag, flag), masked(3, bits, bits)))
		}
	}
	return all
}

// notifySetxattrat goes before a gated filter, since libseccomp does not know that call.
// Its number is the same on every architecture.
var notifySetxattrat = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SETXATTRAT, Jf: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
}

func build(arch seccomp.ScmpArch, first []unix.SockFilter, rules []rule, path string) error {
	f, err := seccomp.NewFilter(seccomp.ActAllow)
	if err != nil {
		return err
	}
	defer f.Release()
	if err := f.RemoveArch(seccomp.ArchNative); err != nil {
		return err
	}
	if err := f.AddArch(arch); err != nil {
		return err
	}
	// Other ABIs number their calls differently, and would slip past every rule.
	if err := f.SetBadArchAction(seccomp.ActKillProcess); err != nil {
		return err
	}
	// The kernel runs a new filter for every call's number, to learn which it always allows. A tree is far quicker at that than a list.
	const binaryTree = 2
	if err := f.SetOptimize(binaryTree); err != nil {
		return err
	}
	for _, r := range rules {
		call, err := seccomp.GetSyscallFromName(r.call)
		if err != nil {
			return err
		}
		if err := f.AddRuleConditional(call, r.action, r.when); err != nil {
			return err
		}
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := binary.Write(out, binary.LittleEndian, first); err != nil {
		return err
	}
	return f.ExportBPF(out)
}

func main() {
	for name, arch := range map[string]seccomp.ScmpArch{"amd64": seccomp.ArchAMD64, "arm64": seccomp.ArchARM64} {
		for _, v := range confine.Variants() {
			var first []unix.SockFilter
			if v.Sockets == confine.SocketsMade {
				first = noNewCalls
			} else if v.Gated() {
				first = notifySetxattrat
			}
			if err := build(arch, first, rules(v), filepath.Join(os.Args[1], v.File(name))); err != nil {
				log.Fatalf("%s: %v", v.File(name), err)
			}
		}
		for _, extra := range confine.Extras {
			if err := build(arch, nil, extraRules(extra), filepath.Join(os.Args[1], extra.File(name))); err != nil {
				log.Fatalf("%s: %v", extra.File(name), err)
			}
		}
	}
}
