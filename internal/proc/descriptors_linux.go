package proc

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// CloseInherited closes whatever an ancestor has left open, from the descriptor first on. Closing on exec is
// too late: the path of the command's program could lead through one of them.
func CloseInherited(first int) error {
	return EachDescriptor(func(fd int) {
		// The runtime's own descriptors are the ones that close on exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd >= first && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	})
}

// EachDescriptor visits those of the calling thread.
func EachDescriptor(visit func(fd int)) error {
	entries, err := os.ReadDir("/proc/thread-self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name()) // the kernel wrote it
		visit(fd)
	}
	return err
}
