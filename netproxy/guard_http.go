package netproxy

import (
	"net/http"
	"strings"
)

// passHTTP passes on one HTTP request, if that is what comes next, and reports
// whether the check goes on. What follows an Upgrade or a CONNECT is examined
// afresh, so it hides nothing whether the server agrees to it or not.
func (g *guard) passHTTP() (more bool, err error) {
	kind, l, err := scanLine(g.client, g.server)
	switch {
	case err != nil:
		return false, err
	case kind != requestLine && g.httpOnly && len(l.text) > 0:
		return false, malformed("HTTP request line")
	case kind == binaryData:
		return false, nil
	case kind == textLine:
		return g.passTextLine(l)
	}
	g.reply = errorResponse
	if l.long {
		return false, tooLarge("HTTP head")
	}
	// Only leading white space makes the held part longer than the line.
	if blank := l.held - len(l.text); blank > 0 {
		if err := g.client.pass(g.server, int64(blank)); err != nil {
			return false, err
		}
		l.held -= blank
	}
	var h head
	err = g.hold(func() (err error) {
		h, err = peekHead(g.client, string(l.text[:len(l.text)-l.held]))
		return err
	})
	if err != nil {
		return false, err
	}
	if h.start == http2Start {
		g.reply = nil
		return false, g.passHTTP2(h.size)
	}
	req, err := parseRequest(h)
	if err == nil {
		err = g.checkRequest(req)
	}
	if err != nil {
		return false, err
	}
	g.requests++
	g.reply = nil
	g.httpOnly = !req.isConnect() && req.get("Upgrade") == ""
	return true, passBody(g.server, g.client, req.size, req.body)
}

func (g *guard) checkRequest(req *request) error {
	if req.mixed {
		return malformed("HTTP request: mixed line endings")
	}
	host := req.get("Host")
	if req.isConnect() || !strings.HasPrefix(req.target, "/") && req.target != "*" {
		// The server may be a proxy, so here the port counts.
		to, err := req.destination()
		if err != nil {
			return err
		}
		if authority := strings.TrimSuffix(req.target, to.path); !isASCII(authority) {
			return invalidHost(authority)
		}
		if err := g.check(to.target); err != nil {
			return err
		}
		if t, err := parseTarget(host, to.target.Port); err == nil && t == to.target && isASCII(host) {
			return nil
		}
	}
	return g.checkHost(host)
}

// passTextLine deals with a line that has no HTTP version. It is most likely
// another protocol's, but servers still take "GET /path" for HTTP/0.9, and some
// then read a header. Such lines are checked without ever waiting for the next.
func (g *guard) passTextLine(l line) (more bool, err error) {
	first, second := l.words()
	scheme, _, isURL := strings.Cut(strings.ToLower(second), "://")
	isGet := strings.EqualFold(first, http.MethodGet)
	isHost := g.inLooseHead && strings.HasPrefix(strings.ToLower(first), "host:")
	switch {
	case len(l.text) == 0:
		return false, nil
	case l.long && (isGet || isHost):
		err = tooLarge("HTTP head")
	case isHost:
		err = g.checkHost(strings.TrimSpace(string(l.text[len("host:"):])))
	case isGet && isURL && defaultPort(scheme) != 0:
		var to location
		if to, err = parseURL(second); err == nil {
			err = g.check(to.target)
		}
		g.inLooseHead = true
	case isURL, second == "*", strings.HasPrefix(second, "/"):
		g.inLooseHead = true
	}
	if err != nil {
		return false, err
	}
	return g.inLooseHead, g.client.pass(g.server, int64(l.held))
}
