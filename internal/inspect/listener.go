package inspect

import (
	"net"
	"sync/atomic"
)

// A watchedConn says when net/http has finished with it.
type watchedConn struct {
	net.Conn
	closed func()
	// readOn hides failed writes. HTTP/2 would drop the requests that a client sent before it left.
	readOn atomic.Bool
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if c.readOn.Load() {
		return lossy{c.Conn}.Write(p) // reading finds out that it has left
	}
	return c.Conn.Write(p)
}

func (c *watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// CloseWrite lets a last response arrive before the reset that unread input brings.
func (c *watchedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

// A soleListener hands one connection to an http.Server, and ends when that is done.
type soleListener struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *soleListener) Addr() net.Addr { return l.addr }
func (l *soleListener) Close() error   { return nil }
