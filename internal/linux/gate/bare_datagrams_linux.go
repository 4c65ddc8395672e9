package gate

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/internal/linux/confine"
)

// A command's UDP sockets can only receive, and init sends for them. So a send that does not come here, or that goes back to the kernel, fails.

const (
	maxDatagram = 0xffff
	// maxVector is UIO_MAXIOV, the most parts of a message and the most messages in a call.
	maxVector = 1024
	// maxControl is far more than the options of one datagram take.
	maxControl = 1024
)

// A span is a struct iovec of the caller's.
type span struct{ Address, Size uint64 }

// A message is a struct msghdr of the caller's. In a struct mmsghdr, the count of bytes sent follows it.
type message struct {
	Name        uint64
	NameSize, _ uint32
	Parts       span // whose size is a count
	Control     span
	_           uint64
}

const messageSize, batchedSize = 56, 64

// handDatagrams gives the caller a UDP socket on one of the descriptors whose writes come here, if it can.
func (r *request) handDatagrams(s madeSocket, flags int) (a answer, handed bool) {
	if s.kind != unix.SOCK_DGRAM || s.family != unix.AF_INET && s.family != unix.AF_INET6 {
		return a, false
	}
	isFree := func(fd int) (free bool) {
		_ = r.inProc(func(c *caller) error { // the caller may have been killed
			err := unix.Fstatat(c.dir, "fd/"+strconv.Itoa(fd), new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW)
			free = errors.Is(err, unix.ENOENT)
			return err
		})
		return free
	}
	r.Bare.sockets.numbering.Lock()
	defer r.Bare.sockets.numbering.Unlock()
	// The kernel would close whatever another thread had opened on that number meanwhile. It gives out the lowest, so those must be far off.
	if !isFree(confine.FirstDatagramFD/2) || !isFree(confine.FirstDatagramFD-1) {
		return a, false
	}
	for fd := confine.FirstDatagramFD; fd < confine.FirstDatagramFD+confine.DatagramFDs; fd++ {
		if isFree(fd) {
			add := addFD{id: r.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(s.fd), target: uint32(fd), fdFlags: uint32(flags)}
			_, err := r.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
			return answer{kind: answerResult, value: fd}, err == nil // the caller's limit may be lower
		}
	}
	return a, false
}

// sendMade serves write and the calls that send.
func (r *request) sendMade() answer {
	s, err := r.made(r.int(0))
	if err != nil || s.kind != unix.SOCK_DGRAM || s.family == unix.AF_NETLINK {
		return pass
	}
	var sent int
	switch whole := []span{{r.args[1], r.args[2]}}; r.call {
	case unix.SYS_WRITE:
		sent, err = r.send(s, whole, span{}, 0, 0)
	case unix.SYS_SENDTO:
		sent, err = r.send(s, whole, span{r.args[4], uint64(uint32(r.args[5]))}, 0, r.int(3))
	case unix.SYS_WRITEV:
		sent, err = r.sendMessage(s, message{Parts: whole[0]}, 0)
	case unix.SYS_SENDMSG:
		var m message
		if err = r.decode(r.args[1], &m); err == nil {
			sent, err = r.sendMessage(s, m, r.int(2))
		}
	default:
		sent, err = r.sendBatch(s, r.args[1], min(int(uint32(r.args[2])), maxVector), r.int(3))
	}
	if err != nil {
		return result(err)
	}
	return answer{kind: answerResult, value: sent}
}

// sendBatch returns how many messages it has sent, and an error only if that is none.
func (r *request) sendBatch(s madeSocket, address uint64, count, flags int) (sent int, err error) {
	for ; sent < count && err == nil; address += batchedSize {
		var m message
		var size int
		if err = r.decode(address, &m); err == nil {
			size, err = r.sendMessage(s, m, flags)
		}
		// Only a fatal signal ends the caller's wait, after which its number could be another's.
		if err == nil && r.listener.waits(r.id) {
			text := binary.NativeEndian.AppendUint32(nil, uint32(size))
			local, remote := unix.Iovec{Base: &text[0], Len: 4}, unix.RemoteIovec{Base: uintptr(address + messageSize), Len: 4}
			_, err = unix.ProcessVMWritev(int(r.tid), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
		}
		if err == nil {
			sent++
		}
	}
	if sent > 0 {
		err = nil
	}
	return sent, err
}

func (r *request) sendMessage(s madeSocket, m message, flags int) (int, error) {
	if m.Parts.Size > maxVector {
		return 0, unix.EMSGSIZE
	} else if m.Control.Size > maxControl {
		return 0, unix.ENOBUFS
	}
	parts, control := make([]span, m.Parts.Size), make([]byte, m.Control.Size)
	if err := errors.Join(r.decode(m.Parts.Address, parts), r.decode(m.Control.Address, control)); err != nil {
		return 0, err
	}
	options, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return 0, unix.EINVAL
	}
	segment := 0
	for _, o := range options { // the others choose a route or mark a packet
		if o.Header.Level == unix.SOL_UDP && o.Header.Type == unix.UDP_SEGMENT && len(o.Data) == 2 {
			segment = int(binary.NativeEndian.Uint16(o.Data))
		}
	}
	return r.send(s, parts, span{m.Name, uint64(m.NameSize)}, segment, flags)
}

func (r *request) send(s madeSocket, parts []span, name span, segment, flags int) (_ int, err error) {
	if flags&(unix.MSG_MORE|unix.MSG_OOB) != 0 {
		return 0, unix.EOPNOTSUPP
	}
	var to netip.AddrPort
	if name.Address != 0 && name.Size > 0 {
		addr := make(address, min(name.Size, maxAddress))
		if err := r.decode(name.Address, []byte(addr)); err != nil {
			return 0, err
		}
		family := s.family
		if len(addr) >= familySize && addr.family() == unix.AF_INET { // which an IPv6 socket takes too
			family = unix.AF_INET
		}
		if to, err = addr.inet(family); err != nil {
			return 0, err
		}
	}
	var data []byte
	for _, p := range parts {
		start := len(data)
		if p.Size > uint64(maxDatagram-start) {
			return 0, unix.EMSGSIZE
		}
		data = append(data, make([]byte, p.Size)...)
		if err := r.decode(p.Address, data[start:]); err != nil {
			return 0, err
		}
	}
	r.Bare.sockets.collectSoon() // the first send takes a port
	return len(data), r.Bare.Network.Send(s.fd, data, to, segment)
}

// decode fills a value of fixed size from the caller's memory.
func (r *request) decode(address uint64, value any) error {
	data, _ := r.read(address, make([]byte, binary.Size(value))) // a short read is the error
	if _, err := binary.Decode(data, binary.NativeEndian, value); err != nil {
		return unix.EFAULT
	}
	return nil
}
