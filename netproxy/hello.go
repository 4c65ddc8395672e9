package netproxy

import "golang.org/x/crypto/cryptobyte"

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
	var hello, skipped, extensions, data, list, host cryptobyte.String
	outer := cryptobyte.String(message)
	// Skipped are the version, the random bytes, the session ID, the cipher suites and the compression methods.
	ok = outer.Skip(1) && outer.ReadUint24LengthPrefixed(&hello) && outer.Empty() && hello.Skip(2+randomSize) &&
		hello.ReadUint8LengthPrefixed(&skipped) && hello.ReadUint16LengthPrefixed(&skipped) && hello.ReadUint8LengthPrefixed(&skipped) &&
		(hello.Empty() || hello.ReadUint16LengthPrefixed(&extensions) && hello.Empty())
	for ok && !extensions.Empty() {
		var kind uint16
		var nameType uint8
		if ok = extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&data); ok && kind == extensionServerName {
			ok = name == "" && data.ReadUint16LengthPrefixed(&list) && data.Empty() && list.ReadUint8(&nameType) && nameType == nameTypeHost &&
				list.ReadUint16LengthPrefixed(&host) && list.Empty() && !host.Empty()
			name = string(host)
		}
	}
	return name, ok
}

func number(bigEndian []byte) (n int) {
	for _, b := range bigEndian {
		n = n<<8 | int(b)
	}
	return n
}
