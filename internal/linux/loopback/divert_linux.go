package loopback

import (
	"errors"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// A diverter connects the command's sockets to init, one at a time. It hangs up on whoever else finds its ports.
type diverter struct {
	mu sync.Mutex
	// listeners are made when they are first needed, one for each family.
	listeners map[netip.Addr]int
}

// divert returns only once the launcher has been sent the other end, so that it knows of all that a command has sent.
func (d *diverter) divert(socket int, to netip.AddrPort, w *way) error {
	accepted, err := d.join(socket, to.Addr())
	if accepted < 0 {
		return err
	}
	defer unix.Close(accepted)
	if w.send(to, accepted) != nil {
		return unix.ECONNRESET
	}
	return err
}

// join returns the other end or -1, and the result of the connect, which may be EINPROGRESS.
func (d *diverter) join(socket int, dialled netip.Addr) (accepted int, result error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	listener, err := d.listener(localhost(dialled))
	if err != nil {
		return -1, err
	}
	_, _ = acceptFrom(listener, netip.AddrPort{}) // strangers could have filled the queue
	if result = connect(socket, localAddr(listener)); result != nil && !errors.Is(result, unix.EINPROGRESS) {
		return -1, result
	}
	const patience = 3000 // milliseconds, enough for a lost SYN
	for await(listener, unix.POLLIN, patience) {
		if accepted, err = acceptFrom(listener, localAddr(socket)); !errors.Is(err, unix.EAGAIN) {
			if err != nil {
				return -1, unix.ENOBUFS
			}
			return accepted, result
		}
	}
	return -1, unix.ETIMEDOUT
}

// acceptFrom takes the waiting connections until it comes to peer's.
func acceptFrom(listener int, peer netip.AddrPort) (int, error) {
	for {
		fd, from, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.ECONNABORTED) {
			continue
		} else if err != nil || addrOf(from) == peer {
			return fd, err
		}
		unix.Close(fd)
	}
}

func (d *diverter) listener(addr netip.Addr) (int, error) {
	if fd, ok := d.listeners[addr]; ok {
		return fd, nil
	}
	fd, err := newStream(addr, unix.SOCK_NONBLOCK)
	if err != nil {
		return 0, err
	}
	// Where BBR is the default, its pacing would halve a relayed download.
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // a failure costs only speed
	if err := errors.Join(unix.Bind(fd, sockaddr(fd, netip.AddrPortFrom(addr, 0))), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		unix.Close(fd)
		return 0, unix.ENETUNREACH // as on a host with no IPv6, so that the client tries its next address
	}
	if d.listeners == nil {
		d.listeners = map[netip.Addr]int{}
	}
	d.listeners[addr] = fd
	return fd, nil
}
