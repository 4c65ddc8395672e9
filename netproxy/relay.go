package netproxy

import (
	"errors"
	"io"
	"net"
)

// Relay copies between a and b until both directions have ended, then closes
// both. A half-close is passed on as a half-close, and a reset as a reset.
func Relay(a, b net.Conn) {
	x, y := newWire(a), newWire(b)
	done := make(chan struct{})
	go func() {
		defer close(done)
		finish(x, y, x.passAll(y))
	}()
	finish(y, x, y.passAll(x))
	<-done
	_ = a.Close()
	_ = b.Close()
}

// finish passes on the way in which the flow from src to dst ended.
func finish(src, dst *wire, err error) {
	switch _, failedWrite := errors.AsType[writeError](err); {
	case failedWrite:
		// What dst said before it left should still reach src, which may
		// however be too busy writing to read it.
		src.writeWithin(linger)
	case errors.Is(err, io.EOF):
		_ = dst.CloseWrite() // if dst is gone, the other direction finds out
	default:
		src.reset()
		dst.reset()
	}
}
