package netproxy

import (
	"errors"
	"io"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A bodyLength is a count of bytes, or one of the two other ways for a body to
// end (RFC 9112, section 6.3).
type bodyLength int64

const (
	chunked    bodyLength = -1
	untilClose bodyLength = -2
)

// lengthBits leaves room to add a head's size to a length.
const lengthBits = 62

// bodyLength refuses whatever two parsers could frame differently, since what
// one takes for a body the other would take for a request.
func (h *head) bodyLength(undeclared bodyLength) (bodyLength, error) {
	lengths, codings := h.values("Content-Length"), h.values("Transfer-Encoding")
	if len(codings) > 0 {
		if len(codings) > 1 || len(lengths) > 0 || h.version != http11 || !isASCII(codings[0]) || !strings.EqualFold(codings[0], "chunked") {
			return 0, malformed("HTTP Transfer-Encoding")
		}
		return chunked, nil
	}
	length := undeclared
	for _, s := range lengths {
		n, err := strconv.ParseUint(s, 10, lengthBits)
		if err != nil || s != lengths[0] {
			return 0, malformed("HTTP Content-Length")
		}
		length = bodyLength(n)
	}
	return length, nil
}

// passBody sends dst the next headSize bytes and the body after them, unchanged
// and as they arrive.
func passBody(dst io.Writer, src *wire, headSize int, length bodyLength) error {
	if length == untilClose {
		if err := src.passAll(dst); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	}
	if err := src.pass(dst, int64(headSize)+max(int64(length), 0)); err != nil || length != chunked {
		return err
	}
	return passChunks(dst, src)
}

// passChunks follows RFC 9112, section 7.1, and accepts only CRLF.
func passChunks(dst io.Writer, src *wire) error {
	for {
		line, err := src.peekLine(0)
		if err != nil {
			return err
		}
		text, ok := strings.CutSuffix(string(line), "\r\n")
		digits, _, _ := strings.Cut(text, ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, lengthBits)
		if !ok || err != nil || !httpguts.ValidHeaderFieldValue(text) {
			return malformed("HTTP chunk")
		}
		if size == 0 {
			return passTrailer(dst, src, len(line))
		}
		if err := src.pass(dst, int64(len(line))+int64(size)); err != nil {
			return err
		}
		if end, err := src.peek(2); err != nil {
			return err
		} else if string(end) != "\r\n" {
			return malformed("HTTP chunk")
		}
		if err := src.pass(dst, 2); err != nil {
			return err
		}
	}
}

func passTrailer(dst io.Writer, src *wire, lastChunkSize int) error {
	trailer := head{size: lastChunkSize}
	if err := trailer.peekFields(src, true); err != nil {
		return err
	}
	// Some servers merge the trailer into the header.
	if trailer.mixed || len(trailer.values("Host")) > 0 {
		return malformed("HTTP trailer")
	}
	return src.pass(dst, int64(trailer.size))
}
