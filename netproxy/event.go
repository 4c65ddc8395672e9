package netproxy

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"sbx/internal/text"
	"sbx/netproxy/hostport"
)

// A Verdict is the policy's answer. The zero Verdict refuses.
type Verdict struct {
	Allowed bool
	// Reason and Hint are shown to a refused client.
	Reason, Hint string
	// Source is the caller's own decision, which comes back in the Event. It is
	// nil where the proxy itself refused, for bad input or a limit.
	Source fmt.Stringer
}

// A Protocol is the way in which a client reached the proxy.
type Protocol string

// The protocols.
const (
	HTTP        Protocol = "http"
	CONNECT     Protocol = "connect"
	SOCKS       Protocol = "socks5"
	Transparent Protocol = "transparent"
	Forward     Protocol = "forward"
	DNS         Protocol = "dns"
)

// An Event is one decision.
type Event struct {
	Protocol Protocol
	// Target is zero if the client named no valid one. For DNS its port is 0.
	Target hostport.Target
	// Raw is what the client sent in place of a valid host, escaped and shortened.
	Raw string
	// Via is set if the traffic check decided: it is where the traffic was going.
	Via hostport.Target
	// Client is the address of its socket, or nil.
	Client net.Addr
	Verdict
}

// Subject returns the best name there is for what was decided on.
func (e Event) Subject() string {
	switch {
	case e.Target.Port != 0:
		return e.Target.String()
	case e.Target.Host != hostport.Host{}:
		return e.Target.Host.String()
	case e.Raw != "":
		return e.Raw
	case e.Via.Port != 0:
		return e.Via.String()
	}
	return "request"
}

func (p *Proxy) observe(e Event) {
	if p.Observe != nil {
		p.Observe(e)
	}
}

func (s *session) observe(e Event) {
	e.Client = s.client.RemoteAddr()
	s.Proxy.observe(e)
}

func (p *Proxy) unreachable(err error) {
	if p.Unreachable != nil && p.ctx.Err() == nil {
		p.Unreachable(err)
	}
}

// A refusal is an error that the proxy chose, where others are the network's.
type refusal struct {
	status int
	Event
}

func (r *refusal) Error() string { return fmt.Sprintf("blocked %s (%s)", r.Subject(), r.Reason) }

func asRefusal(err error) *refusal {
	r, _ := errors.AsType[*refusal](err)
	return r
}

func refuse(status int, reason string) *refusal {
	return &refusal{status, Event{Verdict: Verdict{Reason: reason}}}
}

func forbidden(t hostport.Target, v Verdict) *refusal {
	return &refusal{http.StatusForbidden, Event{Target: t, Verdict: v}}
}

// malformed never quotes the message, which may hold a secret.
func malformed(what string) *refusal { return refuse(http.StatusBadRequest, "malformed "+what) }

func tooLarge(what string) *refusal {
	return refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("%s is larger than %d bytes", what, MaxHeaderBytes))
}

func invalidHost(raw string) *refusal {
	const maxRaw = 256
	if _, host, ok := strings.Cut(raw, "@"); ok {
		raw = "...@" + host[strings.LastIndexByte(host, '@')+1:] // a password may come first
	}
	r := refuse(http.StatusForbidden, "invalid host or port")
	r.Raw = strconv.QuoteToASCII(raw[:min(len(raw), maxRaw)])
	return r
}

// errorHeader carries a refusal to clients that drop the body of a failed CONNECT.
const errorHeader = "X-Proxy-Error"

// explain words err for an HTTP client: in one line, and as a body.
func explain(err error) (status int, summary, body string) {
	status, summary = http.StatusBadGateway, text.Escape(err.Error())
	body = summary + "\n"
	if r := asRefusal(err); r != nil {
		status = r.status
		if r.Hint != "" {
			body += "hint: " + text.Escape(r.Hint) + "\n"
			summary += "; hint: " + text.Escape(r.Hint)
		}
	}
	return status, summary, body
}

// errorResponse returns the HTTP response that explains err.
func errorResponse(err error) []byte {
	status, summary, body := explain(err)
	extra := ""
	if status == http.StatusProxyAuthRequired {
		extra = "Proxy-Authenticate: Basic realm=\"proxy\"\r\n"
	}
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%s: %s\r\n%s"+
		"Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"+
		"Content-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), errorHeader, summary, extra, len(body), body)
}
