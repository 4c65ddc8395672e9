package sbpl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxString is the longest string that Seatbelt loads.
const maxString = 1025

type kind uint8

const (
	kindList kind = iota
	kindSymbol
	kindString
)

// A form is one S-expression.
type form struct {
	kind  kind
	text  string
	items []form
	line  int
	// comment is the last one before the form.
	comment string
}

// head returns the symbol that starts a list, or "".
func (f form) head() string {
	if f.kind != kindList || len(f.items) == 0 || f.items[0].kind != kindSymbol {
		return ""
	}
	return f.items[0].text
}

func (f form) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", f.line, fmt.Sprintf(format, args...))
}

type reader struct {
	rest string
	line int
}

// forms reads to the end of the text, or if nested to the closing bracket.
func (r *reader) forms(nested bool) (forms []form, err error) {
	comment := ""
	for r.rest != "" {
		f := form{line: r.line, comment: comment}
		switch c := r.rest[0]; c {
		case ' ', '\t', '\n':
			r.rest = r.rest[1:]
			if c == '\n' {
				r.line++
			}
			continue
		case ';':
			comment, r.rest, _ = strings.Cut(r.rest, "\n")
			comment = strings.TrimLeft(comment, "; ")
			r.line++
			continue
		case ')':
			r.rest = r.rest[1:]
			if !nested {
				return nil, f.errorf("a bracket closes nothing")
			}
			return forms, nil
		case '(':
			r.rest = r.rest[1:]
			if f.items, err = r.forms(true); err != nil {
				return nil, err
			}
		case '"':
			f.kind = kindString
			if f.text, err = r.string(); err != nil {
				return nil, f.errorf("%v", err)
			}
		default:
			after := strings.TrimLeft(r.rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_*")
			if len(after) == len(r.rest) {
				return nil, f.errorf("unexpected %q", c)
			}
			f.kind, f.text, r.rest = kindSymbol, r.rest[:len(r.rest)-len(after)], after
		}
		forms, comment = append(forms, f), ""
	}
	if nested {
		return nil, form{line: r.line}.errorf("a bracket is not closed")
	}
	return forms, nil
}

func (r *reader) string() (string, error) {
	var value []byte
	for i := 1; i < len(r.rest); i++ {
		c, after := r.rest[i], r.rest[i+1:]
		switch {
		case c == '"' && len(value) > maxString:
			return "", fmt.Errorf("a string of %d bytes", len(value))
		case c == '"':
			r.rest = after
			return string(value), nil
		case c < ' ':
			return "", errors.New("a control character in a string")
		case c != '\\':
		case strings.HasPrefix(after, `"`) || strings.HasPrefix(after, `\`):
			c, i = after[0], i+1
		case strings.HasPrefix(after, "n"):
			c, i = '\n', i+1
		default:
			code, err := strconv.ParseUint(after[min(1, len(after)):min(3, len(after))], 16, 8)
			if err != nil || after[0] != 'x' || code == 0 {
				return "", errors.New("an unknown escape in a string")
			}
			c, i = byte(code), i+3
		}
		value = append(value, c)
	}
	return "", errors.New("a string is not closed")
}
