package shell

import (
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Fields splits one program and its arguments, and takes off their quotes. ok is false for a line that asks more of a shell.
func Fields(line string) (fields []string, ok bool) {
	var words []*syntax.Word
	plain := true
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return nil, false
		}
		for node := range syntax.Preorder(word) {
			switch node.(type) {
			case *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
			default:
				plain = false
			}
		}
		words = append(words, word)
	}
	if !plain {
		return nil, false
	}
	fields, err := expand.Fields(nil, words...)
	return fields, err == nil && len(fields) > 0
}
