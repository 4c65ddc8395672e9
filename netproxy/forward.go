package netproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
)

// A forwarder carries one client's absolute-form requests. It keeps the last
// server connection for the next request, and shares it with no other client.
type forwarder struct {
	*session
	server *upstream
	route  route  // that led to server
	scheme string // that server speaks
	reused bool   // server has answered before
}

func (f *forwarder) hangUp() {
	if f.server != nil {
		f.server.close()
		f.server = nil
	}
}

// forward carries req and its response, and reports whether another request has
// begun. It returns an error only while the client can still be told of it.
func (f *forwarder) forward(req *request, to location) (again bool, err error) {
	to.target = f.names.restore(to.target)
	r, err := f.authorize(to.target, to.scheme == "http")
	if err != nil {
		return false, f.unsent(err)
	}
	return f.carry(req, to, r)
}

// carry is forward, once the target is allowed.
func (f *forwarder) carry(req *request, to location, r route) (again bool, err error) {
	g := f.newGuard(to.target, nil)
	if err := g.checkHost(req.get("Host")); err != nil {
		return false, err
	}
	if r.asRequests() && r.user() != nil && strings.EqualFold(req.method, http.MethodTrace) {
		return false, forbidden(to.target, Verdict{Reason: "TRACE would echo the parent proxy's password"})
	}
	if f.inspection(to.target) != InspectNothing {
		f.hangUp()
		f.interceptRequest(req, to)
		return false, nil
	}
	if err := f.connect(r, to.scheme); err != nil {
		return false, f.unsent(err)
	}
	g.server = f.server.wire
	if err := write(f.server, outgoingHead(req, to, r)); err != nil {
		return false, f.unsent(err)
	}
	return f.exchange(req, g)
}

// unsent returns err, which kept a request from the server, and reports the loss if the client has left.
func (f *forwarder) unsent(err error) error {
	if asRefusal(err) == nil && f.clientLeft(f.client) {
		f.undelivered(f.out.to, err)
	}
	return err
}

func (f *forwarder) connect(r route, scheme string) error {
	f.reused = f.server != nil && f.scheme == scheme && f.route.leadsLike(r) && f.server.isQuiet()
	if f.reused {
		return nil
	}
	f.hangUp()
	server, err := f.dial(r)
	if err != nil {
		return err
	}
	f.server, f.route, f.scheme = server, r, scheme
	if scheme == "https" {
		ctx, cancel := context.WithDeadline(f.ctx, r.deadline)
		defer cancel()
		conn, err := f.startTLS(ctx, server.wire, r.target.Host)
		if err != nil {
			return err
		}
		server.wire = newWire(conn)
	}
	return nil
}

// leadsLike reports whether a connection made by r could have been made by next.
func (r route) leadsLike(next route) bool {
	for _, addr := range r.addrs {
		if !slices.Contains(next.addrs, addr) {
			return false
		}
	}
	return r.target == next.target && r.parent == next.parent && r.socket == next.socket
}

// exchange sends the body while it reads the response, as either may wait on
// the other.
func (f *forwarder) exchange(req *request, g *guard) (again bool, err error) {
	client, server := f.client, f.server.wire
	sent := make(chan error, 1)
	go func() { sent <- f.send(req, server) }()
	defer f.answerUntilDrained()()

	resp, length, err := f.awaitResponse(req)
	switch {
	case f.reused && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		// The server timed the connection out just as the request went. Hanging
		// up likewise leaves it to the client whether a retry is safe.
		err = nil
	case err != nil:
		err = fmt.Errorf("no response from %s: %w", f.route.target, err)
	case resp.status == http.StatusSwitchingProtocols:
		g.relay(func() error { return <-sent })
		return false, nil
	case passBody(client, server, resp.size, length) != nil:
		if f.clientLeft(client) {
			f.dropAnswers(server)
			if <-sent == nil {
				f.undelivered(f.out.to, errors.New("a request was waiting for the answer to the one before"))
			}
			sent <- nil
		}
		client.reset()
	case length != untilClose && req.persists() && resp.persists():
		sendErr := <-sent
		f.report(sendErr)
		return sendErr == nil, nil
	}

	if err != nil {
		f.noteUnread(errServerLeft)
	}
	_ = f.server.socket.Close()
	client.readWithin(0)
	sendErr := <-sent
	switch {
	case err == nil:
		f.report(sendErr)
		client.sayLast(nil)
	case asRefusal(sendErr) != nil:
		err = sendErr
	}
	return false, err
}

// send passes on the request's body, then waits for the client's next move, so
// that a silent server learns of a hang-up.
func (f *forwarder) send(req *request, server *wire) error {
	err := passBody(server, f.client, 0, req.body)
	if err == nil {
		_, err = f.client.wait()
	}
	if isWriteError(err) || errors.Is(err, io.EOF) {
		f.finishUp(server, err)
		f.flush(server)
	} else if err != nil {
		if asRefusal(err) == nil {
			f.flush(server)
		}
		server.reset()
	}
	return err
}

// awaitResponse passes on interim responses and returns the final one, whose
// head is still to be passed on.
func (f *forwarder) awaitResponse(req *request) (*response, bodyLength, error) {
	for {
		resp, err := peekResponse(f.server.wire)
		if err != nil {
			return nil, 0, err
		}
		if f.route.asRequests() && f.route.user() != nil && isParentError(resp.status, resp.get(squidErrorHeader)) {
			return nil, 0, parentRefused(resp.status)
		}
		switch {
		case resp.status == http.StatusSwitchingProtocols:
			return resp, 0, nil
		case resp.status < http.StatusOK:
			// A client that has left may have sent the body without waiting for this.
			if err := f.server.pass(f.client, int64(resp.size)); err != nil && !isWriteError(err) {
				return nil, 0, err
			}
		case req.method == http.MethodHead, resp.status == http.StatusNoContent, resp.status == http.StatusNotModified:
			return resp, 0, nil
		default:
			length, err := resp.bodyLength(untilClose)
			if err != nil {
				return nil, 0, errors.New("bad response: its length is ambiguous")
			}
			return resp, length, nil
		}
	}
}
