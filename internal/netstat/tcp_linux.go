package netstat

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// A Socket is one of the namespace's, by its own port.
type Socket struct {
	Addr  netip.Addr
	Port  uint16
	Inode uint64
}

// The states of a socket, as sock_diag(7) has them.
const (
	listening uint32 = 1 << unix.BPF_TCP_LISTEN
	anyState         = ^uint32(0)
)

// Listeners returns the listening TCP sockets.
func Listeners() []Socket { return dump(unix.IPPROTO_TCP, listening, 0) }

// Localhost returns the TCP ports of 127.0.0.1 and ::1 that have a server, the lowest first.
func Localhost() (addrs []netip.AddrPort) {
	loopback4, loopback6 := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	for _, l := range Listeners() {
		if l.Addr == loopback4 || l.Addr.IsUnspecified() { // IPv6's wildcard usually takes both
			addrs = append(addrs, netip.AddrPortFrom(loopback4, l.Port))
		}
		if l.Addr == loopback6 || l.Addr == netip.IPv6Unspecified() {
			addrs = append(addrs, netip.AddrPortFrom(loopback6, l.Port))
		}
	}
	slices.SortFunc(addrs, func(a, b netip.AddrPort) int { return cmp.Or(cmp.Compare(a.Port(), b.Port()), a.Compare(b)) })
	return slices.Compact(addrs)
}

// SocketsAt returns the TCP or UDP sockets with that port.
func SocketsAt(port uint16, datagram bool) []Socket {
	if datagram {
		return dump(unix.IPPROTO_UDP, anyState, port)
	}
	return dump(unix.IPPROTO_TCP, anyState, port)
}

// dump asks by sock_diag(7), since reading /proc/net/tcp walks every connection on the machine. Port 0 is any.
func dump(protocol byte, states uint32, port uint16) (sockets []Socket) {
	const requestSize, statesAt, requestPortAt, portAt, addrAt, inodeAt = 56, 4, 8, 4, 8, 68
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil
	}
	defer conn.Close()
	for family, addrSize := range map[byte]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		query := append([]byte{family, protocol}, make([]byte, requestSize-2)...)
		binary.NativeEndian.PutUint32(query[statesAt:], states)
		binary.BigEndian.PutUint16(query[requestPortAt:], port)
		header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}
		replies, _ := conn.Execute(netlink.Message{Header: header, Data: query}) // a host may lack IPv6
		for _, reply := range replies {
			if len(reply.Data) >= inodeAt+4 {
				addr, _ := netip.AddrFromSlice(reply.Data[addrAt:][:addrSize])
				sockets = append(sockets, Socket{addr.Unmap(), binary.BigEndian.Uint16(reply.Data[portAt:]), uint64(binary.NativeEndian.Uint32(reply.Data[inodeAt:]))})
			}
		}
	}
	return sockets
}
