package netproxy

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// queuedRequest is FIONREAD from <sys/filio.h>, which x/sys/unix lacks.
	queuedRequest = 0x4004667f
	pollHangUp    = unix.POLLHUP
	// idleAfter is when Drain takes a silent, open client for idle. A daemon can
	// outlive its sandbox here, and loopback delivers from another thread.
	idleAfter = 50 * time.Millisecond
)

// unsent is what the send buffer holds beyond the most that can be on its way.
func unsent(fd int) int {
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	if err != nil {
		return 0
	}
	return max(int(info.Snd_sbbytes)-int(min(info.Snd_cwnd, info.Snd_wnd)), 0)
}

// stopPacing has nothing to do, as macOS has no BBR.
func stopPacing(net.Listener) {}
