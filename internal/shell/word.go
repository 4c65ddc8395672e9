package shell

import (
	"cmp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A Word is one word of a command.
type Word struct {
	// Raw is the word as written.
	Raw string
	// Value is the word without its quoting. An expansion gives the value that the
	// line last assigned, or else stays as written.
	Value string
	// Least is Value if every unknown expansion that can be empty is.
	Least string
	// Pattern and LeastPattern are those two as globs, in which what was quoted is escaped.
	Pattern, LeastPattern string
	// Dynamic says that Value is only a guess.
	Dynamic bool
	// Glob says that the word has an unquoted wildcard.
	Glob bool
	// Home says that Value starts with "~" for a home directory.
	Home bool
	// Output says that the word holds the output of a command.
	Output bool
}

// Something stands in Least for an expansion that cannot be empty.
const Something = "\x00"

// Literal reports whether the command gets exactly Value.
func (w Word) Literal() bool { return !w.Dynamic && !w.Glob && !w.Home }

func literal(s string) Word {
	return Word{Raw: s, Value: s, Least: s, Pattern: escape(s), LeastPattern: escape(s)}
}

// Values returns the words' values.
func Values(words []Word) []string {
	values := make([]string, len(words))
	for i, w := range words {
		values[i] = w.Value
	}
	return values
}

// Source returns the words as written, with one space between them.
func Source(words []Word) string {
	raw := make([]string, len(words))
	for i, w := range words {
		raw[i] = w.Raw
	}
	return strings.Join(raw, " ")
}

const (
	// maxExpansion is how many words one word's braces are followed to.
	maxExpansion = 256
	// maxGuess keeps a=$a$a, repeated, from filling the memory.
	maxGuess = 4096
)

type wordBuilder struct {
	Word
	value, least, pattern, leastPattern strings.Builder
}

// add appends text that has no wildcards.
func (b *wordBuilder) add(value, least string) {
	b.addWord(Word{Value: value, Least: least, Pattern: escape(value), LeastPattern: escape(least)})
}

func (b *wordBuilder) addWord(w Word) {
	b.Glob = b.Glob || w.Glob
	b.value.WriteString(w.Value)
	b.least.WriteString(w.Least)
	b.pattern.WriteString(w.Pattern)
	b.leastPattern.WriteString(w.LeastPattern)
}

func (s *script) word(w *syntax.Word) Word {
	if w == nil {
		return Word{}
	}
	var b wordBuilder
	if first, ok := w.Parts[0].(*syntax.Lit); ok {
		b.Home = strings.HasPrefix(first.Value, "~")
	}
	s.parts(&b, w.Parts, false)
	b.Raw, b.Value, b.Least = s.source(w), b.value.String(), b.least.String()
	b.Pattern, b.LeastPattern = b.pattern.String(), b.leastPattern.String()
	b.Glob = b.Glob && b.Value != "[" // the command
	return b.Word
}

func (s *script) parts(b *wordBuilder, parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			value, glob := unescape(part.Value, quoted)
			if quoted {
				b.add(value, value)
			} else {
				pattern := bareSlashes(part.Value)
				b.addWord(Word{Value: value, Least: value, Pattern: pattern, LeastPattern: pattern, Glob: glob})
			}
		case *syntax.SglQuoted:
			value, _ := expand.Literal(&expand.Config{}, &syntax.Word{Parts: []syntax.WordPart{part}}) // fails only on expansions
			b.add(value, value)
		case *syntax.DblQuoted:
			s.parts(b, part.Parts, true)
		case *syntax.ParamExp:
			s.param(b, part, quoted)
		case *syntax.CmdSubst:
			b.Dynamic = true
			if source := s.source(part); strings.HasPrefix(strings.TrimLeft(source, "$(` "), "mktemp") {
				b.add(source, Something)
			} else {
				b.Output = true
				b.add(source, "")
			}
		default:
			b.Dynamic = true
			b.add(s.source(part), Something)
		}
	}
}

func (s *script) param(b *wordBuilder, p *syntax.ParamExp, quoted bool) {
	b.Dynamic = true
	var name string
	if p.Param != nil && !p.Length && p.Repl == nil {
		name = p.Param.Value
	}
	known, ok := s.vars[name]
	guarded := p.Length || name == "$" || name == "RANDOM" || p.Exp != nil && p.Exp.Op == syntax.ErrorUnsetOrNull
	switch {
	case ok && len(known.Value) <= maxGuess:
		b.Home = b.Home || known.Home && b.value.Len() == 0
		b.Output = b.Output || known.Output
		if guarded {
			known.Least, known.LeastPattern = cmp.Or(known.Least, Something), cmp.Or(known.LeastPattern, Something)
		}
		if !quoted && !known.Glob { // one that is a glob stands for its matches
			known = known.unquoted()
		}
		b.addWord(known)
	case guarded:
		b.add(s.source(p), Something)
	case p.Exp != nil && p.Exp.Word != nil && (p.Exp.Op == syntax.DefaultUnsetOrNull || p.Exp.Op == syntax.DefaultUnset):
		fallback := s.word(p.Exp.Word)
		b.Home = b.Home || fallback.Home && b.value.Len() == 0
		if quoted {
			b.add(fallback.Value, fallback.Least)
		} else {
			b.addWord(fallback)
		}
	default:
		b.add(s.source(p), "")
	}
}

// words returns a command's words as written and, if braces or known variables
// make others of them, those too.
func (s *script) words(args []*syntax.Word) (written, expanded []Word) {
	differs := false
	for _, arg := range args {
		w := s.word(arg)
		fields, split := s.fields(arg, w)
		if len(expanded) < 2 && len(written)+1 < len(args) && !split {
			fields, split = leading(arg, w)
		}
		w.Dynamic = w.Dynamic || split
		written, expanded, differs = append(written, w), append(expanded, fields...), differs || split
	}
	if !differs {
		return written, nil
	}
	return written, expanded
}

// leading guesses at a word that stands where a program or its subcommand does:
// $(which git) is git, and an unknown $SUDO or $OPTIONS may be nothing.
func leading(arg *syntax.Word, w Word) (fields []Word, split bool) {
	if w.Output {
		asked := strings.Fields(strings.Trim(w.Value, "$()`"))
		if n := len(asked) - 1; n > 0 && OneOf(strings.Join(asked[:n], "_"), "which command_-v type_-p") {
			return []Word{literal(asked[n])}, true
		}
	} else if _, bare := arg.Parts[0].(*syntax.ParamExp); bare && w.Least == "" {
		return nil, true
	}
	return []Word{w}, false
}

func (s *script) fields(arg *syntax.Word, w Word) (fields []Word, split bool) {
	if OneOf(w.Raw, `"$@" $@ $* "${@}"`) && len(s.args) > 0 {
		return s.args[1:], true
	}
	if braced := (syntax.Word{Parts: arg.Parts}); strings.Contains(w.Raw, "{") && syntax.SplitBraces(&braced) {
		for field, err := range expand.BracesSeq(nil, &braced) {
			if err != nil || len(fields) == maxExpansion {
				break
			}
			if len(field.Parts) > 0 {
				one := s.word(field)
				one.Raw = one.Value
				fields = append(fields, one)
			}
		}
		return fields, len(fields) != 1 || fields[0].Value != w.Value
	}
	if _, bare := arg.Parts[0].(*syntax.ParamExp); bare && !w.Output && strings.Contains(w.Least, " ") {
		for field := range strings.FieldsSeq(w.Least) {
			fields = append(fields, literal(field).unquoted())
		}
		return fields, true
	}
	return []Word{w}, false
}

// bind gives a script its $0, $1 and so on.
func (s *script) bind(args []Word) {
	s.args = args
	for i, arg := range args {
		s.vars[strconv.Itoa(i)] = arg
	}
}

// escape returns the glob that matches only s, also between brackets.
func escape(s string) string {
	var b strings.Builder
	for i := range len(s) {
		if strings.IndexByte(`\*?[]!^-`, s[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

// Unescape returns the name that a glob spells, and whether it has a wildcard.
func Unescape(pattern string) (name string, glob bool) { return unescape(pattern, false) }

// unescape drops the backslashes that quote, and looks for wildcards.
func unescape(s string, quoted bool) (value string, glob bool) {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s) && (!quoted || strings.IndexByte("$`\"\\", s[i+1]) >= 0):
			i++
		case quoted:
		case c == '*' || c == '?' || c == '[':
			glob = true
		}
		b.WriteByte(s[i])
	}
	return b.String(), glob
}

// bareSlashes drops the backslash before a slash, so that a glob can be cut at each.
func bareSlashes(pattern string) string {
	if !strings.Contains(pattern, `\/`) {
		return pattern
	}
	return strings.NewReplacer(`\\`, `\\`, `\/`, "/").Replace(pattern)
}

// unquoted returns w as a bare $name expands it: its wildcards count, however they were quoted.
func (w Word) unquoted() Word {
	if _, glob := Unescape(w.Least); glob {
		w.Glob, w.Pattern, w.LeastPattern = true, bareSlashes(w.Value), bareSlashes(w.Least)
	}
	return w
}
