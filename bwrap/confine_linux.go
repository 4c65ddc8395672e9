package bwrap

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/bwrap/internal/filter"
)

// confine takes from the calling thread all that the command must not have.
func (in *initProcess) confine() error {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("setting no_new_privs: %w", err)
	}
	abi := LandlockABI()
	if abi >= abiRefer {
		if err := in.landlock(abi); err != nil {
			return fmt.Errorf("applying Landlock: %w", err)
		}
	}
	variant := in.filterVariant(abi)
	listener, err := in.loadFilter(variant)
	switch {
	case err != nil && variant.Gated():
		return initError{failNoGate, err}
	case err != nil && variant.Notifies():
		variant.Sockets = filter.SocketsRefused
		_, err = in.loadFilter(variant)
	case variant.Notifies():
		started := make(chan error) // on another thread: this one's calls now wait for the gate
		go func() { started <- in.startGate(listener, variant) }()
		err = <-started
	}
	if err != nil {
		return fmt.Errorf("loading the seccomp filter: %w", err)
	}
	in.sockets = variant.Sockets
	return nil
}

func (in *initProcess) filterVariant(abi int) filter.Variant {
	v := filter.Variant{Sockets: filter.SocketsBrokered, Files: filter.FilesPlain}
	switch {
	case in.AllSockets:
		v.Sockets = filter.SocketsOpen
	case abi >= UnixSocketABI:
		v.Sockets = filter.SocketsLandlock
	case in.Plan.HostProc: // whose process numbers are not the sandbox's
		v.Sockets = filter.SocketsRefused
	}
	switch {
	case in.Gate && in.Trace:
		v.Files = filter.FilesTraced
	case in.Gate:
		v.Files = filter.FilesGated
	case in.NestedUserNamespaces:
		v.Files = filter.FilesNested
	}
	return v
}

func dropCapabilities() error {
	for c := uintptr(0); ; c++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
		// EINVAL is the end of the list. EPERM means that init has no capabilities
		// to begin with, and no_new_privs keeps the command from gaining any.
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPERM) {
			break
		}
		if err != nil {
			return err
		}
	}
	// Emptying the other sets empties the ambient one too.
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// loadFilter returns the descriptor of the filter's notifications, if it has any.
func (in *initProcess) loadFilter(variant filter.Variant) (int, error) {
	code, err := filterProgram(runtime.GOARCH, variant)
	if err != nil {
		return 0, err
	}
	var flags uintptr
	if variant.Notifies() {
		if err := in.canInspect(); err != nil {
			return 0, err
		}
		// Once init has taken a call, a signal must not make the command repeat it.
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	program := unix.SockFprog{Len: uint16(len(code) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0]))}
	switch fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno {
	case 0:
		return int(fd), nil
	case unix.EBUSY:
		return 0, errors.New("another program holds the one seccomp listener that a process may have")
	default:
		return 0, os.NewSyscallError("seccomp", errno)
	}
}
