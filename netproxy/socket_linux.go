package netproxy

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// queuedRequest is the ioctl that counts a socket's unread bytes.
	queuedRequest = unix.SIOCINQ
	pollHangUp    = unix.POLLRDHUP
	// idleAfter is when Drain takes a silent, open client for idle. Nothing outlives
	// a sandbox here, so it is most likely a closed socket that has to send a segment again.
	idleAfter = time.Second
)

func unsent(fd int) int {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	switch n := int(info.Notsent_bytes); info.State {
	case unix.BPF_TCP_CLOSE: // after a reset the count stays as it was
		return 0
	case unix.BPF_TCP_FIN_WAIT1, unix.BPF_TCP_LAST_ACK, unix.BPF_TCP_CLOSING:
		return max(n-1, 0) // the FIN counts as one
	default:
		return n
	}
}

// stopPacing suits l to clients on the same machine. Where BBR is the default,
// its pacing timers halve a relayed download, and a socket that began with BBR
// keeps them. Reno is the one algorithm that every kernel lets every user pick.
func stopPacing(l net.Listener) {
	control(l, func(fd int) {
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // a failure costs only speed
	})
}
