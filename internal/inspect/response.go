package inspect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"sbx/internal/secrets"
	"sbx/profile"
)

const copyBuffer = 64 << 10

var copyBuffers sync.Pool // of *[copyBuffer]byte

func (x *exchange) respond(resp *http.Response) error {
	var body io.Reader = resp.Body
	bodiless := x.req.Method == http.MethodHead || resp.StatusCode == http.StatusNotModified || resp.ContentLength == 0
	if !x.scrub.IsEmpty() && !bodiless {
		var err error
		if body, err = x.scrubbed(resp); err != nil {
			return err
		}
	}
	h := x.w.Header()
	h["Content-Type"], h["Date"] = nil, nil // or net/http makes them up
	x.copyFields(h, "", endToEnd(resp.Header))
	for name := range resp.Trailer {
		if !x.drops(name) {
			h.Add("Trailer", name)
			h.Del("Content-Length") // HTTP/1 has trailers only after chunks
		}
	}
	x.closeIfUploading()
	x.w.WriteHeader(resp.StatusCode)
	if !bodiless && x.stream(body) != nil {
		panic(http.ErrAbortHandler) // net/http's way to keep a cut body from looking whole
	}
	x.copyFields(h, http.TrailerPrefix, resp.Trailer)
	return nil
}

// drops reports whether a field of the response is kept from the command: its name, which has lost its case, is a secret, or the settings list it.
func (x *exchange) drops(name string) bool {
	stripped := x.Policy.Network.Exchanges.StripHeaders
	return x.scrub.MatchesAnyCase(name) || len(stripped) > 0 && slices.Contains(stripped, profile.FoldHeader(name))
}

func (x *exchange) copyFields(to http.Header, prefix string, from http.Header) {
	for name, values := range from {
		if x.drops(name) {
			continue
		}
		for _, value := range values {
			to[prefix+name] = append(to[prefix+name], x.scrub.Replace(value))
		}
	}
}

// stream sends each piece on as it comes.
func (x *exchange) stream(body io.Reader) error {
	buf, ok := copyBuffers.Get().(*[copyBuffer]byte)
	if !ok {
		buf = new([copyBuffer]byte)
	}
	defer copyBuffers.Put(buf)
	controller := http.NewResponseController(x.w)
	for {
		if err := controller.Flush(); err != nil {
			return err
		}
		n, readErr := body.Read(buf[:])
		if _, err := x.w.Write(buf[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// replacing returns a body with r's swaps made.
func replacing(r secrets.Replacer, body io.Reader, h http.Header) io.Reader {
	if kind, _, _ := strings.Cut(h.Get("Content-Type"), "+"); kind == "application/grpc" && !r.IsEmpty() {
		return &grpcMessages{replacer: r, src: body}
	}
	return r.Reader(body)
}

// grpcMessages swaps within each message. Its last byte must not be held back
// for the next, which may be sent only once this one is answered.
type grpcMessages struct {
	replacer secrets.Replacer
	src      io.Reader
	message  io.Reader
}

func (g *grpcMessages) Read(p []byte) (int, error) {
	if g.message == nil {
		// A flag for compression, and a length: "Length-Prefixed-Message" in gRPC's PROTOCOL-HTTP2.md.
		var prefix [5]byte
		if _, err := io.ReadFull(g.src, prefix[:]); err != nil {
			return 0, err
		}
		if prefix[0] > 1 {
			return 0, errors.New("not a gRPC message")
		}
		content := io.LimitReader(g.src, int64(binary.BigEndian.Uint32(prefix[1:])))
		g.message = g.replacer.Reader(io.MultiReader(bytes.NewReader(prefix[:]), content))
	}
	n, err := g.message.Read(p)
	if errors.Is(err, io.EOF) {
		g.message, err = nil, nil
	}
	return n, err
}
