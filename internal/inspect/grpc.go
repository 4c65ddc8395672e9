package inspect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	"sbx/internal/secrets"
)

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
