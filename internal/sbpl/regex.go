package sbpl

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

// compile accepts only plain POSIX syntax, on which dialects agree, and matches byte by byte.
func compile(expr string) (func(string) bool, error) {
	if !strings.HasPrefix(expr, "^") {
		return nil, errors.New("not anchored at the root")
	}
	inClass := false
	for i := 0; i < len(expr); i++ {
		switch c, after := expr[i], expr[i+1:]; {
		case inClass && (c == '\\' || c == '[' || c > '~'):
			return nil, errors.New("a class holds what dialects read differently")
		case inClass:
			inClass = c != ']'
		case c == '[':
			inClass = true
		case c == '\\' && strings.IndexAny(after, `\.+*?()|[]{}^$`) == 0:
			i++
		case c == '\\' || c == '.' || c == '{' || c == '}':
			return nil, errors.New("an escape, a dot or a counted repeat")
		case strings.IndexByte("(*+?", c) >= 0 && strings.IndexAny(after, "*+?") == 0:
			return nil, errors.New("a repeat of nothing, or of a repeat")
		}
	}
	re, err := regexp.Compile(bytesAsRunes(expr))
	if err != nil {
		return nil, err
	}
	return func(path string) bool { return re.MatchString(bytesAsRunes(path)) }, nil
}

func bytesAsRunes(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		return s
	}
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}
