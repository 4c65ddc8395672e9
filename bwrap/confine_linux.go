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

// A starter is the thread that forks the command and then ends. Confinement
// applies to one thread and its children, so the rest of init stays free.
type starter struct {
	*initProcess
	confined chan confinement
	last     chan func() error
	done     chan error
}

// A confinement is the seccomp filter that the starter has loaded.
type confinement struct {
	variant filter.Variant
	// listener is valid if the variant notifies.
	listener int
	// repeats is set if a signal can make the command repeat a call that init has taken.
	repeats bool
	err     error
}

func (in *initProcess) newStarter() *starter {
	s := &starter{in, make(chan confinement, 1), make(chan func() error), make(chan error)}
	go func() {
		runtime.LockOSThread()
		s.confined <- in.confine()
		s.done <- (<-s.last)()
	}()
	return s
}

// start puts the thread under the Landlock ruleset, if there is one, and forks the command from it.
func (s *starter) start(rules *ruleset, path string, cgroups []int) error {
	s.last <- func() error {
		if err := rules.enforce(); err != nil {
			return fmt.Errorf("applying Landlock: %w", err)
		}
		return s.fork(path, cgroups)
	}
	return <-s.done
}

// confine takes from the calling thread all that the command must not have, but for what depends on
// the mounts. It must follow no link: that may write an access time, and the root cannot be made read-only meanwhile.
func (in *initProcess) confine() confinement {
	if err := dropCapabilities(); err != nil {
		return confinement{err: fmt.Errorf("dropping capabilities: %w", err)}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return confinement{err: fmt.Errorf("setting no_new_privs: %w", err)}
	}
	c := in.loadVariant(in.filterVariant())
	switch {
	case c.err != nil && c.variant.Gated():
		return confinement{err: initError{failNoGate, c.err}}
	case c.err != nil && c.variant.Notifies():
		c = in.loadVariant(filter.Variant{Sockets: filter.SocketsRefused, Files: c.variant.Files})
	}
	for _, extra := range in.extraFilters(c.variant) {
		if c.err == nil {
			_, c.err = loadFilter(extra.File(runtime.GOARCH), 0)
		}
	}
	if c.err != nil {
		c.err = fmt.Errorf("loading the seccomp filter: %w", c.err)
	}
	return c
}

func (in *initProcess) extraFilters(variant filter.Variant) (extras []filter.Extra) {
	if variant.Notifies() && !in.Capable {
		extras = append(extras, filter.StayDumpable)
	}
	if os.Getuid() != 0 {
		return extras
	}
	// The gate sees to openat2 where it makes the files, and no other user can enter sbx's own directories.
	if !variant.Gated() || in.opensUsersPlace() {
		extras = append(extras, filter.NoOpenat2)
	}
	return append(extras, filter.NoSetID)
}

// serveFilter starts the gate, if the filter has calls wait for it.
func (in *initProcess) serveFilter(c confinement) error {
	in.sockets = c.variant.Sockets
	if c.err != nil || !c.variant.Notifies() {
		return c.err
	}
	return in.startGate(c)
}

func (in *initProcess) filterVariant() filter.Variant {
	v := filter.Variant{Sockets: filter.SocketsBrokered, Files: filter.FilesPlain}
	switch {
	case in.AllSockets:
		v.Sockets = filter.SocketsOpen
	case in.abi >= UnixSocketABI:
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
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0) // far cheaper than dropping
		if held == 1 {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
		}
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

func (in *initProcess) loadVariant(variant filter.Variant) confinement {
	c, file := confinement{variant: variant}, variant.File(runtime.GOARCH)
	if !variant.Notifies() {
		_, c.err = loadFilter(file, 0)
		return c
	}
	if c.err = in.canInspect(); c.err != nil {
		return c
	}
	// Once init has taken a call, a signal should not make the command repeat it.
	c.listener, c.err = loadFilter(file, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	// Before Linux 5.19 it can. A repeated bind or connect can be recognised, but a mkdir or a rename cannot.
	if errors.Is(c.err, unix.EINVAL) && !variant.Gated() {
		c.repeats = true
		c.listener, c.err = loadFilter(file, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	return c
}

// loadFilter returns the descriptor of the filter's notifications, if the flags ask for one.
func loadFilter(file string, flags uintptr) (int, error) {
	code, err := filters.ReadFile("filters/" + file)
	if err != nil {
		return 0, fmt.Errorf("sbx has no seccomp filter for %s", runtime.GOARCH)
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
