package bwrap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"unsafe"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"sbx/bwrap/internal/filter"
)

// The Landlock ABI versions that brought what sbx uses.
const (
	abiRefer    = 2 // below it, any file rule forbids renames between directories
	abiTruncate = 3
	abiScopes   = 6
	// UnixSocketABI can judge a connection to a Unix socket by its path.
	UnixSocketABI = 9
)

// LandlockABI returns the kernel's Landlock version, or 0 if it has none.
func LandlockABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	if limit, err := strconv.Atoi(newestABI); err == nil {
		return min(abi, limit)
	}
	return abi
}

// newestABI is set when linking, by tests that play an older kernel.
var newestABI string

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

// changeNames are the rights to make and remove names.
const changeNames = ll.AccessFSMakeReg | ll.AccessFSMakeDir | ll.AccessFSMakeSym | ll.AccessFSMakeFifo | ll.AccessFSMakeSock |
	ll.AccessFSMakeChar | ll.AccessFSMakeBlock | ll.AccessFSRemoveFile | ll.AccessFSRemoveDir

// landlock closes what a read-only mount leaves open: the host's sockets and
// FIFOs. With the gate it also closes the places that the gate writes to.
func (in *initProcess) landlock(abi int) error {
	var write, connect uint64 = ll.AccessFSWriteFile, 0
	if abi >= abiTruncate {
		write |= ll.AccessFSTruncate
	}
	if abi >= UnixSocketABI && !in.AllSockets {
		connect = ll.AccessFSResolveUnix // sockets made inside stay usable
	}
	attr := ll.RulesetAttr{HandledAccessFS: write | connect | ll.AccessFSRefer}
	places, names := in.Plan.Writable(), uint64(0)
	if in.Gate {
		places, names = in.openPlaces(), changeNames
		attr.HandledAccessFS |= names
	}
	if abi >= abiScopes {
		attr.Scoped = ll.ScopeSignal
	}
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	rules := ruleset{fd: fd}

	rules.allowPath("/", ll.AccessFSRefer)
	rules.allowPath("/dev", write)
	rules.allowPath("/proc", write)
	for _, path := range places {
		rules.allowPath(path, write|names)
	}
	for _, stream := range in.streams.fds {
		// For "> /dev/stdout", wherever that leads. Pipes take no rule and need none.
		if flags, err := unix.FcntlInt(uintptr(stream), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY {
			_ = rules.allow(stream, write)
		}
	}
	if connect != 0 {
		for _, socket := range in.Sockets {
			paths := []string{socket.Base}
			if len(socket.Glob) > 0 {
				paths, _ = filepath.Glob(socket.String()) // a bad pattern opens nothing
			}
			for _, path := range paths {
				rules.allowPath(path, connect)
			}
		}
	}
	if rules.err != nil {
		return rules.err
	}
	return ll.LandlockRestrictSelf(fd, 0)
}

type ruleset struct {
	fd  int
	err error
}

func (r *ruleset) allow(fd int, access uint64) error {
	return ll.LandlockAddPathBeneathRule(r.fd, &ll.PathBeneathAttr{AllowedAccess: access, ParentFd: fd}, 0)
}

// allowPath grants nothing on a path that is absent, hidden or behind a link.
func (r *ruleset) allowPath(path string, access uint64) {
	fd, err := openNoLinks(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if access&changeNames != 0 && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &^= changeNames
	}
	if err := r.allow(fd, access); err != nil {
		r.err = fmt.Errorf("%s: %w", path, err)
	}
}

func openNoLinks(dir int, path string, flags uint64) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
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
