package netproxy

import (
	"bytes"
	"errors"
	"io"
)

// A lineKind is what the first line of a message turned out to be.
type lineKind int

const (
	binaryData  lineKind = iota // no method could start like this
	textLine                    // a whole line with no HTTP version in it
	requestLine                 // a line that has reached its "HTTP/"
)

// A line is the text that scanLine saw, without leading white space.
type line struct {
	text []byte // at most MaxHeaderBytes
	long bool   // text was cut short
	held int    // how many bytes of the wire were scanned and not passed on
}

func isSpace(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }

// scanLine finds out whether src continues with an HTTP request. A server does
// nothing with part of a line, so whatever leaves the question open is passed
// to dst at once: no other protocol ever waits, and no timer is needed. The read
// that settles the question stays in src.
func scanLine(src *wire, dst io.Writer) (lineKind, line, error) {
	const version = " http/"
	var l line
	inMethod := true
	var matched int // bytes of version
	for {
		if _, err := src.peek(1); errors.Is(err, io.EOF) {
			return textLine, l, nil
		} else if err != nil {
			return binaryData, l, err
		}
		for i, b := range src.buf {
			if isSpace(b) && len(l.text) == 0 {
				continue
			}
			if len(l.text) < MaxHeaderBytes {
				l.text = append(l.text, b)
			} else {
				l.long = true
			}
			switch {
			case b == '\n':
				l.held = i + 1
				return textLine, l, nil
			case isSpace(b):
				inMethod, matched = false, 1
			case b < ' ' && inMethod:
				return binaryData, l, nil
			case matched > 0 && lower(b) == version[matched]:
				if matched++; matched == len(version) {
					l.held = i + 1
					return requestLine, l, nil
				}
			default:
				matched = 0
			}
		}
		if err := src.pass(dst, int64(len(src.buf))); err != nil {
			return binaryData, l, err
		}
	}
}

func lower(b byte) byte {
	if b >= 'A' && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// words returns the first two words of the line.
func (l line) words() (first, second string) {
	words := bytes.FieldsFunc(l.text, func(r rune) bool { return r <= ' ' && isSpace(byte(r)) })
	words = append(words, nil, nil)
	return string(words[0]), string(words[1])
}
