package shell

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// Parse reads a line as bash would.
func Parse(text string) *Line {
	l := &Line{Text: text}
	switch {
	case len(text) > maxLength:
		l.Err = errors.New("it is longer than 1 MiB")
		return l
	case strings.Contains(text, "\x00"):
		l.Err = errors.New("it holds a NUL")
	case strings.Contains(text, "\r"):
		// The parser takes it for white space, and bash for part of a word.
		l.Opaque = "a carriage return"
	case !utf8.ValidString(text):
		l.Opaque = "bytes that are not UTF-8"
	case len(text) > maxPlain:
		l.Opaque = fmt.Sprintf("more than %d characters", maxPlain)
	}
	home := literal("~")
	home.Home = true
	s := &script{line: l, vars: map[string]Word{"HOME": home, "PWD": literal(".")}, budget: new(4 * maxLength)}
	s.parse(text, syntax.LangBash)
	return l
}

// A script is the line itself, or shell code that one of its commands is given.
type script struct {
	line  *Line
	text  string
	via   *Command
	depth int
	// budget is how many more bytes may be parsed for this line.
	budget *int
	vars   map[string]Word
	args   []Word
	// piped are the commands that write to the standard input of the statement at hand.
	piped []*Command
}

func (s *script) fail(err error) {
	if s.line.Err == nil {
		s.line.Err = err
	}
}

func (s *script) opaque(what string) {
	if s.line.Opaque == "" && s.via == nil {
		s.line.Opaque = what
	}
}

func (s *script) source(n syntax.Node) string {
	from, to := int(n.Pos().Offset()), min(int(n.End().Offset()), len(s.text))
	return s.text[min(from, to):to]
}

func (s *script) parse(text string, lang syntax.LangVariant) {
	s.read(text, lang)
	if !oddlyContinued(text) {
		return
	}
	// Bash may join such lines into a token, or into the end of a here-document, where the parser does not.
	s.opaque("a backslash that joins lines inside a word")
	joined := *s
	joined.via = cmp.Or(s.via, &Command{})
	joined.read(strings.ReplaceAll(text, "\\\n", ""), lang)
}

// oddlyContinued reports whether a line ends in a backslash that does not follow a word and a space.
func oddlyContinued(text string) bool {
	for line := range strings.Lines(text) {
		if before, ok := strings.CutSuffix(strings.TrimSuffix(line, "\n"), `\`); ok && (!strings.HasSuffix(before, " ") || strings.TrimSpace(before) == "") {
			return true
		}
	}
	return false
}

func (s *script) read(text string, lang syntax.LangVariant) {
	*s.budget -= len(text)
	if *s.budget < 0 {
		s.fail(errors.New("it nests too many scripts"))
		return
	}
	// To bash a carriage return, or a byte that is not UTF-8, is an ordinary character.
	s.text = strings.ToValidUTF8(strings.ReplaceAll(text, "\r", "\x01"), "\x01")
	file, err := syntax.NewParser(syntax.Variant(lang)).Parse(strings.NewReader(s.text), "")
	if err == nil {
		s.walk(file)
		return
	}
	s.fail(err)
	// A shell runs what comes before the fault, and may see none.
	for piece := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(";&|()`\n", r) }) {
		guess := &Command{Via: s.via}
		for field := range strings.FieldsSeq(piece) {
			if len(guess.Words) > 0 || !isKeyword(field) && !strings.Contains(field, "=") {
				w := literal(strings.Trim(field, `"'\`))
				w.Home = strings.HasPrefix(field, "~")
				if strings.Contains(field, "*") {
					w = w.unquoted()
				}
				guess.Words = append(guess.Words, w)
			}
		}
		s.add(guess, s.depth+1)
	}
}

func isKeyword(word string) bool {
	return syntax.IsKeyword(word) || OneOf(word, "elif end foreach nocorrect repeat")
}
