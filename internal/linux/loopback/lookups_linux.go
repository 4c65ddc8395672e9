package loopback

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
)

// A resolver that knows only UDP, as musl's does, takes only an answer that comes from port 53. So it can be
// served where anyone may use that port, as in a default Docker container, and nothing of the host's does.

// maxLookups bounds those that are under way. A resolver sends again what has been dropped.
const maxLookups = 64

// lookUp passes a query to the launcher's resolver, and sends the answer to the socket later. The caller holds the lock of the datagrams.
func (n *Network) lookUp(socket int, query []byte) error {
	if probe, err := resolverSocket(); err == nil {
		unix.Close(probe)
	} else {
		return unix.ECONNREFUSED
	}
	client, err := ownAddr(socket)
	if err != nil {
		return err
	} else if n.lookups.Add(1) > maxLookups {
		n.lookups.Add(-1)
		return nil
	}
	go func() {
		defer n.lookups.Add(-1)
		answer, err := n.ask(query)
		n.datagrams.Lock()
		defer n.datagrams.Unlock()
		if own, hosts := n.datagramsAt(client.Port()); err != nil || !own || hosts {
			return
		} else if fd, err := resolverSocket(); err == nil {
			_ = unix.Sendto(fd, answer, 0, sockaddr(fd, backend.Loopback(client.Port()))) // the resolver asks again
			unix.Close(fd)
		}
	}()
	return nil
}

// resolverSocket is to be closed at once, since the host and other sandboxes may want the port.
func resolverSocket() (fd int, err error) {
	if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return 0, err
	}
	bind := func() error { return unix.Bind(fd, sockaddr(fd, backend.Loopback(dnsPort))) }
	err = errors.Join(unix.BindToDevice(fd, "lo"), bind())
	for tries := 10; errors.Is(err, unix.EADDRINUSE) && tries > 0; tries-- { // another sandbox may be answering
		time.Sleep(time.Millisecond)
		err = bind()
	}
	if err != nil {
		unix.Close(fd)
	}
	return fd, err
}

// ask makes a query by TCP, where each message follows its length: see RFC 1035, 4.2.2.
func (n *Network) ask(query []byte) ([]byte, error) {
	resolver := backend.Loopback(dnsPort)
	fd, err := newStream(resolver.Addr(), unix.SOCK_NONBLOCK)
	if err != nil {
		return nil, err
	}
	err = n.Connect(fd, resolver)
	conn := os.NewFile(uintptr(fd), "socket")
	defer conn.Close()
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return nil, err
	}
	const patience = 30 * time.Second
	_ = conn.SetDeadline(time.Now().Add(patience)) // it does not block, so it takes one
	var size uint16
	if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...)); err != nil {
		return nil, err
	} else if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	answer := make([]byte, size)
	_, err = io.ReadFull(conn, answer)
	return answer, err
}
