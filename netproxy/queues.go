package netproxy

import (
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// These look at the kernel's queues of a socket without changing them, so any
// goroutine may call them. A closed socket has empty ones.

// control calls f with the descriptor of a connection or listener, if it is open.
func control(socket io.Closer, f func(fd int)) {
	if c, ok := socket.(syscall.Conn); ok {
		if raw, err := c.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { f(int(fd)) })
		}
	}
}

// polls reports whether one of events has happened to a socket, or it has failed.
func polls(fd int, events int16) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0); err != unix.EINTR {
			return n > 0
		}
	}
}

// isReadable reports whether a read would not block, or a listener has a connection waiting.
func isReadable(socket io.Closer) (readable bool) {
	control(socket, func(fd int) { readable = polls(fd, unix.POLLIN) })
	return readable
}

// hasHungUp reports whether the peer will send no more.
func hasHungUp(c net.Conn) bool {
	hungUp := true
	control(c, func(fd int) { hungUp = polls(fd, pollHangUp) })
	return hungUp
}

// queued counts the bytes that have arrived and not been read.
func queued(c net.Conn) (n int) {
	control(c, func(fd int) { n, _ = unix.IoctlGetInt(fd, queuedRequest) })
	return n
}

// peekQueued returns the first of them.
func peekQueued(c net.Conn) []byte {
	b, n := make([]byte, min(queued(c), headBuffer)), 0
	if len(b) > 0 {
		control(c, func(fd int) { n, _, _ = unix.Recvfrom(fd, b, unix.MSG_PEEK|unix.MSG_DONTWAIT) })
	}
	return b[:max(n, 0)]
}

// holdsData reports whether anything is queued that is of use to a server. The
// start of a TLS handshake is not, without a client to go on with it.
func holdsData(c net.Conn) bool {
	b := peekQueued(c)
	isHello := len(b) >= recordHeaderSize && b[0] == recordHandshake && b[1] == versionMajor && queued(c) <= recordSize(b)
	return len(b) > 0 && !isHello
}

// Unsent counts the bytes that were written to c, under any layers of TLS, and
// that its peer has not yet had room for. Those on their way do not count:
// the kernel sees to them after a close, and to wait would cost a round trip.
func Unsent(c net.Conn) (n int) {
	control(newWire(c).socket(), func(fd int) { n = unsent(fd) })
	return n
}
