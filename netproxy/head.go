package netproxy

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sbx/netproxy/hostport"
)

// A head is the start line and header of an HTTP/1 message (RFC 9112).
// net/http does not serve here: it repairs ambiguous messages and hides that it
// did, while a tunnel passes on the original bytes.
type head struct {
	start   string
	version string
	fields  []field
	size    int  // in bytes, with the blank line
	mixed   bool // some lines end in CRLF and others in LF
}

type field struct{ name, value string }

func (f field) is(name string) bool { return strings.EqualFold(f.name, name) }

// peekHead parses the next head without consuming it. If the start of its first
// line is already gone from w, that is given as sent.
func peekHead(w *wire, sent string) (head, error) {
	line, err := w.peekLine(0)
	if err != nil {
		return head{}, err
	}
	start, crlf := strings.CutSuffix(sent+string(line[:len(line)-1]), "\r")
	h := head{start: start, size: len(line)}
	err = h.peekFields(w, crlf)
	return h, err
}

func (h *head) peekFields(w *wire, crlf bool) error {
	for {
		line, err := w.peekLine(h.size)
		if err != nil {
			return err
		}
		h.size += len(line)
		text, hasCR := strings.CutSuffix(string(line[:len(line)-1]), "\r")
		h.mixed = h.mixed || hasCR != crlf
		if text == "" {
			return nil
		}
		// A folded line, a space before the colon and a bare CR all fail here.
		name, value, ok := strings.Cut(text, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return malformed("HTTP header")
		}
		h.fields = append(h.fields, field{name, strings.Trim(value, " \t")})
	}
}

func (h *head) values(name string) (values []string) {
	for _, f := range h.fields {
		if f.is(name) {
			values = append(values, f.value)
		}
	}
	return values
}

func (h *head) get(name string) string { return strings.Join(h.values(name), ", ") }

// persists reports whether the connection outlives the message (RFC 9112, section 9.3).
func (h *head) persists() bool {
	options := h.values("Connection")
	return !httpguts.HeaderValuesContainsToken(options, "close") &&
		(h.version == http11 || httpguts.HeaderValuesContainsToken(options, "keep-alive"))
}

const (
	http10 = "HTTP/1.0"
	http11 = "HTTP/1.1"
)

type request struct {
	head
	method, target string
	body           bodyLength
}

func parseRequest(h head) (*request, error) {
	parts := strings.Split(h.start, " ")
	if len(parts) != 3 || !httpguts.ValidHeaderFieldName(parts[0]) || parts[1] == "" || parts[2] != http10 && parts[2] != http11 {
		return nil, malformed("HTTP request line")
	}
	r := &request{head: h, method: parts[0], target: parts[1]}
	r.version = parts[2]
	if strings.ContainsFunc(r.target, func(c rune) bool { return c < ' ' || c == 0x7f }) {
		if _, err := r.destination(); err != nil { // the better report, if the host is at fault
			return nil, err
		}
		return nil, malformed("HTTP request target")
	}
	if len(r.values("Host")) > 1 {
		return nil, malformed("HTTP request: more than one Host")
	}
	var err error
	r.body, err = r.bodyLength(0)
	return r, err
}

// isConnect ignores case, as some servers do.
func (r *request) isConnect() bool { return strings.EqualFold(r.method, http.MethodConnect) }

// destination returns what a request in authority or absolute form asks for.
func (r *request) destination() (location, error) {
	if r.isConnect() {
		t, err := parseTarget(r.target, 0)
		return location{target: t}, err
	}
	return parseURL(r.target)
}

// A location is an absolute URL, with its path left as it was written.
type location struct {
	scheme string
	target hostport.Target
	path   string
}

func parseURL(s string) (location, error) {
	scheme, rest, ok := strings.Cut(s, "://")
	l := location{scheme: strings.ToLower(scheme)}
	if !ok || defaultPort(l.scheme) == 0 {
		return l, malformed("HTTP request: want an http:// or https:// URL")
	}
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		rest, l.path = rest[:i], rest[i:]
	}
	if !strings.HasPrefix(l.path, "/") {
		l.path = "/" + l.path
	}
	var err error
	l.target, err = parseTarget(rest, defaultPort(l.scheme))
	return l, err
}

func defaultPort(scheme string) uint16 {
	switch scheme {
	case "http":
		return 80
	case "https":
		return 443
	}
	return 0
}

func parseTarget(s string, defaultPort uint16) (hostport.Target, error) {
	t, err := hostport.Parse(s, defaultPort)
	if err != nil {
		return t, invalidHost(s)
	}
	return t, nil
}

type response struct {
	head
	status int
}

// peekResponse returns no refusal, as the client is not the one at fault.
func peekResponse(w *wire) (*response, error) {
	h, err := peekHead(w, "")
	if r := asRefusal(err); r != nil {
		return nil, fmt.Errorf("bad response: %s", r.Reason)
	} else if err != nil {
		return nil, err
	}
	version, rest, _ := strings.Cut(h.start, " ")
	code, _, _ := strings.Cut(rest, " ")
	status, err := strconv.Atoi(code)
	if err != nil || len(code) != 3 || status < http.StatusContinue || version != http10 && version != http11 {
		return nil, errors.New("bad response: malformed HTTP status line")
	}
	h.version = version
	return &response{h, status}, nil
}
