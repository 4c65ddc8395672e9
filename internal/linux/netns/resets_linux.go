package netns

import (
	"encoding/binary"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A connection to a closed port of the sandbox's loopback fails in the kernel, unseen by sbx. To explain
// it, a raw socket gets a copy of the reset. No call of the command's is intercepted, or changes its result.

// The parts of a TCP header, from RFC 9293.
const (
	sequenceOffset, flagsOffset = 4, 13
	resetAndAck                 = 0x14
)

// resets opens a raw socket for each family, for as long as init lasts. A host that gives none only loses the explanation.
var resets = sync.OnceValue(func() (fds []int) {
	// These load the offset of the TCP header: IPv4 packets come with their own header, and IPv6 ones without.
	for family, findHeader := range map[int]uint16{unix.AF_INET: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH, unix.AF_INET6: unix.BPF_LDX | unix.BPF_IMM} {
		// Only the answer to a SYN has both flags, and the sequence number 0.
		code := []unix.SockFilter{
			{Code: findHeader},
			{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsOffset},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: resetAndAck, Jf: 3},
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: sequenceOffset},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: maxReset},
			{Code: unix.BPF_RET | unix.BPF_K},
		}
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_TCP)
		if err != nil {
			continue
		}
		if unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}) != nil {
			unix.Close(fd)
			continue
		}
		fds = append(fds, fd)
	}
	return fds
})

// maxReset is the size of the longest IPv4 header, and a TCP header.
const maxReset = 80

// RefusedPorts returns, in order, the ports that have refused a connection since it was
// last called, or since [Listen]. The kernel keeps a few hundred resets, and drops later ones.
func RefusedPorts() (ports []uint16) {
	const enough = 4096 // a command may go on being refused
	packet := make([]byte, maxReset)
	for _, fd := range resets() {
		for range enough {
			_, from, err := unix.Recvfrom(fd, packet, 0)
			if err != nil {
				break
			}
			header := 0
			if _, isIPv4 := from.(*unix.SockaddrInet4); isIPv4 {
				header = 4 * int(packet[0]&0xf)
			}
			ports = append(ports, binary.BigEndian.Uint16(packet[header:]))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
