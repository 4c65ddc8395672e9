package gate

import "golang.org/x/sys/unix"

// dispatchOld serves the calls that later architectures lack.
func (r *request) dispatchOld() answer {
	switch r.call {
	case unix.SYS_OPEN:
		return r.openFile(r.here(0), r.int(1), r.mode(2), 0)
	case unix.SYS_CREAT:
		return r.openFile(r.here(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, r.mode(1), 0)
	case unix.SYS_MKDIR:
		return r.mkdir(r.here(0), r.mode(1))
	case unix.SYS_MKNOD:
		return r.mknod(r.here(0), r.mode(1), r.int(2))
	case unix.SYS_SYMLINK:
		return r.symlink(r.args[0], r.here(1))
	case unix.SYS_LINK:
		return r.link(r.here(0), r.here(1), 0)
	case unix.SYS_RENAME:
		return r.renameOrCarry(r.here(0), r.here(1), 0)
	case unix.SYS_UNLINK:
		return r.unlink(r.here(0), 0)
	case unix.SYS_RMDIR:
		return r.unlink(r.here(0), unix.AT_REMOVEDIR)
	case unix.SYS_CHMOD:
		return r.chmod(r.here(0), r.mode(1))
	}
	return result(unix.ENOSYS)
}
