package netstat

// LoopbackPorts returns none. On macOS a sandbox shares the host's loopback, and the system's log names each refused port.
func LoopbackPorts() []uint16 { return nil }
