package netproxy

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// queuedRequest is the ioctl that counts a socket's unread bytes.
const queuedRequest = unix.SIOCINQ

// stopPacing suits l to clients on the same machine. Where BBR is the default,
// its pacing timers halve a relayed download, and a socket that began with BBR
// keeps them. Reno is the one algorithm that every kernel lets every user pick.
func stopPacing(l net.Listener) {
	c, ok := l.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a failure costs only speed
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		})
	}
}
