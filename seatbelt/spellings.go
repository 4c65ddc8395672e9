package seatbelt

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Mac's volumes take many spellings of a name for one file.

// fold returns one spelling for all that may name the same file.
func fold(path string) string {
	path = strings.ToLower(strings.ToUpper(norm.NFC.String(path)))
	for _, l := range ligatures {
		for joined := range strings.SplitSeq(l.joined, "|") {
			path = strings.ReplaceAll(path, joined, l.letters)
		}
	}
	return path
}

// ligatures are the characters that fold to several ASCII letters: "conﬁg" opens "config".
// Where there are two, "|" stands between them.
var ligatures = [...]struct{ letters, joined string }{
	{"ss", "ß|ẞ"}, {"st", "ﬅ|ﬆ"}, {"ff", "ﬀ"}, {"fi", "ﬁ"}, {"fl", "ﬂ"}, {"ffi", "ﬃ"}, {"ffl", "ﬄ"},
}

// maxLigatureRun bounds the choices for a name such as "ffffffffffff".
const maxLigatureRun = 6

// spellings returns the expression for literal text.
func spellings(s string, r reach) string {
	if r == narrow || !utf8.ValidString(s) {
		return escape(s)
	}
	var b strings.Builder
	runes := []rune(s)
	if composed := norm.NFC.String(s); norm.NFD.String(composed) == s {
		runes = []rune(composed) // each of whose characters also matches its parts
	}
	for start, end := 0, 1; start < len(runes); end++ {
		joined := end < len(runes) && end-start < maxLigatureRun && ligature(runes[end-1:end+1]) != ""
		if !joined {
			b.WriteString(runSpellings(runes[start:end]))
			start = end
		}
	}
	return b.String()
}

func ligature(letters []rune) string {
	for _, l := range ligatures {
		if strings.EqualFold(l.letters, string(letters)) {
			return l.joined
		}
	}
	return ""
}

func runSpellings(run []rune) string {
	if len(run) == 0 {
		return ""
	}
	choices := []string{runeSpellings(run[0]) + runSpellings(run[1:])}
	for n := 2; n <= len(run); n++ {
		if l := ligature(run[:n]); l != "" {
			choices = append(choices, either(strings.Split(l, "|"))+runSpellings(run[n:]))
		}
	}
	return either(choices)
}

func runeSpellings(c rune) string {
	var ascii string
	var choices []string
	for folded := unicode.SimpleFold(c); ; folded = unicode.SimpleFold(folded) {
		for _, form := range []string{string(folded), norm.NFD.String(string(folded))} {
			if len(form) == 1 && unicode.IsLetter(rune(form[0])) {
				ascii = strings.ToLower(form) + strings.ToUpper(form)
			} else if !slices.Contains(choices, escape(form)) {
				choices = append(choices, escape(form))
			}
		}
		if folded == c {
			break
		}
	}
	if ascii != "" {
		choices = slices.Insert(choices, 0, "["+ascii+"]")
	}
	return either(choices)
}
