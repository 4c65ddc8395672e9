package inspect

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"sbx/internal/secrets"
	"sbx/netproxy"
)

// RFC 6455, section 5.2.
const (
	bitFinal     = 0x80
	bitsReserved = 0x70
	bitsOpcode   = 0x0f
	bitControl   = 0x08
	bitMasked    = 0x80
	length16     = 126
	length64     = 127
)

// maxFrame is the largest frame that is passed on in one piece.
const maxFrame = 1 << 20

func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

func setUpgrade(h http.Header) {
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", "websocket")
}

func (x *exchange) relayWebSocket(run context.Context, resp *http.Response, socket net.Conn) error {
	server, ok := resp.Body.(io.ReadWriteCloser)
	switch {
	case !ok || !isWebSocket(x.req.Header) || !isWebSocket(resp.Header):
		return x.refusal("the server switched to a protocol that was not asked for", "")
	case !x.scrub.IsEmpty() && resp.Header["Sec-Websocket-Extensions"] != nil:
		return x.unscrubbable("it has a WebSocket extension that was not asked for")
	}
	client, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(run, func() { _ = server.Close() })()
	h := http.Header{}
	x.copyFields(h, "", endToEnd(resp.Header))
	setUpgrade(h)
	// The relay finds out if the client is gone.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	_ = buffered.Flush()

	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_ = copyFrames(server, buffered.Reader, x.inject)
		x.conn.Sent()
		for start := time.Now(); netproxy.Unsent(socket) > 0 && time.Since(start) < netproxy.MaxDelivery; {
			time.Sleep(pollInterval)
		}
		time.AfterFunc(time.Second, func() { _ = server.Close() }) // its answer to a close may still come
	}()
	// A client that has left may have sent more than has been passed on.
	_ = copyFrames(lossy{client}, bufio.NewReader(server), x.scrub)
	_ = client.Close()
	_ = server.Close()
	<-sent
	return nil
}

// A lossy writer drops what it cannot write.
type lossy struct{ to io.Writer }

func (w lossy) Write(p []byte) (int, error) {
	_, _ = w.to.Write(p)
	return len(p), nil
}

// copyFrames makes r's swaps within each message, across its fragments.
func copyFrames(dst io.Writer, src *bufio.Reader, r secrets.Replacer) error {
	if r.IsEmpty() {
		_, err := src.WriteTo(dst)
		return err
	}
	message, control := secrets.Stream{Replacer: r}, secrets.Stream{Replacer: r}
	var piece []byte
	for {
		f, err := readFrameHeader(src)
		if err != nil {
			return err
		}
		stream := &message
		if f.opcode&bitControl != 0 {
			stream = &control
		}
		for more := true; more; f.opcode = 0 { // which continues a message
			size := min(f.length, maxFrame)
			piece = slices.Grow(piece[:0], int(size))[:size]
			if _, err := io.ReadFull(src, piece); err != nil {
				return err
			}
			applyMask(piece, f.key)
			f.length -= size
			more = f.length > 0
			last := f.final && !more
			if _, err := dst.Write(f.encode(stream.Pass(piece, last), last)); err != nil {
				return err
			}
		}
	}
}

type frame struct {
	final  bool
	opcode byte
	length uint64
	// key is nil for a server's frame.
	key []byte
}

func readFrameHeader(src io.Reader) (f frame, err error) {
	read := func(n int) []byte {
		b := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(src, b)
		}
		return b
	}
	b := read(2)
	f = frame{final: b[0]&bitFinal != 0, opcode: b[0] & bitsOpcode, length: uint64(b[1] &^ bitMasked)}
	if b[0]&bitsReserved != 0 {
		return f, errors.New("a frame is compressed")
	}
	switch f.length {
	case length16:
		f.length = uint64(binary.BigEndian.Uint16(read(2)))
	case length64:
		f.length = binary.BigEndian.Uint64(read(8))
	}
	if b[1]&bitMasked != 0 {
		f.key = read(4)
	}
	return f, err
}

// encode returns a frame of f's kind.
func (f frame) encode(payload []byte, final bool) []byte {
	b := []byte{f.opcode, 0}
	if final {
		b[0] |= bitFinal
	}
	switch n := len(payload); {
	case n < length16:
		b[1] = byte(n)
	case n <= math.MaxUint16:
		b = binary.BigEndian.AppendUint16([]byte{b[0], length16}, uint16(n))
	default:
		b = binary.BigEndian.AppendUint64([]byte{b[0], length64}, uint64(n))
	}
	// The client must not choose the key, or it could disguise a real value with it.
	var key []byte
	if f.key != nil {
		key = make([]byte, len(f.key))
		_, _ = rand.Read(key) // it never fails
		b[1] |= bitMasked
	}
	b = slices.Concat(b, key, payload)
	applyMask(b[len(b)-len(payload):], key)
	return b
}

func applyMask(b, key []byte) {
	if key != nil {
		for i := range b {
			b[i] ^= key[i%4]
		}
	}
}
