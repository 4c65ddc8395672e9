package gate

import (
	"time"

	"golang.org/x/sys/unix"
)

const oldMkdir, oldSymlink = unix.SYS_MKDIR, unix.SYS_SYMLINK

// serveBareOld serves the calls that later architectures lack.
func (r *request) serveBareOld() (answer, bool) {
	switch r.call {
	case unix.SYS_OPEN:
		return r.openBare(r.here(0), r.int(1), r.mode(2)), true
	case unix.SYS_CREAT:
		return r.openBare(r.here(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, r.mode(1)), true
	case unix.SYS_ACCESS:
		return r.access(r.here(0), r.int(1)), true
	case unix.SYS_CHOWN:
		return r.changeMode(r.here(0), 0, r.owners(1)), true
	case unix.SYS_LCHOWN:
		return r.changeMode(r.here(0), unix.AT_SYMLINK_NOFOLLOW, r.owners(1)), true
	case unix.SYS_UTIME:
		return r.setTimes(r.here(0), r.args[1], time.Second, 0), true
	case unix.SYS_UTIMES:
		return r.setTimes(r.here(0), r.args[1], time.Microsecond, 0), true
	case unix.SYS_FUTIMESAT:
		return r.setTimes(r.at(0), r.args[2], time.Microsecond, 0), true
	}
	return pass, false
}
