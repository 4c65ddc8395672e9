package backend

import (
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
	conn    *net.UnixConn
	sending sync.Mutex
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
	c, err := channelOf(ours)
	if err != nil {
		theirs.Close()
	}
	return c, theirs, err
}

// InheritChannel takes over the other end of a [NewChannel].
func InheritChannel(fd int) (*Channel, error) { return channelOf(os.NewFile(uintptr(fd), "channel")) }

// ChannelOn returns the Channel that runs over a connected socket.
func ChannelOn(conn *net.UnixConn) *Channel { return &Channel{conn: conn} }

func channelOf(f *os.File) (*Channel, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("there is no channel to sbx"), err)
	}
	return &Channel{conn: unixConn}, nil
}

// Close makes the other end's Receive return [io.EOF].
func (c *Channel) Close() error { return c.conn.Close() }

// Send sends a message with copies of the descriptors.
func Send[T any](c *Channel, message T, fds ...int) error {
	value := pack.Marshal(message)
	data := append(binary.BigEndian.AppendUint32(nil, uint32(len(value))), value...)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	n, _, err := c.conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = c.conn.Write(data[n:])
	}
	return err
}

// Receive returns the next message, which must be a T, and its descriptors. Once the
// other end has closed, and all that it sent has been received, the error is [io.EOF].
func Receive[T any](c *Channel) (message T, fds []int, err error) {
	var size [4]byte
	control := make([]byte, unix.CmsgSpace(4*MaxFiles))
	n, controlSize, _, _, err := c.conn.ReadMsgUnix(size[:], control)
	if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) { // as it is if the other end left a message unread
		return message, nil, io.EOF
	} else if err != nil {
		return message, nil, err
	}
	fds = Rights(control[:controlSize])
	if _, err := io.ReadFull(c.conn, size[n:]); err != nil {
		return message, fds, err
	}
	data := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(c.conn, data); err != nil {
		return message, fds, err
	}
	err = pack.Unmarshal(data, &message)
	return message, fds, err
}

// Rights returns the descriptors in a control message that the kernel has written.
func Rights(control []byte) (fds []int) {
	if messages, _ := unix.ParseSocketControlMessage(control); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return fds
}
