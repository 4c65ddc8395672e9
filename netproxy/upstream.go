package netproxy

import (
	"context"
	"net"
)

// An upstream is a connection to a server, which ends when the Proxy does.
type upstream struct {
	*wire
	// socket is what lies under the wire, to which TLS may be added.
	socket net.Conn
	name   string
	forget func()
}

func (p *Proxy) newUpstream(conn net.Conn, name string) *upstream {
	w := newWire(conn)
	u := &upstream{wire: w, socket: w.socket(), name: name}
	stop := context.AfterFunc(p.ctx, func() {
		if p.drained.Load() {
			_ = u.socket.Close() // the kernel still has to send again what the network drops
		} else {
			w.reset()
		}
	})
	u.forget = func() {
		stop()
		p.change(func() { delete(p.servers, u) })
	}
	p.change(func() { p.servers[u] = true })
	return u
}

// NetConn leads [wire.socket] to the socket.
func (u *upstream) NetConn() net.Conn { return u.socket }

func (u *upstream) Close() error {
	u.forget()
	return u.wire.Close()
}

func (u *upstream) close() { _ = u.Close() }
