package netproxy

import "net"

// queuedRequest is FIONREAD from <sys/filio.h>, which x/sys/unix lacks.
const queuedRequest = 0x4004667f

// stopPacing has nothing to do, as macOS has no BBR.
func stopPacing(net.Listener) {}
