package netproxy

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"sbx/netproxy/hostport"
)

// serveHTTP serves requests until the client is done or has had its tunnel.
func (s *session) serveHTTP() {
	f := forwarder{session: s}
	defer f.hangUp()
	for {
		req, err := s.readRequest()
		if err != nil {
			s.failRequest(err)
			return
		}
		if !s.authenticate(req) || s.answer(req) {
			return
		}
		to, err := req.destination()
		again := false
		if err == nil && req.isConnect() {
			f.hangUp()
			err = s.tunnel(to.target, []byte("HTTP/1.1 200 Connection established\r\n\r\n"))
		} else if err == nil {
			again, err = f.forward(req, to)
		}
		if err != nil {
			s.failHTTP(err)
		}
		if !again {
			return
		}
		s.client.readWithin(s.handshakeTimeout())
	}
}

func (s *session) readRequest() (*request, error) {
	// Blank lines may come before a request (RFC 9112, section 2.2).
	for {
		b, err := s.client.peek(1)
		if err != nil {
			return nil, err
		}
		if b[0] < ' ' && b[0] != '\r' && b[0] != '\n' {
			return nil, malformed("request: want HTTP or SOCKS5")
		} else if b[0] >= ' ' {
			break
		}
		s.client.discard(1)
	}
	h, err := peekHead(s.client, "")
	if err != nil {
		return nil, err
	}
	s.endHandshake()
	s.client.discard(h.size)
	if strings.HasPrefix(h.start, http.MethodConnect+" ") {
		s.protocol = CONNECT
	}
	return parseRequest(h)
}

// answer reports whether req was for the proxy itself, and has had its answer.
func (s *session) answer(req *request) bool {
	if s.Answer == nil || req.method != http.MethodGet || !strings.HasPrefix(req.target, "/") {
		return false
	}
	body := s.Answer(req.target)
	if body != nil {
		s.client.sayLast(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(body), body))
	}
	return body != nil
}

// authenticate answers a request that lacks the token, and then returns false.
func (s *session) authenticate(req *request) bool {
	if s.Token == "" {
		return true
	}
	scheme, encoded, _ := strings.Cut(req.get("Proxy-Authorization"), " ")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	_, password, _ := bytes.Cut(decoded, []byte(":"))
	if err == nil && strings.EqualFold(scheme, "Basic") && s.isToken(password) {
		return true
	}
	// Many clients send a password only once challenged, so that is no event.
	if scheme == "" {
		s.client.sayLast(errorResponse(unauthenticated()))
	} else {
		s.failHTTP(unauthenticated())
	}
	return false
}

func unauthenticated() *refusal {
	return refuse(http.StatusProxyAuthRequired, "the proxy's password is missing or wrong")
}

// hostHeader returns the Host for a request to l. The URL overrides the
// client's (RFC 9112, section 3.2.2), whose spelling is kept if the two agree
// because a signature may cover it.
func hostHeader(req *request, l location) string {
	host, port := req.get("Host"), defaultPort(l.scheme)
	if t, err := hostport.Parse(host, port); err == nil && t == l.target {
		return host
	}
	return l.authority()
}

// authority returns the normalised host, with its port unless that is the default.
func (l location) authority() string {
	s := l.target.String()
	if l.target.Port == defaultPort(l.scheme) {
		return s[:strings.LastIndexByte(s, ':')]
	}
	return s
}

// outgoingHead rewrites req for the next hop on r.
func outgoingHead(req *request, l location, r route) []byte {
	target, credentials := l.path, ""
	if r.asRequests() {
		target, credentials = "http://"+l.authority()+l.path, authorization(r.user())
	}
	b := bytes.NewBufferString(req.method + " " + target + " " + req.version + "\r\nHost: " + hostHeader(req, l) + "\r\n" + credentials)

	// Hop-by-hop fields stop here (RFC 9110, section 7.6.1), but for those that
	// the proxy honours by passing them on.
	drop := map[string]bool{"host": true, "connection": true, "keep-alive": true, "proxy-connection": true, "proxy-authorization": true}
	var options []string
	for option := range strings.SplitSeq(req.get("Connection"), ",") {
		option = strings.TrimSpace(option)
		switch name := strings.ToLower(option); name {
		case "close", "keep-alive", "upgrade", "http2-settings", "te":
			options = append(options, option)
		case "content-length", "transfer-encoding": // without them the body would pass for a request
		default:
			drop[name] = true
		}
	}
	if len(options) > 0 {
		b.WriteString("Connection: " + strings.Join(options, ", ") + "\r\n")
	}
	for _, f := range req.fields {
		if !drop[strings.ToLower(f.name)] {
			b.WriteString(f.name + ": " + f.value + "\r\n")
		}
	}
	b.WriteString("\r\n")
	return b.Bytes()
}
