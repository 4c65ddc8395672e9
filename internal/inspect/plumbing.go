package inspect

import (
	"bytes"
	"io"
	"log"
	"net"
	"sync"
)

// A watchedConn says when net/http has finished with it.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// CloseWrite lets a last response arrive before the reset that unread input brings.
func (c watchedConn) CloseWrite() error {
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

var silenced sync.Once

// silenceTransports drops one message of the standard logger. With it net/http
// quotes whatever a server sends after its response, and no option turns it off.
func silenceTransports() {
	silenced.Do(func() { log.SetOutput(withoutStrayResponses{log.Writer()}) })
}

type withoutStrayResponses struct{ io.Writer }

func (w withoutStrayResponses) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Unsolicited response received")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
