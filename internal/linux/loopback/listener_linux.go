package loopback

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
)

// A way is init's end of a pair of sockets whose other end is a [Listener]. The first message is the address
// that it stands for. Each later one is an address that was dialled, and comes with the connection.
type way struct{ *os.File }

func newWay(addr netip.AddrPort) (_ *way, theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	w := &way{os.NewFile(uintptr(pair[0]), "socket")}
	if err := w.send(addr); err != nil {
		return nil, 0, errors.Join(err, w.Close(), unix.Close(pair[1]))
	}
	return w, pair[1], nil
}

// use runs f with the descriptor, which cannot be closed meanwhile.
func (w *way) use(f func(fd int) error) error {
	raw, err := w.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = f(int(fd)) })
	return errors.Join(controlErr, err)
}

func (w *way) send(addr netip.AddrPort, fds ...int) error {
	data, _ := addr.MarshalBinary() // it cannot fail
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return w.use(func(fd int) error { return unix.Sendmsg(fd, data, rights, nil, unix.MSG_NOSIGNAL) })
}

func (w *way) isOpen() (open bool) {
	return w.use(func(fd int) error { open = !await(fd, 0, 0); return nil }) == nil && open
}

// A Listener gives the launcher the connections that commands have made to one address, or to any other machine.
type Listener struct {
	*net.UnixConn
	addr netip.AddrPort
	// dialled has the address that each client gave, by the client's own.
	dialled sync.Map
}

// NewListener takes a copy of a socket from [New] or [Network.ListenAt].
func NewListener(f *os.File) (net.Listener, error) {
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	l := &Listener{UnixConn: conn.(*net.UnixConn)}
	if l.addr, _, err = l.receive(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Listener) receive() (addr netip.AddrPort, fds []int, err error) {
	data, control := make([]byte, 64), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := l.ReadMsgUnix(data, control)
	if errors.Is(err, io.EOF) { // init has ended
		return addr, nil, net.ErrClosed
	} else if err != nil {
		return addr, nil, err
	}
	err = addr.UnmarshalBinary(data[:n])
	return addr, backend.Rights(control[:controlSize]), err
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	dialled, fds, err := l.receive()
	if err != nil {
		return nil, err
	} else if len(fds) == 0 {
		return nil, syscall.EMFILE
	}
	f := os.NewFile(uintptr(fds[0]), "socket")
	defer f.Close()
	conn, err := net.FileConn(f)
	if err == nil && !l.addr.IsValid() {
		l.dialled.Store(clientOf(conn), dialled)
	}
	return conn, err
}

// clientOf is "" for a connection that was reset before it could be asked.
func clientOf(conn net.Conn) string {
	if client := conn.RemoteAddr(); client != nil {
		return client.String()
	}
	return ""
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

// Destination returns the address that an accepted connection was meant for. Call it once for each.
func (l *Listener) Destination(conn net.Conn) net.Addr {
	found, _ := l.dialled.LoadAndDelete(clientOf(conn))
	addr, _ := found.(netip.AddrPort) // the proxy refuses the zero address
	return net.TCPAddrFromAddrPort(addr)
}
