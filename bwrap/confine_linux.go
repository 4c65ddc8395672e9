package bwrap

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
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
	return abi
}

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
	variant := filter.Variant{Sockets: filter.SocketsRefused, UserNamespaces: in.NestedUserNamespaces}
	if in.AllSockets {
		variant.Sockets = filter.SocketsOpen
	} else if abi >= UnixSocketABI {
		variant.Sockets = filter.SocketsLandlock
	}
	if err := loadFilter(variant); err != nil {
		return fmt.Errorf("loading the seccomp filter: %w", err)
	}
	return nil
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

// landlock closes what a read-only mount leaves open: the host's sockets and FIFOs.
func (in *initProcess) landlock(abi int) error {
	var write, connect uint64 = ll.AccessFSWriteFile, 0
	if abi >= abiTruncate {
		write |= ll.AccessFSTruncate
	}
	if abi >= UnixSocketABI && !in.AllSockets {
		connect = ll.AccessFSResolveUnix // sockets made inside stay usable
	}
	attr := ll.RulesetAttr{HandledAccessFS: write | connect | ll.AccessFSRefer}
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
	for _, path := range append(in.Plan.Writable(), "/dev", "/proc") {
		rules.allowPath(path, write)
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
	if err := r.allow(fd, access); err != nil {
		r.err = fmt.Errorf("%s: %w", path, err)
	}
}

func openNoLinks(dir int, path string, flags uint64) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func loadFilter(variant filter.Variant) error {
	code, err := filterProgram(runtime.GOARCH, variant)
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(code) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0]))}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
