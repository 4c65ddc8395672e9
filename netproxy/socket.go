package netproxy

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func canSplice(c net.Conn) bool {
	_, ok := c.(*net.TCPConn)
	return ok && runtime.GOOS == "linux"
}

// waitQueued blocks until a TCP socket has input and returns a count of bytes
// that are there to read. For other connections it returns 0 at once.
func waitQueued(c net.Conn) (int64, error) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return 0, nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	var n int
	var peekErr error
	err = raw.Read(func(fd uintptr) bool {
		if n, peekErr = unix.IoctlGetInt(int(fd), queuedRequest); n <= 0 {
			n, peekErr = peekSocket(fd) // the count cannot tell the end from nothing yet
		}
		return !errors.Is(peekErr, unix.EAGAIN)
	})
	switch {
	case err != nil:
		return 0, err
	case peekErr != nil:
		return 0, os.NewSyscallError("recv", peekErr)
	case n == 0:
		return 0, io.EOF
	}
	return int64(n), nil
}

// isQuiet reports whether w is still open and has sent nothing new.
func (w *wire) isQuiet() bool {
	c, ok := w.socket().(syscall.Conn)
	if !ok || len(w.buf) > 0 {
		return false
	}
	raw, err := c.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) { _, peekErr = peekSocket(fd) })
	return err == nil && errors.Is(peekErr, unix.EAGAIN)
}

func peekSocket(fd uintptr) (int, error) {
	var b [1]byte
	n, _, err := unix.Recvfrom(int(fd), b[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return n, err
}
