package netproxy

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"sbx/internal/text"
	"sbx/netproxy/hostport"
)

// A Conn is a connection that can be half-closed.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// A ConnectError is a proxy's refusal of a CONNECT request.
type ConnectError struct {
	Status int
	// Reason is the response's X-Proxy-Error header, escaped.
	Reason string
}

func (e *ConnectError) Error() string {
	if e.Reason != "" {
		return e.Reason
	}
	return fmt.Sprintf("the proxy answered %d %s", e.Status, http.StatusText(e.Status))
}

// Connect asks the HTTP proxy at the other end of conn for a tunnel to t, as
// user if that is not nil. The result replaces conn, since it may hold the
// server's first bytes. After an error the caller closes conn.
func Connect(ctx context.Context, conn net.Conn, t hostport.Target, user *url.Userinfo) (Conn, error) {
	w := newWire(conn)
	stop := context.AfterFunc(ctx, w.reset)
	err := requestTunnel(w, t, user)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

func requestTunnel(w *wire, t hostport.Target, user *url.Userinfo) error {
	if _, err := fmt.Fprintf(w, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", t, authorization(user)); err != nil {
		return err
	}
	for {
		resp, err := peekResponse(w)
		if errors.Is(err, io.EOF) {
			return errors.New("the proxy hung up without an answer")
		} else if err != nil {
			return err
		}
		w.discard(resp.size)
		if resp.status >= http.StatusMultipleChoices {
			return &ConnectError{resp.status, text.Escape(resp.get(errorHeader))}
		} else if resp.status >= http.StatusOK {
			return nil
		}
	}
}

// authorization returns the header line for user (RFC 7617), or "".
func authorization(user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
}
