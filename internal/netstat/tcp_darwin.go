package netstat

import "net/netip"

// Localhost returns none. On macOS a sandbox shares the host's loopback, and the system's log names each refused port.
func Localhost() []netip.AddrPort { return nil }
