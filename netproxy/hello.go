package netproxy

// RFC 6066, section 3.
const (
	extensionServerName = 0
	nameTypeHost        = 0
)

// peekHello reassembles a ClientHello from its records without consuming them.
// It returns the server name, if there is one, and the size of the records.
func peekHello(w *wire) (name string, size int, err error) {
	var message []byte
	for want := messageHeaderSize; len(message) < want; {
		b, err := w.peek(size + recordHeaderSize)
		if err != nil {
			return "", 0, err
		}
		start, end := size+recordHeaderSize, size+recordSize(b[size:])
		if b[size] != recordHandshake || start == end {
			return "", 0, malformed("TLS ClientHello")
		}
		if end > MaxHeaderBytes {
			return "", 0, tooLarge("TLS ClientHello")
		}
		if b, err = w.peek(end); err != nil {
			return "", 0, err
		}
		message, size = append(message, b[start:]...), end
		if message[0] != typeClientHello {
			return "", 0, malformed("TLS ClientHello")
		}
		if len(message) >= messageHeaderSize {
			want = messageHeaderSize + number(message[1:messageHeaderSize])
		}
	}
	name, ok := serverName(message)
	if !ok {
		return "", 0, malformed("TLS ClientHello")
	}
	return name, size, nil
}

// serverName parses a ClientHello (RFC 8446, section 4.1.2). It accepts one
// name at most and no spare bytes, so that no server can find another name.
// crypto/tls would refuse a trailing dot, which real clients send.
func serverName(message []byte) (name string, ok bool) {
	var bad bool
	outer := cursor{message, &bad}
	outer.take(1)
	hello := outer.vector(3)
	hello.take(2 + randomSize)
	hello.vector(1) // session ID
	hello.vector(2) // cipher suites
	hello.vector(1) // compression methods
	if len(hello.rest) > 0 {
		for extensions := hello.vector(2); len(extensions.rest) > 0; {
			kind, data := number(extensions.take(2)), extensions.vector(2)
			if kind != extensionServerName {
				continue
			}
			list := data.vector(2)
			nameType, host := number(list.take(1)), list.vector(2).rest
			if name != "" || nameType != nameTypeHost || len(host) == 0 || len(list.rest)+len(data.rest) > 0 {
				return "", false
			}
			name = string(host)
		}
	}
	return name, !bad && len(hello.rest)+len(outer.rest) == 0
}

// A cursor reads TLS's vectors. Reading past the end empties it and sets bad.
type cursor struct {
	rest []byte
	bad  *bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, *c.bad = nil, true
		return nil
	}
	b := c.rest[:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) vector(lengthSize int) cursor {
	return cursor{c.take(number(c.take(lengthSize))), c.bad}
}

func number(bigEndian []byte) (n int) {
	for _, b := range bigEndian {
		n = n<<8 | int(b)
	}
	return n
}
