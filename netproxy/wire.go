package netproxy

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// headBuffer is the least that is read ahead. It holds a usual ClientHello.
	headBuffer = 2 << 10
	// layeredBuffer is read ahead where the socket is out of reach. It holds a TLS record.
	layeredBuffer = 16 << 10
	// copyBuffer is the most that is copied through memory where splice is on offer.
	copyBuffer = 32 << 10
)

var copyBuffers sync.Pool // of *[copyBuffer]byte

// A wire is a connection that can be read ahead, so that a message is judged
// before it is passed on. One goroutine reads it at a time.
type wire struct {
	net.Conn
	buf []byte // read and not yet passed on
}

func newWire(c net.Conn) *wire {
	if w, ok := c.(*wire); ok {
		return w
	}
	return &wire{Conn: c}
}

// Read lets another layer, such as TLS, take over what was read ahead.
func (w *wire) Read(p []byte) (int, error) {
	if len(w.buf) == 0 {
		return w.Conn.Read(p)
	}
	n := copy(p, w.buf)
	w.discard(n)
	return n, nil
}

// CloseWrite ends the sending half, or all of a connection that has no halves.
func (w *wire) CloseWrite() error {
	if c, ok := w.Conn.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return w.Close()
}

// socket returns the connection under any layers of TLS.
func (w *wire) socket() net.Conn {
	if c, ok := w.Conn.(interface{ NetConn() net.Conn }); ok {
		return newWire(c.NetConn()).socket()
	}
	return w.Conn
}

// reset closes w so that the peer cannot mistake it for the end of the data.
func (w *wire) reset() {
	socket := w.socket()
	if c, ok := socket.(*net.TCPConn); ok {
		_ = c.SetLinger(0)
	}
	_ = socket.Close()
}

// sayLast sends b and waits briefly for the peer to hang up, because closing
// with unread input sends a reset that may overtake b (RFC 9112, section 9.6).
func (w *wire) sayLast(b []byte) {
	_ = w.SetDeadline(time.Now().Add(linger))
	if _, err := w.Write(b); err == nil && w.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, w)
	}
}

// Setting a deadline fails only on a closed connection, as the next call will.
func (w *wire) readWithin(d time.Duration)  { _ = w.SetReadDeadline(time.Now().Add(d)) }
func (w *wire) writeWithin(d time.Duration) { _ = w.SetWriteDeadline(time.Now().Add(d)) }
func (w *wire) readForever()                { _ = w.SetReadDeadline(time.Time{}) }

func (w *wire) discard(n int) {
	if w.buf = w.buf[n:]; len(w.buf) == 0 {
		w.buf = nil
	}
}

// peek returns the next n bytes. The error is io.EOF only if there are none.
func (w *wire) peek(n int) ([]byte, error) {
	for len(w.buf) < n {
		if len(w.buf) == cap(w.buf) {
			w.buf = slices.Grow(w.buf, max(headBuffer, len(w.buf)))
		}
		got, err := w.Conn.Read(w.buf[len(w.buf):cap(w.buf)])
		w.buf = w.buf[:len(w.buf)+got]
		if got == 0 && err != nil {
			if errors.Is(err, io.EOF) && len(w.buf) > 0 {
				err = io.ErrUnexpectedEOF
			}
			return nil, err
		}
	}
	return w.buf[:n], nil
}

// peekLine returns the line that starts at offset from, with its line feed.
func (w *wire) peekLine(from int) ([]byte, error) {
	for seen := from; seen < MaxHeaderBytes; {
		if _, err := w.peek(seen + 1); err != nil {
			return nil, err
		}
		end := min(len(w.buf), MaxHeaderBytes)
		if i := bytes.IndexByte(w.buf[seen:end], '\n'); i >= 0 {
			return w.buf[from : seen+i+1], nil
		}
		seen = end
	}
	return nil, tooLarge("HTTP head")
}

// wait blocks until there is input, and returns how much of it can be passed
// on without blocking again. On TCP it holds no buffer and no pipe meanwhile.
func (w *wire) wait() (int64, error) {
	if len(w.buf) > 0 {
		return int64(len(w.buf)), nil
	}
	if n, err := waitQueued(w.Conn); n > 0 || err != nil {
		return n, err
	}
	w.buf = make([]byte, 0, layeredBuffer)
	_, err := w.peek(1)
	return int64(len(w.buf)), err
}

// A writeError is a failure of the receiving side of a copy.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func write(dst io.Writer, b []byte) error {
	if _, err := dst.Write(b); err != nil {
		return writeError{err}
	}
	return nil
}

// pass sends the next n bytes to dst as they arrive.
func (w *wire) pass(dst io.Writer, n int64) error {
	for n > 0 {
		ready, err := w.wait()
		if err == nil {
			ready, err = w.passReady(dst, ready, n)
		}
		if err != nil {
			return err
		}
		n -= ready
	}
	return nil
}

// passAll sends everything to dst. It returns io.EOF at a clean end.
func (w *wire) passAll(dst io.Writer) error { return w.pass(dst, math.MaxInt64) }

// passReady follows wait, and sends what is there, up to limit.
func (w *wire) passReady(dst io.Writer, ready, limit int64) (int64, error) {
	ready = min(ready, limit)
	if len(w.buf) > 0 {
		defer w.discard(int(ready))
		return ready, write(dst, w.buf[:ready])
	}
	if to, ok := dst.(*wire); ok && ready > copyBuffer && canSplice(to.Conn) {
		// The standard library splices. Given a count that is already queued,
		// it never sits on its pipe's two descriptors while the source is idle.
		n, err := io.CopyN(to.Conn, w.Conn, ready)
		if err != nil {
			err = writeError{err}
		}
		return n, err
	}
	buf, ok := copyBuffers.Get().(*[copyBuffer]byte)
	if !ok {
		buf = new([copyBuffer]byte)
	}
	defer copyBuffers.Put(buf)
	n, err := w.Conn.Read(buf[:min(limit, copyBuffer)])
	if n == 0 {
		return 0, err
	}
	return int64(n), write(dst, buf[:n])
}
