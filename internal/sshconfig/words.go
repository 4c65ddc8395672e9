package sshconfig

import "strings"

const space = " \t\r\n"

// split reads a line as ssh does: a keyword, an optional "=", and words up to a comment.
// A blank line, a comment and a line with an open quote have no arguments.
func split(line string) (keyword string, args []string) {
	line = strings.Trim(line, space)
	end := strings.IndexAny(line, space+"=")
	if end < 0 || line[0] == '#' {
		return "", nil
	}
	keyword, line = strings.ToLower(line[:end]), strings.TrimPrefix(strings.TrimLeft(line[end:], space), "=")
	for {
		if line = strings.TrimLeft(line, space); line == "" || line[0] == '#' {
			return keyword, args
		}
		word, rest, ok := cutWord(line)
		if !ok {
			return "", nil
		}
		args, line = append(args, word), rest
	}
}

func cutWord(s string) (word, rest string, ok bool) {
	var text []byte
	var quote byte
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s) && (strings.IndexByte(`'"\`, s[i+1]) >= 0 || quote == 0 && s[i+1] == ' '):
			i++
			text = append(text, s[i])
		case quote == 0 && (c == ' ' || c == '\t'):
			return string(text), s[i:], true
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			text = append(text, c)
		}
	}
	return string(text), "", quote == 0
}

// join is the inverse of split.
func join(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; arg == "" || strings.ContainsAny(arg, space+`"'\#`) {
			words[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", "?").Replace(arg) + `"`
		}
	}
	return strings.Join(words, " ")
}
