package backend

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/pack"
)

// A Channel is one end of a pair of Unix sockets between two processes of the
// same binary. A message is its length and a value in package pack's encoding,
// with any descriptors attached. Several goroutines may send, and one receive.
type Channel struct {
	socket  socket
	sending sync.Mutex
}

// A socket is a [net.UnixConn], or an [os.File], which takes ten system calls fewer to make.
type socket interface {
	io.ReadWriteCloser
	syscall.Conn
}

// MaxFiles is how many descriptors a message can carry.
const MaxFiles = 32

// SocketPair returns two connected sockets, which no program inherits.
func SocketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS cannot make them close on exec in one step
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	_ = unix.SetNonblock(fds[0], true) // cannot fail on an open descriptor; it lets Close end a Read
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// NewChannel returns a Channel, and the file to give the process at its other end.
func NewChannel() (*Channel, *os.File, error) {
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	return &Channel{socket: ours}, theirs, nil
}

// InheritChannel takes over the other end of a [NewChannel].
func InheritChannel(fd int) (*Channel, error) {
	kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err = cmp.Or(err, unix.SetNonblock(fd, true)); err != nil || kind != unix.SOCK_STREAM {
		unix.Close(fd)
		return nil, errors.Join(errors.New("there is no channel to sbx"), err)
	}
	unix.CloseOnExec(fd)
	return &Channel{socket: os.NewFile(uintptr(fd), "channel")}, nil
}

// ChannelOn returns the Channel that runs over a connected socket.
func ChannelOn(conn *net.UnixConn) *Channel { return &Channel{socket: conn} }

// Close makes the other end's Receive return [io.EOF].
func (c *Channel) Close() error { return c.socket.Close() }

// Send sends a message with copies of the descriptors.
func Send[T any](c *Channel, message T, fds ...int) error {
	data := pack.Append(make([]byte, headerSize), message)
	binary.BigEndian.PutUint32(data, uint32(len(data)-headerSize))
	return c.send(data, fds)
}

// headerSize is that of a message's length.
const headerSize = 4

func (c *Channel) send(data []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	n, err := c.whenReady(syscall.RawConn.Write, func(fd int) (int, error) { return unix.SendmsgN(fd, data, rights, nil, 0) })
	if err == nil && n < len(data) {
		_, err = c.socket.Write(data[n:])
	}
	return err
}

// whenReady makes a call on the socket, and has wait repeat it for as long as it would block.
func (c *Channel) whenReady(wait func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) (int, error)) (n int, err error) {
	raw, waitErr := c.socket.SyscallConn()
	if waitErr == nil {
		waitErr = wait(raw, func(fd uintptr) bool {
			for n, err = call(int(fd)); errors.Is(err, unix.EINTR); {
				n, err = call(int(fd))
			}
			return !errors.Is(err, unix.EAGAIN)
		})
	}
	return n, cmp.Or(waitErr, err)
}

// Receive returns the next message, which must be a T, and its descriptors. Once the
// other end has closed, and all that it sent has been received, the error is [io.EOF].
func Receive[T any](c *Channel) (message T, fds []int, err error) {
	data, fds, err := c.receive()
	if err == nil {
		err = pack.Unmarshal(data, &message)
	}
	return message, fds, err
}

func (c *Channel) receive() (data []byte, fds []int, err error) {
	var size [headerSize]byte
	control := make([]byte, unix.CmsgSpace(4*MaxFiles))
	n, err := c.whenReady(syscall.RawConn.Read, func(fd int) (int, error) {
		n, controlSize, _, _, err := unix.Recvmsg(fd, size[:], control, receiveCloseOnExec)
		if err == nil {
			fds = Rights(control[:controlSize])
		}
		return n, err
	})
	if err == nil && n == 0 || errors.Is(err, unix.ECONNRESET) { // as it is if the other end left a message unread
		return nil, nil, io.EOF
	} else if err != nil {
		return nil, nil, err
	}
	if receiveCloseOnExec == 0 {
		for _, fd := range fds {
			unix.CloseOnExec(fd)
		}
	}
	if _, err := io.ReadFull(c.socket, size[n:]); err != nil {
		return nil, fds, err
	}
	data = make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err = io.ReadFull(c.socket, data)
	return data, fds, err
}

// Rights returns the descriptors in a control message that the kernel has written.
func Rights(control []byte) (fds []int) {
	if messages, _ := unix.ParseSocketControlMessage(control); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return fds
}
