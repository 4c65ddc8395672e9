package netns

import (
	"encoding/binary"
	"io"
	"slices"

	"sbx/internal/linux/lazyclose"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// encoded unwraps the encoding of constants, which only a mistake in this package can make fail.
func encoded(data []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return data
}

func request(kind netlink.HeaderType, header []byte, order binary.ByteOrder, fill func(*netlink.AttributeEncoder)) netlink.Message {
	attributes := netlink.NewAttributeEncoder()
	attributes.ByteOrder = order
	fill(attributes)
	return netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Create | netlink.Append},
		Data:   append(header, encoded(attributes.Encode())...),
	}
}

func routeRequest[H unix.IfAddrmsg | unix.RtMsg](kind netlink.HeaderType, header H, fill func(*netlink.AttributeEncoder)) netlink.Message {
	return request(kind, encoded(binary.Append(nil, binary.NativeEndian, header)), binary.NativeEndian, fill)
}

func nftRequest(kind netlink.HeaderType, fill func(*netlink.AttributeEncoder)) netlink.Message {
	return request(unix.NFNL_SUBSYS_NFTABLES<<8|kind, []byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}, binary.BigEndian, fill)
}

func marshal(m netlink.Message) []byte {
	m.Header.Length = uint32(unix.NLMSG_HDRLEN + len(m.Data))
	return encoded(m.MarshalBinary())
}

// requests asks for an answer to the last message only. A failure gets one
// anyway, so the first answer to arrive says how they all went.
func requests(messages []netlink.Message) (data []byte) {
	for i, m := range messages {
		if i == len(messages)-1 {
			m.Header.Flags |= netlink.Acknowledge
		}
		data = append(data, marshal(m)...)
	}
	return data
}

// transaction is [requests] for nftables, which takes them all or none.
func transaction(messages []netlink.Message) []byte {
	mark := func(kind netlink.HeaderType) []byte {
		return marshal(netlink.Message{
			Header: netlink.Header{Type: kind, Flags: netlink.Request},
			Data:   []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES},
		})
	}
	return slices.Concat(mark(unix.NFNL_MSG_BATCH_BEGIN), requests(messages), mark(unix.NFNL_MSG_BATCH_END))
}

// askKernel sends encoded requests to one of netlink's protocols.
func askKernel(protocol int, data []byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if protocol == unix.NETLINK_NETFILTER {
		lazyclose.InBackground(fd)
	}
	if _, err := unix.Write(fd, data); err != nil {
		return err
	}
	// The kernel has answered by the time that the write returns.
	var answer [unix.NLMSG_HDRLEN + 4]byte
	n, _, err := unix.Recvfrom(fd, answer[:], unix.MSG_DONTWAIT)
	if err != nil {
		return err
	}
	if n < len(answer) {
		return io.ErrUnexpectedEOF
	}
	if code := int32(binary.NativeEndian.Uint32(answer[unix.NLMSG_HDRLEN:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
