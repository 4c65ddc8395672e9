package netproxy

import (
	"strings"

	"golang.org/x/net/http2/hpack"
)

// RFC 9113, sections 3.4, 4.1, 6.2, 6.5.2 and 6.10.
const (
	http2Start      = "PRI * HTTP/2.0"
	http2PrefaceEnd = "SM\r\n\r\n"

	frameHeaderSize   = 9
	frameHeaders      = 0x1
	framePushPromise  = 0x5
	frameContinuation = 0x9

	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
	prioritySize   = 5

	initialTableSize = 4096
)

// passHTTP2 follows a cleartext HTTP/2 connection to its end, as every stream
// names its own host. The first startSize bytes are the start of the preface.
func (g *guard) passHTTP2(startSize int) error {
	size := startSize + len(http2PrefaceEnd)
	err := g.hold(func() error {
		b, err := g.client.peek(size)
		if err == nil && !strings.HasSuffix(http2Start+"\r\n\r\n"+http2PrefaceEnd, string(b)) {
			return malformed("HTTP/2 preface")
		}
		return err
	})
	decoder := newHostDecoder()
	for err == nil {
		if err := g.client.pass(g.server, int64(size)); err != nil {
			return err
		}
		if _, err := g.client.wait(); err != nil {
			return err
		}
		var hosts []string
		err = g.hold(func() (err error) {
			hosts, size, err = decoder.peekFrames(g.client)
			return err
		})
		for i := 0; err == nil && i < len(hosts); i++ {
			err = g.checkHost(hosts[i])
		}
	}
	return err
}

// A hostDecoder keeps the same HPACK state as the server, to find the hosts.
type hostDecoder struct {
	*hpack.Decoder
	hosts []string
}

// maxHosts is one :authority and one Host.
const maxHosts = 2

func newHostDecoder() *hostDecoder {
	d := new(hostDecoder)
	d.Decoder = hpack.NewDecoder(initialTableSize, func(f hpack.HeaderField) {
		if len(d.hosts) <= maxHosts && (strings.EqualFold(f.Name, ":authority") || strings.EqualFold(f.Name, "host")) {
			d.hosts = append(d.hosts, f.Value)
		}
	})
	d.SetAllowedMaxDynamicTableSize(MaxHeaderBytes)
	d.SetMaxStringLength(MaxHeaderBytes)
	return d
}

// peekFrames returns the size of the next frame, or else that of the frames of
// the next header block and the hosts that it names.
func (d *hostDecoder) peekFrames(w *wire) (hosts []string, size int, err error) {
	d.hosts = nil
	for flags := byte(0); flags&flagEndHeaders == 0; {
		b, err := w.peek(size + frameHeaderSize)
		if err != nil {
			return nil, 0, err
		}
		header := b[size:]
		kind, end := header[3], len(b)+number(header[:3])
		flags = header[4]
		switch {
		case kind == framePushPromise, (kind == frameContinuation) != (size > 0):
			return nil, 0, malformed("HTTP/2 frame")
		case kind != frameHeaders && kind != frameContinuation:
			return nil, end, nil
		case end > MaxHeaderBytes:
			return nil, 0, tooLarge("HTTP/2 header block")
		}
		if b, err = w.peek(end); err != nil {
			return nil, 0, err
		}
		fragment, ok := b[size+frameHeaderSize:], true
		if kind == frameHeaders {
			fragment, ok = headersFragment(fragment, flags)
		}
		if _, err := d.Write(fragment); err != nil || !ok {
			return nil, 0, malformed("HTTP/2 header block")
		}
		size = end
	}
	if d.Close() != nil || len(d.hosts) > maxHosts {
		return nil, 0, malformed("HTTP/2 header block")
	}
	return d.hosts, size, nil
}

// headersFragment strips the padding and priority from a HEADERS payload.
func headersFragment(payload []byte, flags byte) ([]byte, bool) {
	start, end := 0, len(payload)
	if flags&flagPadded != 0 {
		if end == 0 {
			return nil, false
		}
		start, end = 1, end-int(payload[0])
	}
	if flags&flagPriority != 0 {
		start += prioritySize
	}
	if start > end {
		return nil, false
	}
	return payload[start:end], true
}
