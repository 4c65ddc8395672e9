package gitdir

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Entry is one variable of a git configuration file. Section and Name are lower case.
type Entry struct {
	Section, Subsection, Name string
	Value                     string
}

// Key returns the variable's name as git prints it.
func (e Entry) Key() string {
	if e.Subsection == "" {
		return e.Section + "." + e.Name
	}
	return e.Section + "." + e.Subsection + "." + e.Name
}

// A Config is a file's variables, in order.
type Config []Entry

// Get returns the last value of key, or "".
func (c Config) Get(key string) string {
	for _, e := range slices.Backward(c) {
		if e.Key() == key {
			return e.Value
		}
	}
	return ""
}

// values returns every value of key, in order.
func (c Config) values(key string) []string {
	var values []string
	for _, e := range c {
		if e.Key() == key {
			values = append(values, e.Value)
		}
	}
	return values
}

// Bytes writes the variables back in git's syntax.
func (c Config) Bytes() []byte {
	var b bytes.Buffer
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for i, e := range c {
		switch {
		case i > 0 && c[i-1].Section == e.Section && c[i-1].Subsection == e.Subsection:
		case e.Subsection == "":
			fmt.Fprintf(&b, "[%s]\n", e.Section)
		default:
			fmt.Fprintf(&b, "[%s \"%s\"]\n", e.Section, quote.Replace(e.Subsection))
		}
		fmt.Fprintf(&b, "\t%s = \"%s\"\n", e.Name, quote.Replace(e.Value))
	}
	return b.Bytes()
}

// ReadConfig reads and parses a configuration file. It follows no include.
func ReadConfig(path string) (Config, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseConfig(data)
}

var errSyntax = errors.New("not valid git configuration")

// ParseConfig parses the syntax of git-config(1). With an error it returns
// what came before.
func ParseConfig(data []byte) (Config, error) {
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errSyntax
	}
	s := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n") + "\n"
	var config Config
	var e Entry
	for ok := true; ok; {
		s = strings.TrimLeft(s, " \t\r\n")
		switch {
		case s == "":
			return config, nil
		case s[0] == '#' || s[0] == ';':
			_, s, _ = strings.Cut(s, "\n")
		case s[0] == '[':
			e.Section, e.Subsection, s, ok = cutHeader(s[1:])
		default:
			if e.Name, e.Value, s, ok = cutVariable(s); ok {
				config = append(config, e)
			}
		}
	}
	return config, errSyntax
}

const nameChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

func cutName(s, chars string) (name, rest string) {
	rest = strings.TrimLeft(s, chars)
	return strings.ToLower(s[:len(s)-len(rest)]), rest
}

// cutHeader and cutVariable rely on s ending in a newline.
func cutHeader(s string) (section, subsection, rest string, ok bool) {
	name, s := cutName(s, nameChars+".")
	if rest, ok = strings.CutPrefix(s, "]"); ok {
		section, subsection, _ = strings.Cut(name, ".")
		return section, subsection, rest, section != "" && !strings.HasSuffix(name, ".")
	}
	if s, ok = strings.CutPrefix(strings.TrimLeft(s, " \t"), `"`); !ok || name == "" {
		return "", "", "", false
	}
	var sub []byte
	for i := 0; s[i] != '\n'; i++ {
		if s[i] == '"' {
			rest, ok = strings.CutPrefix(s[i+1:], "]")
			return name, string(sub), rest, ok && len(sub) > 0
		}
		if s[i] == '\\' && s[i+1] != '\n' {
			i++
		}
		sub = append(sub, s[i])
	}
	return "", "", "", false
}

func cutVariable(s string) (name, value, rest string, ok bool) {
	name, s = cutName(s, nameChars)
	s = strings.TrimLeft(s, " \t")
	if name == "" || s[0] != '=' {
		return name, "true", s, name != "" && s[0] == '\n'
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
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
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
