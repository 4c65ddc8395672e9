package forkinit

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// From linux/landlock.h and linux/prctl.h. The calls have these numbers on every architecture.
const (
	sysCreateRuleset, sysAddRule, sysRestrictSelf = 444, 445, 446

	askVersion      = 1
	rulePathBeneath = 1
	accessRefer     = 1 << 13
	scopeSignal     = 1 << 1
	abiScopes       = 6

	setNoNewPrivs = 38
)

// LandlockABI returns the kernel's Landlock version, or 0 if it has none.
func LandlockABI() int {
	abi, _, errno := syscall.RawSyscall(sysCreateRuleset, 0, 0, askVersion)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// Enclose runs start, which forks the init of a bare sandbox, on a thread that has no capabilities and a Landlock
// domain of its own. The domain closes no file. But the commands' lies within it, so the kernel keeps init from
// the memory and descriptors of every process but theirs, and from Linux 6.12 from signalling any other.
func Enclose(abi int, start func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if syscall.Gettid() == os.Getpid() { // the first thread never ends, and stands for the whole process
			defer runtime.UnlockOSThread()
			done <- Enclose(abi, start)
			return
		}
		err := DropCapabilities()
		if err == nil {
			err = enterDomain(abi)
		}
		if err == nil {
			err = start()
		}
		done <- err
	}()
	return <-done
}

// enterDomain governs moves between directories only so as to allow them, which every domain otherwise forbids.
func enterDomain(abi int) error {
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, setNoNewPrivs, 1, 0, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("setting no_new_privs", errno)
	}
	root, err := open("/", pathOnly)
	if err != nil {
		return err
	}
	defer syscall.Close(root)
	handled := struct{ files, network, scopes uint64 }{files: accessRefer}
	if abi >= abiScopes {
		handled.scopes = scopeSignal
	}
	rule := struct {
		access uint64
		parent int32
	}{accessRefer, int32(root)}
	ruleset, _, errno := syscall.RawSyscall(sysCreateRuleset, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno == 0 {
		defer syscall.Close(int(ruleset))
		_, _, errno = syscall.RawSyscall6(sysAddRule, ruleset, rulePathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(sysRestrictSelf, ruleset, 0, 0)
	}
	if errno != 0 {
		return os.NewSyscallError("applying Landlock", errno)
	}
	return nil
}

// DropCapabilities takes them all from the calling thread.
func DropCapabilities() error {
	for c := uintptr(0); ; c++ {
		held, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_READ, c, 0) // far cheaper than dropping
		if held == 1 {
			_, _, errno = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, c, 0)
		}
		// EINVAL is the end of the list. EPERM means that init has no capabilities
		// to begin with, and no_new_privs keeps the command from gaining any.
		if errors.Is(errno, syscall.EINVAL) || errors.Is(errno, syscall.EPERM) {
			break
		} else if errno != 0 {
			return os.NewSyscallError("dropping capabilities", errno)
		}
	}
	// Emptying the other sets empties the ambient one too.
	header := struct{ version, pid uint32 }{version: 0x20080522} // _LINUX_CAPABILITY_VERSION_3
	var none [2]struct{ effective, permitted, inheritable uint32 }
	if _, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return os.NewSyscallError("dropping capabilities", errno)
	}
	return nil
}
