package sweep

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
)

// mentions yields the offset of each "@" in a text, with each name that some agent may take it to import. The agents
// differ, and Claude Code looks at the pieces that Markdown's marks leave, so this errs towards too many.
func mentions(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for at := 0; at < len(text); at++ {
			skip := strings.IndexByte(text[at:], '@')
			if at += skip; skip < 0 {
				return
			} else if !startsWord(text[:at]) {
				continue
			}
			for _, word := range words(text[at+1:]) {
				for end, r := range word + " " {
					if end > 0 && endsName(r, word[end:]) && !yield(at, word[:end]) {
						return
					}
				}
			}
		}
	}
}

// startsWord reports whether what follows the text comes after a space, one of Markdown's marks or an escaped character.
func startsWord(text string) bool {
	last, size := utf8.DecodeLastRuneInString(text)
	return text == "" || unicode.IsSpace(last) || strings.ContainsRune("\ufeff*_~[]()>`|", last) || strings.HasSuffix(text[:len(text)-size], `\`)
}

// words returns the first word of a text as it stands and, if that differs, as Claude Code has it: with no comments, and with its escaped spaces.
func words(text string) []string {
	const spaces = " \t\r\n"
	plain := text
	if end := strings.IndexAny(text, spaces); end >= 0 {
		plain = text[:end]
	}
	found := []string{plain}
	if strings.Contains(plain, "<!--") || strings.HasSuffix(plain, `\`) {
		var word strings.Builder
		for text != "" && !strings.Contains(spaces, text[:1]) {
			if rest, ok := strings.CutPrefix(text, "<!--"); ok {
				_, text, _ = strings.Cut(rest, "-->")
				continue
			} else if strings.HasPrefix(text, `\ `) {
				text = text[1:]
			}
			word.WriteByte(text[0])
			text = text[1:]
		}
		found = append(found, word.String())
	}
	for i, word := range found {
		if len(word) > maxPath && !strings.Contains(word, "./") && !strings.Contains(word, "//") { // nothing would shorten it
			word = word[:maxPath]
		}
		if found[i] = word; !utf8.ValidString(word) {
			found[i], _ = textunicode.UTF8.NewDecoder().String(word) // it replaces what is wrong, as JavaScript does
		}
	}
	return found
}

const maxPath = 4096

// endsName reports whether a name may end before rest, which starts with r. ".env.example" does not mention ".env".
func endsName(r rune, rest string) bool {
	isPart := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	if strings.ContainsRune("._-", r) {
		next, _ := utf8.DecodeRuneInString(strings.TrimLeft(rest, string(r)))
		return !isPart(next) && next != '/'
	}
	return r != '/' && !isPart(r)
}
