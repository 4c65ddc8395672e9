package netproxy

import (
	"encoding/binary"
	"errors"
	"io"

	"sbx/netproxy/hostport"
)

// RFC 8446, sections 4, 5.1 and 6.
const (
	recordChangeCipherSpec = 20
	recordAlert            = 21
	recordHandshake        = 22
	recordApplicationData  = 23
	recordHeaderSize       = 5
	versionMajor           = 3

	typeClientHello   = 1
	typeServerHello   = 2
	messageHeaderSize = 4
	randomSize        = 32

	alertFatal        = 2
	alertAccessDenied = 49

	// retryRandom marks a ServerHello as a HelloRetryRequest (section 4.1.3).
	retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91" +
		"\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
)

func isRecordType(b byte) bool { return b >= recordChangeCipherSpec && b <= recordApplicationData }

func recordSize(header []byte) int {
	return recordHeaderSize + int(binary.BigEndian.Uint16(header[3:]))
}

func tlsAlert(error) []byte {
	return []byte{recordAlert, versionMajor, 3, 0, 2, alertFatal, alertAccessDenied}
}

// passTLS checks every ClientHello up to the one that the server accepts. It
// returns nil when there is no more to see, as it does if this is not TLS.
func (g *guard) passTLS() error {
	var isTLS bool
	if err := g.hold(func() (err error) { isTLS, err = startsTLS(g.client); return err }); err != nil || !isTLS {
		return err
	}
	for {
		if _, err := g.client.wait(); err != nil || g.accepted.Load() {
			return err
		}
		var name string
		var size int
		var isHello bool
		err := g.hold(func() error {
			header, err := g.client.peek(recordHeaderSize)
			if err != nil {
				return err
			}
			// Early data and ChangeCipherSpec may come between two hellos.
			isHello = header[0] == recordHandshake || !g.sawHello.Load()
			if !isHello {
				size = recordSize(header)
				return nil
			}
			name, size, err = peekHello(g.client)
			return err
		})
		if err == nil && isHello {
			err = g.checkServerName(name)
		}
		if err != nil {
			if !g.sawHello.Load() && g.requests == 0 {
				g.reply = tlsAlert
			}
			return err
		}
		g.sawHello.Store(true)
		if err := g.client.pass(g.server, int64(size)); err != nil {
			return err
		}
	}
}

// startsTLS tells a record from another protocol's length that happens to start
// like one. Some servers ignore a first record's version, and warnings before
// the hello, so the version alone does not settle it.
func startsTLS(w *wire) (bool, error) {
	b, err := w.peek(2)
	if err == nil && b[1] == versionMajor {
		return true, nil
	}
	if err == nil && (b[0] == recordHandshake || b[0] == recordAlert) {
		if b, err = w.peek(recordHeaderSize + 1); err == nil {
			length := recordSize(b) - recordHeaderSize
			return b[0] == recordAlert && length == 2 || b[0] == recordHandshake && length > 0 && b[recordHeaderSize] == typeClientHello, nil
		}
	}
	if errors.Is(err, io.ErrUnexpectedEOF) { // too short to name anything
		err = nil
	}
	return false, err
}

func (g *guard) checkServerName(name string) error {
	if name == "" {
		return nil
	}
	host, err := hostport.ParseHost(name)
	if err != nil || !isASCII(name) {
		return invalidHost(name)
	}
	return g.check(hostport.Target{Host: host, Port: g.target.Port})
}

// passDown carries what the server sends. Only its ServerHello can tell whether
// the client's next handshake record is a second ClientHello or is encrypted.
func (g *guard) passDown() error {
	for !g.accepted.Load() {
		ready, err := g.server.wait()
		if err != nil {
			return err
		}
		if g.sawHello.Load() {
			err = g.passServerRecord()
		} else {
			_, err = g.server.passReady(g.client, ready, ready)
		}
		if err != nil {
			return err
		}
	}
	return g.server.passAll(g.client)
}

func (g *guard) passServerRecord() error {
	const helloStart = recordHeaderSize + messageHeaderSize + 2 + randomSize
	b, err := g.server.peek(1)
	if err == nil && isRecordType(b[0]) {
		b, err = g.server.peek(recordHeaderSize)
	}
	size := len(g.server.buf)
	if len(b) == recordHeaderSize && b[1] == versionMajor {
		size = recordSize(b)
		if b[0] == recordHandshake && size >= helloStart {
			b, err = g.server.peek(helloStart)
			if err == nil && b[recordHeaderSize] == typeServerHello && string(b[helloStart-randomSize:]) != retryRandom {
				g.accepted.Store(true)
			}
		}
	}
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return g.server.pass(g.client, int64(size))
}
