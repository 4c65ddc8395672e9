// Package jsonfile reads and edits JSON as people save it: with a byte order
// mark, in UTF-16, with comments and with trailing commas. Its errors name the
// file, the line and, where it can tell, the fix.
package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxSize  = 4 << 20
	maxDepth = 64
)

const endsTooSoon = "the file ends too soon; look for a missing }, ] or quote"

// ErrEmpty is the cause of an Error about a file that holds only white space.
var ErrEmpty = errors.New("the file is empty")

// An Error is a fault in a file. Line is 0 if it concerns the whole file.
type Error struct {
	File string
	Line int
	Err  error
	Hint string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// A Document is a parsed file whose top level is an object.
type Document struct {
	name     string
	root     hujson.Value
	newlines []int // offsets
	crlf     bool
}

// Parse parses data, and calls it name in errors.
func Parse(name string, data []byte) (*Document, error) {
	if len(data) > maxSize {
		return nil, &Error{File: name, Err: errors.New("larger than 4 MiB")}
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{File: name, Err: err}
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, &Error{File: name, Err: ErrEmpty, Hint: "write {} for no settings"}
	}
	if !bytes.HasSuffix(data, []byte("\n")) {
		data = append(data, '\n') // ends a comment on the last line
	}
	d := &Document{name: name, crlf: bytes.Contains(data, []byte("\r\n"))}
	for i, b := range data {
		if b == '\n' {
			d.newlines = append(d.newlines, i)
		}
	}
	if at := tooDeep(data); at >= 0 {
		return nil, d.errorf(at, "", "nested more than %d levels deep", maxDepth)
	}
	// The parser refuses a comment that is not UTF-8. Its tree aliases its input, so
	// the real bytes can be put back, for a Decoder to judge and an edit to keep.
	input := maskInvalid(data)
	if d.root, err = hujson.Parse(input); err != nil {
		return nil, d.syntaxError(data, err)
	}
	copy(input, data)
	if d.root.Value.Kind() != '{' {
		return nil, d.errorf(d.root.StartOffset, "", "the top level must be an object")
	}
	return d, nil
}

// maskInvalid returns a copy of data with "?" for each byte that is not UTF-8.
func maskInvalid(data []byte) []byte {
	masked := bytes.Clone(data)
	for i, r := range string(data) {
		if r == utf8.RuneError && !bytes.HasPrefix(data[i:], []byte("\ufffd")) {
			masked[i] = '?'
		}
	}
	return masked
}

// Has reports whether keys lead to a value other than null.
func (d *Document) Has(keys ...string) bool {
	v := d.Find(keys...)
	return v != nil && !isNull(v)
}

func isNull(v *hujson.Value) bool { return v.Value.Kind() == 'n' }

func member(object *hujson.Object, key string) *hujson.Value {
	for i, m := range object.Members {
		if keyOf(m) == key {
			return &object.Members[i].Value
		}
	}
	return nil
}

func keyOf(m hujson.ObjectMember) string { return m.Name.Value.(hujson.Literal).String() }

func (d *Document) line(offset int) int {
	before, _ := slices.BinarySearch(d.newlines, offset)
	return before + 1
}

func (d *Document) errorf(offset int, hint, format string, args ...any) *Error {
	return &Error{File: d.name, Line: d.line(offset), Err: fmt.Errorf(format, args...), Hint: hint}
}

func (d *Document) syntaxError(data []byte, err error) *Error {
	// The literal is left out: the file may be a link to a secret, and whoever
	// made the link may read the message.
	cause, _, isLiteral := strings.Cut(errors.Unwrap(err).Error(), "invalid literal")
	if isLiteral {
		cause = "not a valid string, number, true or false"
	}
	e := &Error{File: d.name, Err: errors.New("invalid JSON: " + cause)}
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &e.Line) // hujson has no error type
	e.Line = min(e.Line, len(d.newlines))
	switch {
	case bytes.ContainsRune(data, 0):
		e.Hint = "the file holds NUL bytes; save it as UTF-8"
	case errors.Is(err, io.ErrUnexpectedEOF):
		e.Hint = endsTooSoon
	case strings.Contains(cause, "expecting ','"):
		e.Hint = "look for a missing comma just before"
	case isLiteral, strings.Contains(cause, "at start of"):
		e.Hint = `keys and strings go in straight "double quotes" on one line, a backslash is written twice, and comments start with //`
	}
	return e
}

// tooDeep returns the offset at which data nests beyond maxDepth, or -1. The
// parser recurses without a limit, so this has to come before it.
func tooDeep(data []byte) int {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch rest := data[i:]; {
		case rest[0] == '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case bytes.HasPrefix(rest, []byte("//")):
			comment, _, _ := bytes.Cut(rest, []byte("\n"))
			i += len(comment)
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, _ := bytes.Cut(rest[2:], []byte("*/"))
			i += len(comment) + 3
		case rest[0] == '{' || rest[0] == '[':
			if depth++; depth > maxDepth {
				return i
			}
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return -1
}
