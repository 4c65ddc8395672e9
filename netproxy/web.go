package netproxy

import (
	"strings"
	"time"

	"sbx/netproxy/hostport"
)

// requestWait is how long a client on port 80 has to show that it speaks HTTP.
const requestWait = 2 * time.Second

// parentTakesRequests reports whether the HTTP in a tunnel to t goes to a parent
// as requests for URLs. Most parents refuse a CONNECT to port 80.
func (p *Proxy) parentTakesRequests(t hostport.Target) bool {
	if t.Port != defaultPort("http") {
		return false
	}
	r, err := p.chain(t, true)
	return err == nil && r.asRequests() && r.parent != nil
}

// serveWeb carries an open tunnel's requests to such a parent. From the first
// thing that no URL of t can stand for, the rest goes by CONNECT after all.
func (s *session) serveWeb(t hostport.Target) error {
	f := forwarder{session: s}
	defer f.hangUp()
	for req := s.peekWebRequest(t); req != nil; req = s.peekWebRequest(t) {
		s.client.discard(req.size)
		r, err := s.chain(t, true)
		again := false
		if err == nil {
			again, err = f.carry(req, location{"http", t, req.target}, r)
		}
		if err != nil {
			s.failHTTP(err)
		}
		if !again {
			return nil
		}
	}
	f.hangUp()
	r, err := s.findRoute(t, false)
	if err != nil {
		return err
	}
	return s.open(r, nil)
}

// peekWebRequest returns the next request, if it is an ordinary one for t.
func (s *session) peekWebRequest(t hostport.Target) *request {
	s.client.readWithin(requestWait)
	defer s.client.readForever()
	if _, err := s.client.peek(1); err != nil || !startsHTTP(s.client.buf) {
		return nil
	}
	h, err := peekHead(s.client, "")
	if err != nil {
		return nil
	}
	req, err := parseRequest(h)
	if err != nil || !strings.HasPrefix(req.target, "/") || req.get("Upgrade") != "" {
		return nil
	}
	if _, same := s.Named(Intercepted{Target: t}, req.get("Host")); !same {
		return nil
	}
	return req
}
