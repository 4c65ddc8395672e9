package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// prepareHost puts in dir the programs that differ on the named host. dir comes first on PATH.
func prepareHost(name, dir string) error {
	switch name {
	case "old-landlock", "listener-taken":
		// Nothing can make the kernel name an older version, so sbx is linked to use no more than it.
		return build(filepath.Join(dir, "sbx"), "-X sbx/internal/linux/confine.newestABI=3")
	case "old-container":
		return build(filepath.Join(dir, "sbx"), "-X sbx/internal/linux/confine.newestABI=2")
	case "no-capabilities":
		// Ubuntu's AppArmor profile lets bubblewrap work, and strips what it starts.
		real, err := exec.LookPath("bwrap")
		script := fmt.Sprintf("#!/bin/sh\ntest \"$1\" = --args && a=$2 && shift 2 && exec %s --args $a --cap-drop ALL \"$@\"\nexec %[1]s \"$@\"\n", real)
		return errors.Join(err, os.WriteFile(filepath.Join(dir, "bwrap"), []byte(script), 0o755))
	case "old-bwrap":
		program, err := os.ReadFile(os.Getenv(oldBwrapVar))
		if err != nil {
			return fmt.Errorf("%w: $%s names no bubblewrap", errNoSuchHost, oldBwrapVar)
		}
		return os.WriteFile(filepath.Join(dir, "bwrap"), program, 0o755)
	}
	return nil
}

// The offsets in struct seccomp_data.
const callNumber, firstArgument, secondArgument = 0, 16, 24

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func unless(test uint16, k uint32, skip uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jf: skip}
}

func give(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// becomeHost changes what the kernel offers to this thread and all that it starts.
func becomeHost() error {
	var code []unix.SockFilter
	var flags uintptr
	switch os.Getenv(hostVar) {
	case "no-landlock": // as before Linux 5.19, whose seccomp lacks a flag too
		code = []unix.SockFilter{
			load(callNumber), unless(unix.BPF_JEQ, unix.SYS_LANDLOCK_CREATE_RULESET, 1), give(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
			unless(unix.BPF_JEQ, unix.SYS_SECCOMP, 3),
			load(secondArgument), unless(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 1), give(unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)),
		}
	case "listener-taken": // as on WSL2, for a call that nobody makes
		code = []unix.SockFilter{load(callNumber), unless(unix.BPF_JEQ, unix.SYS_ACCT, 1), give(unix.SECCOMP_RET_USER_NOTIF)}
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	case "container", "old-container":
		var err error
		if code, err = becomeContainer(); err != nil {
			return err
		}
	default:
		return nil
	}
	code = append(code, give(unix.SECCOMP_RET_ALLOW))
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	if flags != 0 {
		_, err := unix.FcntlInt(fd, unix.F_SETFD, 0) // the listener lasts as long as some process holds it
		return err
	}
	return nil
}

// hasRedirect also checks that sbx says so, where it has none.
func (w *world) hasRedirect() bool {
	if !host.redirects() {
		w.sbx("doctor").out("limited transparent egress")
	}
	return host.redirects()
}
