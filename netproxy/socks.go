package netproxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/http"
	"net/netip"
	"syscall"

	"sbx/netproxy/hostport"
)

// RFC 1928.
const (
	socksVersion = 5

	methodOpen     = 0x00
	methodPassword = 0x02
	methodNone     = 0xff

	commandConnect = 1

	addrIPv4 = 1
	addrName = 3
	addrIPv6 = 4

	replySucceeded          = 0
	replyFailure            = 1
	replyNotAllowed         = 2
	replyHostUnreachable    = 4
	replyConnectionRefused  = 5
	replyCommandUnsupported = 7
)

// RFC 1929.
const (
	passwordVersion  = 1
	passwordAccepted = 0
	passwordRejected = 1
)

func (s *session) serveSOCKS() {
	s.protocol = SOCKS
	if rejection, err := s.greetSOCKS(); err != nil {
		s.fail(s.stalled(err), rejection)
		return
	}
	t, err := readSOCKSRequest(s.client)
	if err != nil {
		err = s.stalled(err)
	} else {
		s.endHandshake()
		err = s.tunnel(t, socksReply(replySucceeded))
	}
	if err != nil {
		s.fail(err, socksReply(socksCode(err)))
	}
}

// greetSOCKS authenticates the client. With an error comes the reply that fits it.
func (s *session) greetSOCKS() (rejection []byte, err error) {
	rejection = []byte{socksVersion, methodNone}
	methods, end, err := peekCounted(s.client, 1)
	if err != nil {
		return rejection, err
	}
	s.client.discard(end)
	if s.Token == "" && bytes.IndexByte(methods, methodOpen) >= 0 {
		_, _ = s.client.Write([]byte{socksVersion, methodOpen}) // a client that has left may have sent the rest
		return nil, nil
	}
	if bytes.IndexByte(methods, methodPassword) < 0 {
		if s.Token == "" {
			return rejection, malformed("SOCKS greeting: no usable method")
		}
		return rejection, unauthenticated()
	}
	_, _ = s.client.Write([]byte{socksVersion, methodPassword})

	rejection = []byte{passwordVersion, passwordRejected}
	if _, end, err = peekCounted(s.client, 1); err != nil {
		return rejection, err
	}
	password, end, err := peekCounted(s.client, end)
	if err != nil {
		return rejection, err
	}
	if s.client.buf[0] != passwordVersion || s.Token != "" && !s.isToken(password) {
		return rejection, unauthenticated()
	}
	s.client.discard(end)
	_, _ = s.client.Write([]byte{passwordVersion, passwordAccepted})
	return nil, nil
}

// peekCounted returns the string whose length is the byte at offset, and where it ends.
func peekCounted(w *wire, offset int) (s []byte, end int, err error) {
	b, err := w.peek(offset + 1)
	if err != nil {
		return nil, 0, err
	}
	end = offset + 1 + int(b[offset])
	if b, err = w.peek(end); err != nil {
		return nil, 0, err
	}
	return b[offset+1:], end, nil
}

func readSOCKSRequest(w *wire) (t hostport.Target, err error) {
	const headerSize, portSize = 4, 2
	b, err := w.peek(headerSize)
	if err != nil {
		return t, err
	}
	version, command, addrType := b[0], b[1], b[3]
	start, end := headerSize, headerSize
	switch {
	case version != socksVersion:
		err = malformed("SOCKS request")
	case command != commandConnect:
		err = refuse(http.StatusNotImplemented, "SOCKS BIND and UDP are not carried")
	case addrType == addrIPv4:
		end += 4
	case addrType == addrIPv6:
		end += 16
	case addrType == addrName:
		start++
		_, end, err = peekCounted(w, headerSize)
	default:
		err = malformed("SOCKS address type")
	}
	if err == nil {
		b, err = w.peek(end + portSize)
	}
	if err != nil {
		return t, err
	}
	w.discard(len(b))
	host := string(b[start:end])
	if addrType != addrName {
		addr, _ := netip.AddrFromSlice(b[start:end])
		host = addr.String()
	}
	t.Port = binary.BigEndian.Uint16(b[end:])
	if t.Host, err = hostport.ParseHost(host); err != nil || t.Port == 0 {
		return t, invalidHost(host)
	}
	return t, nil
}

func socksCode(err error) byte {
	switch r := asRefusal(err); {
	case errors.Is(err, syscall.ECONNREFUSED):
		return replyConnectionRefused
	case r == nil:
		return replyHostUnreachable
	case r.status == http.StatusForbidden:
		return replyNotAllowed
	case r.status == http.StatusNotImplemented:
		return replyCommandUnsupported
	}
	return replyFailure
}

// socksReply leaves the bound address zero: it is the host's, not the client's to know.
func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, addrIPv4, 0, 0, 0, 0, 0, 0}
}
