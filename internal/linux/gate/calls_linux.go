package gate

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func (r *request) int(i int) int { return int(int32(r.args[i])) }

// at is the name whose directory is argument i, and whose path is the next.
func (r *request) at(i int) name { return name{at: r.int(i), address: r.args[i+1]} }

// here is the name in argument i, from the working directory.
func (r *request) here(i int) name { return name{at: unix.AT_FDCWD, address: r.args[i]} }

// mode keeps what the kernel's umode_t would.
func (r *request) mode(i int) uint32 { return uint32(uint16(r.args[i])) }

// dispatch serves the calls that the filter generator lists.
func (r *request) dispatch() answer {
	switch r.call {
	case unix.SYS_OPENAT:
		return r.openFile(r.at(0), r.int(2), r.mode(3), 0)
	case unix.SYS_OPENAT2:
		return r.openFileHow()
	case unix.SYS_MKDIRAT:
		return r.mkdir(r.at(0), r.mode(2))
	case unix.SYS_MKNODAT:
		return r.mknod(r.at(0), r.mode(2), r.int(3))
	case unix.SYS_SYMLINKAT:
		return r.symlink(r.args[0], r.at(1))
	case unix.SYS_LINKAT:
		return r.link(r.at(0), r.at(2), r.int(4))
	case unix.SYS_RENAMEAT:
		return r.renameOrCarry(r.at(0), r.at(2), 0)
	case unix.SYS_RENAMEAT2:
		return r.renameOrCarry(r.at(0), r.at(2), uint(uint32(r.args[4])))
	case unix.SYS_UNLINKAT:
		return r.unlink(r.at(0), r.int(2))
	case unix.SYS_TRUNCATE:
		return r.truncate(r.here(0), int64(r.args[1]))
	case unix.SYS_FCHMODAT:
		return r.chmod(r.at(0), r.mode(2))
	case unix.SYS_FCHMODAT2:
		return r.fchmodat2(r.at(0), r.mode(2), r.int(3))
	case unix.SYS_FCHMOD:
		return r.fchmod(r.int(0), r.mode(1))
	case unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR:
		return r.setxattr()
	case unix.SYS_SETXATTRAT:
		return r.setxattrat()
	case unix.SYS_BIND:
		return r.bind()
	case unix.SYS_CONNECT:
		return r.connect()
	case unix.SYS_UNSHARE, unix.SYS_CLONE: // only with CLONE_NEWUSER, so no call that could succeed waits here
		r.refusal = &Refusal{Why: NewUserNamespace}
		return result(unix.EPERM)
	}
	return r.dispatchOld()
}

// rawCall makes a call that takes a descriptor, a pointer and numbers.
func rawCall(number uintptr, fd int, data *byte, a, b uintptr) error {
	if _, _, errno := unix.Syscall6(number, uintptr(fd), uintptr(unsafe.Pointer(data)), a, b, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
