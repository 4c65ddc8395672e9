// Package lazyclose spares a process the last close of a descriptor, which for
// netfilter, inotify and a detached mount waits some milliseconds for the kernel's other CPUs.
package lazyclose

import "golang.org/x/sys/unix"

// InBackground puts a copy of fd in a socket that holds itself, for the kernel to collect once the process has ended.
func InBackground(fd int) {
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(fd, pair[1]), nil, 0) // failing only costs the time
	}
}
