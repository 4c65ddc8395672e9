package gate

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bindInChild binds from a process in which /proc/self shows only cwd and the descriptors in own, by their keys.
// In init it would show init's, some of which lead to what the sandbox hides.
func bindInChild(socket int, addr address, cwd int, own map[int]int) error {
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pointer := func(p unsafe.Pointer) uintptr { pinned.Pin(p); return uintptr(p) }
	header, none := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	calls := []systemCall{
		{unix.SYS_CAPSET, pointer(unsafe.Pointer(header)), pointer(unsafe.Pointer(none))}, // or it could look into /proc/1
		{unix.SYS_FCHDIR, uintptr(cwd)},
	}
	numbers := append(slices.Sorted(maps.Keys(own)), 0)
	last := slices.Max(numbers) + 1 // the socket's
	numbers[len(numbers)-1], own[last] = last, socket
	next := uintptr(0)
	for _, number := range numbers {
		source, err := unix.FcntlInt(uintptr(own[number]), unix.F_DUPFD_CLOEXEC, last+1) // out of the others' way
		if err != nil {
			return err
		}
		defer unix.Close(source)
		if calls = append(calls, systemCall{unix.SYS_DUP3, uintptr(source), uintptr(number)}); next < uintptr(number) {
			calls = append(calls, systemCall{unix.SYS_CLOSE_RANGE, next, uintptr(number - 1)})
		}
		next = uintptr(number + 1)
	}
	return inChild(append(calls,
		systemCall{unix.SYS_CLOSE_RANGE, next, math.MaxUint32},
		systemCall{unix.SYS_BIND, uintptr(last), pointer(unsafe.Pointer(unsafe.SliceData(addr))), uintptr(len(addr))}))
}

// A systemCall is a number and its arguments.
type systemCall [4]uintptr

// inChild makes the calls in a fork of this thread, which must have all signals blocked, and stops at the first error.
func inChild(calls []systemCall) error {
	// The outcome is not the exit status, since init's reaper may be the one to collect that.
	shared, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(unix.EIO)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(shared) }() // it is mapped
	outcome := (*unix.Errno)(unsafe.Pointer(&shared[0]))
	*outcome = unix.EIO
	pid, errno := fork(calls, outcome)
	if errno != 0 {
		return errno
	}
	_, _ = unix.Wait4(pid, nil, unix.WALL, nil) // it has ended, whoever has collected it
	if *outcome != 0 {
		return *outcome
	}
	return nil
}

// fork returns only in the parent. The child lacks Go's other threads, so it must not grow its stack or allocate.
//
//go:nosplit
//go:norace
func fork(calls []systemCall, outcome *unix.Errno) (int, unix.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return int(pid), errno
	}
	for i := 0; i < len(calls) && errno == 0; i++ {
		_, _, errno = syscall.RawSyscall6(calls[i][0], calls[i][1], calls[i][2], calls[i][3], 0, 0, 0)
	}
	*outcome = errno
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}
