package gate

import (
	"encoding/binary"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// With no read-only mount, owners, times, extended attributes and flags are as open as modes are, and go the same way.

func (r *request) serveMetadata() (answer, bool) {
	const flagsOfAt = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH
	switch r.call {
	case unix.SYS_FCHMOD:
		mode := r.mode(1)
		return r.changeHeld(r.int(0), withMode(mode, func(f file) error { return unix.Chmod(f.exactly(), mode) })), true
	case unix.SYS_FCHOWN:
		return r.changeHeld(r.int(0), r.owners(1)), true
	case unix.SYS_FCHOWNAT:
		if r.int(4)&^flagsOfAt != 0 {
			return result(unix.EINVAL), true
		}
		return r.changeMode(r.at(0), r.int(4), r.owners(2)), true
	case unix.SYS_UTIMENSAT:
		if r.int(3)&^flagsOfAt != 0 {
			return result(unix.EINVAL), true
		}
		return r.setTimes(r.at(0), r.args[2], time.Nanosecond, r.int(3)), true
	case unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR:
		return r.removexattr(), true
	case unix.SYS_IOCTL:
		return r.controlFile(), true
	}
	return pass, false
}

// changeHeld is changeModeAt with no copy of the descriptor, so call must go by the file alone.
func (r *request) changeHeld(fd int, call modeCall) answer {
	if fd < 0 {
		return result(unix.EBADF)
	}
	ours, err := r.follow(fd)
	f := file{fd: ours, Entry: Entry{dir: -1}}
	if err == nil {
		err = unix.Fstat(ours, &f.Stat_t)
	}
	if err != nil {
		return result(err)
	}
	flags, known := r.flagsOf(fd, f)
	if access := flags & unix.O_ACCMODE; flags&unix.O_PATH != 0 {
		return result(unix.EBADF)
	} else if known && unix.Major(f.Dev) != 0 && (access == unix.O_WRONLY || access == unix.O_RDWR) && !r.isMachines(f) {
		return result(call.make(f)) // it was judged when it was opened for writing
	}
	if f, err = r.file(route{from: ours}, true, true); err != nil {
		return result(err)
	}
	return r.changeModeOf(f, call)
}

// isMachines reports whether f is a device, a file of the kernel's or a removed one, that a sandbox with no namespaces shares with the host.
func (r *request) isMachines(f file) bool {
	return r.Bare != nil && ((f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK)) && !r.Bare.terminals.has(f) || isOnProc(f) && r.procOwner(f.path) != theSandbox || r.wasReadOnly(f))
}

// owners returns the call that gives a file the user in argument i, and the group in the next.
func (r *request) owners(i int) modeCall {
	user, group := r.int(i), r.int(i+1)
	return modeCall{make: func(f file) error { return unix.Fchownat(f.fd, "", user, group, unix.AT_EMPTY_PATH) }}
}

// setTimes takes the unit in which the call gives the fraction of each time. utime gives none.
func (r *request) setTimes(n name, address uint64, unit time.Duration, flags int) answer {
	times := []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
	if address != 0 {
		size := 16
		if unit == time.Second {
			size = 8
		}
		data, _ := r.read(address, make([]byte, 2*size)) // a short read is the error
		if len(data) < 2*size {
			return result(unix.EFAULT)
		}
		for i := range times {
			if times[i] = (unix.Timespec{Sec: int64(binary.NativeEndian.Uint64(data[i*size:]))}); unit == time.Second {
				continue
			}
			fraction := int64(binary.NativeEndian.Uint64(data[i*size+8:]))
			if unit == time.Microsecond && (fraction < 0 || fraction >= int64(time.Second/unit)) {
				return result(unix.EINVAL)
			}
			times[i].Nsec = fraction * int64(unit)
		}
	}
	call := modeCall{make: func(f file) error { return unix.UtimesNanoAt(unix.AT_FDCWD, f.exactly(), times, 0) }}
	switch {
	case times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT:
		return result(nil) // the kernel does not even look at the path
	case n.address != 0 || n.at == unix.AT_FDCWD:
		return r.changeMode(n, flags, call)
	case flags != 0:
		return result(unix.EINVAL)
	}
	return r.changeHeld(n.at, call)
}

func (r *request) removexattr() answer {
	attribute, invalid := r.attributeName(r.args[1])
	if invalid != nil && !r.findsFileFirst() {
		return result(invalid)
	}
	call := unless(invalid, func(f file) error { return unix.Removexattr(f.exactly(), attribute) })
	switch r.call {
	case unix.SYS_REMOVEXATTR:
		return r.changeMode(r.here(0), 0, call)
	case unix.SYS_LREMOVEXATTR:
		return r.changeMode(r.here(0), unix.AT_SYMLINK_NOFOLLOW, call)
	}
	return r.changeHeld(r.int(0), call)
}

// These are from linux/fs.h.
const (
	getAttributes, setAttributes, attributesSize = 0x801c581f, 0x401c5820, 28 // FS_IOC_FSGETXATTR and FS_IOC_FSSETXATTR
	getExtents, getVersion                       = 0xc020660b, 0x80087601     // FS_IOC_FIEMAP and FS_IOC_GETVERSION
)

// controlFile serves the ioctls of file systems. Many change a file that is open only for reading, so
// those that are not known are refused, with the error of a file system that lacks them.
func (r *request) controlFile() answer {
	request, size := uint32(r.args[1]), attributesSize
	switch request {
	case unix.FS_IOC_GETFLAGS, getAttributes, getExtents, getVersion, unix.FICLONE, unix.FICLONERANGE: // the last two need a file that is open for writing
		return pass
	case unix.FS_IOC_SETFLAGS:
		size = 4
	case setAttributes:
	default:
		return result(unix.ENOTTY)
	}
	value, _ := r.read(r.args[2], make([]byte, size)) // a short read is the error
	if len(value) < size {
		return result(unix.EFAULT)
	}
	return r.changeHeld(r.int(0), modeCall{make: func(f file) error {
		if !f.is(unix.S_IFREG) && !f.is(unix.S_IFDIR) {
			return unix.ENOTTY
		}
		fd, err := r.keep(unix.Openat(r.ownFDs, f.reopen(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err == nil {
			_, err = listener(fd).ioctl(uintptr(request), unsafe.Pointer(&value[0]))
		}
		return err
	}})
}
