package git

import (
	"fmt"
	"strings"
)

const (
	letters   = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	nameChars = letters + "0123456789-"
	blanks    = " \t\r"
)

// ParseConfig accepts what git accepts, except a NUL byte: git cuts a key or a
// value short there, and no editor shows it. With an error it returns what came before.
func ParseConfig(data []byte) (Config, error) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n") + "\n"
	if before, _, found := strings.Cut(text, "\x00"); found {
		return nil, fmt.Errorf("line %d has a NUL byte", 1+strings.Count(before, "\n"))
	}
	var config Config
	var e Entry
	for s := text; ; {
		s = strings.TrimLeft(s, blanks+"\n")
		var rest string
		ok := true
		switch {
		case s == "":
			return config, nil
		case s[0] == '#' || s[0] == ';':
			_, rest, _ = strings.Cut(s, "\n")
		case s[0] == '[':
			var header string
			header, rest, ok = cutHeader(s[1:])
			e.Section, e.Subsection, e.HasSubsection = strings.Cut(header, ".")
		default:
			if e.Name, e.Value, rest, ok = cutVariable(s); ok {
				config = append(config, e)
			}
		}
		if !ok {
			return config, fmt.Errorf("line %d is not valid git configuration", 1+strings.Count(text[:len(text)-len(s)], "\n"))
		}
		s = rest
	}
}

func cutName(s, chars string) (name, rest string) {
	rest = strings.TrimLeft(s, chars)
	return strings.ToLower(s[:len(s)-len(rest)]), rest
}

// cutHeader joins a header's parts with a dot, as git does: to it, [a.b "c"] is [a "b.c"].
// Like cutVariable, it relies on s ending in a newline.
func cutHeader(s string) (header, rest string, ok bool) {
	name, s := cutName(s, nameChars+".")
	if rest, ok = strings.CutPrefix(s, "]"); ok {
		return name, rest, name != ""
	}
	quoted := strings.TrimLeft(s, blanks)
	if len(quoted) == len(s) || quoted[0] != '"' {
		return "", "", false
	}
	var sub []byte
	for i := 1; quoted[i] != '\n'; i++ {
		if quoted[i] == '"' {
			rest, ok = strings.CutPrefix(quoted[i+1:], "]")
			return name + "." + string(sub), rest, ok
		}
		if quoted[i] == '\\' && quoted[i+1] != '\n' {
			i++
		}
		sub = append(sub, quoted[i])
	}
	return "", "", false
}

func cutVariable(s string) (name, value, rest string, ok bool) {
	if !strings.Contains(letters, s[:1]) {
		return "", "", "", false
	}
	name, s = cutName(s, nameChars)
	s = strings.TrimLeft(s, " \t")
	if s[0] != '=' {
		return name, "true", s, s[0] == '\n'
	}
	var out, spaces []byte
	quoted := false
	for i := 1; i < len(s); i++ {
		c := s[i]
		switch {
		case c == '\n':
			return name, string(out), s[i:], !quoted
		case !quoted && (c == '#' || c == ';'):
			return name, string(out), s[i:], true
		case !quoted && strings.IndexByte(blanks, c) >= 0:
			if len(out) > 0 {
				spaces = append(spaces, c)
			}
			continue
		}
		out, spaces = append(out, spaces...), nil
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			i++
			if n := strings.IndexByte(`ntb\"`, s[i]); n >= 0 {
				out = append(out, "\n\t\b\\\""[n])
			} else if s[i] != '\n' {
				return "", "", "", false
			}
		default:
			out = append(out, c)
		}
	}
	return name, string(out), "", !quoted
}
