package wellknown

import (
	"slices"
	"strconv"
	"strings"
)

// The readers here give each value's place, which no library for these syntaxes does, so that a copy
// differs from its file only in the secrets. They never fail: the sweep covers what they cannot follow.

// aroundKeys may stand beside a key. Text pasted from a web page brings no-break spaces.
const aroundKeys = " \t\"'\u00a0"

// A line is one that is not blank, less the white space around it.
type line struct {
	start, end, indent int
}

func linesOf(text string) (lines []line) {
	for at := len(text) - len(strings.TrimPrefix(text, byteOrderMark)); at < len(text); {
		start, end := past(text, at, " \t"), until(text, at, "\r\n")
		if trimmed := start + len(strings.TrimRight(text[start:end], " \t")); trimmed > start {
			lines = append(lines, line{start, trimmed, start - at})
		}
		at = end + 1
	}
	return lines
}

// An iniSyntax is one dialect of "key = value".
type iniSyntax struct {
	// separators end a key.
	separators string
	// quotes says that a value may be quoted, and otherwise ends at a comment.
	quotes bool
	// indents says that a value goes on in the lines that are indented further, and escapes that a backslash works as in Java.
	indents, escapes bool
}

var (
	npmSyntax    = iniSyntax{separators: "=", quotes: true}
	yarn1Syntax  = iniSyntax{separators: " \t", quotes: true}
	pythonSyntax = iniSyntax{separators: "=:", indents: true}
	javaSyntax   = iniSyntax{separators: "=: \t", escapes: true}
)

func readINI(text string, syntax iniSyntax) (entries []entry) {
	var section []string
	for lines := linesOf(text); len(lines) > 0; lines = lines[1:] {
		l := lines[0]
		content := text[:l.end]
		at := until(content, l.start, syntax.separators)
		switch {
		case strings.IndexByte("#;!", text[l.start]) >= 0:
			continue
		case text[l.start] == '[':
			section = []string{strings.TrimSpace(text[l.start+1 : until(content, l.start, "]")])}
			continue
		case at == l.end:
			continue
		}
		e := entry{section: section, key: strings.Trim(text[l.start:at], aroundKeys), end: l.end}
		if at = past(content, at, " \t"); strings.IndexByte("=:", text[at]) >= 0 {
			at++
		}
		for len(lines) > 1 && (syntax.indents && lines[1].indent > l.indent || syntax.escapes && endsInEscape(text[:e.end])) {
			lines = lines[1:]
			e.end = lines[0].end
		}
		e.start = past(text[:e.end], at, " \t\r\n")
		if e.value = text[e.start:e.end]; syntax.quotes {
			e.unquote(text, ";", "#")
		} else if syntax.escapes {
			e.value = unescapeJava(e.value)
		}
		entries = append(entries, e)
	}
	return entries
}

func endsInEscape(s string) bool { return (len(s)-len(strings.TrimRight(s, `\`)))%2 == 1 }

// unquote narrows the value to what is inside its quotes, or else before a comment.
func (e *entry) unquote(text string, comments ...string) {
	if quoted, err := strconv.QuotedPrefix(e.value); err == nil && quoted[0] == '"' {
		e.value, _ = strconv.Unquote(quoted) // it has just been found valid
		e.start, e.end = e.start+1, e.start+len(quoted)-1
		return
	}
	if e.value != "" && (e.value[0] == '\'' || e.value[0] == '"') {
		if last := strings.LastIndexByte(e.value, e.value[0]); last > 0 {
			e.start, e.end = e.start+1, e.start+last
			e.value = strings.NewReplacer("''", "'", `\/`, "/").Replace(text[e.start:e.end])
			return
		}
	}
	for _, comment := range comments {
		for at := range places(e.value, comment) {
			if before := e.value[:at-len(comment)]; !endsInEscape(before) {
				e.value = strings.TrimRight(before, " \t")
				break
			}
		}
	}
	e.end = e.start + len(e.value)
	for _, comment := range comments {
		e.value = strings.ReplaceAll(e.value, `\`+comment, comment)
	}
}

// unescapeJava reads a value as java.util.Properties does.
func unescapeJava(s string) string {
	var b strings.Builder
	for {
		plain, rest, escaped := strings.Cut(s, `\`)
		if b.WriteString(plain); !escaped || rest == "" {
			return b.String()
		}
		if r, _, tail, err := strconv.UnquoteChar(`\`+rest, 0); err == nil && strings.IndexByte("utnrf", rest[0]) >= 0 {
			b.WriteRune(r)
			s = tail
		} else if s = strings.TrimLeft(rest, " \t\r\n"); rest[0] != '\r' && rest[0] != '\n' {
			b.WriteByte(rest[0])
			s = rest[1:]
		}
	}
}

// isIndentedByTab reports whether any line but a comment is, which YAML forbids.
func isIndentedByTab(text string) bool {
	return slices.ContainsFunc(linesOf(text), func(l line) bool {
		return text[l.start] != '#' && strings.Contains(text[l.start-l.indent:l.start], "\t")
	})
}

// readYAML reads mappings in block style, which is how tools write them.
func readYAML(text string) (entries []entry) {
	var section []string
	var indents []int
	for lines := linesOf(text); len(lines) > 0; lines = lines[1:] {
		l := lines[0]
		if strings.HasPrefix(text[l.start:l.end], "- ") {
			start := past(text, l.start, "- ")
			l.start, l.indent = start, l.indent+start-l.start
		}
		key, _, ok := strings.Cut(text[l.start:l.end]+" ", ": ")
		if !ok || text[l.start] == '#' {
			continue
		}
		depth, _ := slices.BinarySearch(indents, l.indent)
		section, indents = section[:depth:depth], indents[:depth]
		e := entry{section: section, key: strings.Trim(key, aroundKeys), start: past(text[:l.end], l.start+len(key)+1, " \t"), end: l.end}
		e.value = text[e.start:e.end]
		// A long value may stand in the lines below, which a mapping's have a colon in.
		if block := strings.Trim(e.value, "-+"); block == "" || block == ">" || block == "|" {
			for e.value = ""; len(lines) > 1 && lines[1].indent > l.indent; lines = lines[1:] {
				next := text[lines[1].start:lines[1].end]
				if block == "" && (strings.Contains(next+" ", ": ") || next[0] == '#' || next[0] == '-') {
					break
				} else if block == "" && e.value == "" {
					e.start = lines[1].start
				}
				e.value, e.end = e.value+next, lines[1].end
			}
		}
		if e.value == text[e.start:e.end] {
			e.unquote(text, " #")
		}
		entries = append(entries, e)
		section, indents = append(section, e.key), append(indents, l.indent)
	}
	return entries
}
