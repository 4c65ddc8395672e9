package confine

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

//go:generate go run -tags generator ./genfilter filters

//go:embed filters/*.bpf
var filters embed.FS

// Probe finds out what this host offers. A start counts on the best, and probes only if that fails.
func Probe(capable bool) Host {
	mode := Mode{Host: Host{Capable: capable, LandlockABI: LandlockABI()}, Filter: Variant{SocketsBrokered, FilesPlain}}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, since it keeps the filter
		_, err := loadVariant(mode)
		if mode.Repeats = errors.Is(err, unix.EINVAL); mode.Repeats {
			_, err = loadVariant(mode)
		}
		done <- err
	}()
	if err := <-done; err != nil {
		mode.NoListener = err.Error()
	}
	return mode.Host
}

// loadVariant returns the descriptor of the filter's notifications, if it has any.
func loadVariant(mode Mode) (int, error) {
	var flags uintptr
	if mode.Filter.Notifies() {
		if err := canInspect(mode); err != nil {
			return 0, err
		}
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
		if !mode.Repeats {
			flags |= unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("setting no_new_privs: %w", err)
	}
	return loadFilter(mode.Filter.File(runtime.GOARCH), flags)
}

// canInspect fails if init may not read the command's memory and descriptors, as it must to serve its calls.
func canInspect(mode Mode) error {
	setting, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // not every kernel has it
	if scope := strings.TrimSpace(string(setting)); scope == "3" || scope == "2" && !mode.Capable {
		return errors.New("kernel.yama.ptrace_scope is " + scope)
	}
	// A container's seccomp profile may forbid these calls. With no arguments they do nothing.
	calls := []uintptr{unix.SYS_PROCESS_VM_READV, unix.SYS_PIDFD_GETFD}
	if mode.Bare() {
		calls = []uintptr{unix.SYS_PROCESS_VM_READV}
	}
	for _, call := range calls {
		if _, _, errno := unix.Syscall6(call, ^uintptr(0), 0, 0, 0, 0, 0); errno == unix.EPERM || errno == unix.ENOSYS {
			return fmt.Errorf("init may not inspect the command: %w", errno)
		}
	}
	return nil
}

func loadFilter(file string, flags uintptr) (int, error) {
	code, err := filters.ReadFile("filters/" + file)
	if err != nil {
		return 0, fmt.Errorf("sbx has no seccomp filter for %s", runtime.GOARCH)
	}
	return loadProgram(code, flags)
}

func loadProgram(code []byte, flags uintptr) (int, error) {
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
