package gate

import "golang.org/x/sys/unix"

// dispatchOld has nothing to serve: arm64 has only the calls that take a directory.
func (r *request) dispatchOld() answer { return result(unix.ENOSYS) }
