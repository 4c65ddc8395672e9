package jsonfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/tailscale/hujson"
)

// A Warning is about an unknown Key.
type Warning struct {
	Fault *Error
	Key   string
}

// maxWarnings keeps a file full of unknown keys from flooding the terminal.
const maxWarnings = 20

// unknown deals with a key that the struct t lacks. A likely mistake is an
// error, since the rule that it was meant to be would otherwise be lost.
func (d *Decoder) unknown(m hujson.ObjectMember, t reflect.Type, isRule bool) error {
	key := keyOf(m)
	var keys []string
	for _, f := range d.fieldsOf(t) {
		keys = append(keys, f.Key)
	}
	shared := d.Shared && t == d.root
	hint := DidYouMean(key, keys)
	// Plain words such as "allow" are too common to tell where they were meant to go.
	if hint == "" && (!shared || key != strings.ToLower(key) || m.Value.Value.Kind() == '{') {
		path := locate(key, t)
		if path == "" && key != strings.ToLower(key) {
			path = locate(key, d.root)
		}
		if path != "" {
			hint = fmt.Sprintf("it belongs at %q", path)
		}
	}
	e := d.doc.errorf(m.Name.StartOffset, hint, "unknown key %.80q", key)
	switch {
	case shared && hint == "":
	case !shared && (hint != "" || isRule):
		return e
	case len(d.Warnings) < maxWarnings:
		d.Warnings = append(d.Warnings, Warning{e, key})
	}
	return nil
}

// locate returns the dotted path of key within t, or "". It does not look into lists.
// Every start does this for the agent's own keys, so it reads only the key of each field, where [Fields] reads every tag.
func locate(key string, t reflect.Type) string {
	for f := range t.Fields() {
		own, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if own != "" && strings.EqualFold(own, key) {
			return own
		}
		if inner, _ := Unwrap(f.Type); inner.Kind() == reflect.Struct && (own != "" || f.Anonymous) {
			if path := locate(key, inner); path != "" {
				return strings.TrimPrefix(own+"."+path, ".")
			}
		}
	}
	return ""
}

// DidYouMean returns a hint that names the choice that word is a near miss of, or "".
func DidYouMean(word string, choices []string) string {
	if len(word) > 100 {
		return ""
	}
	best, least := "", len(word)+1
	word = fold(word)
	for _, choice := range choices {
		want := fold(choice)
		limit := max(2, len(want)/4)
		if len(want) <= 5 && !slices.Equal(letters(word), letters(want)) {
			limit = 1 // two edits turn most short words into others
		}
		if distance := levenshtein.ComputeDistance(word, want); distance <= limit && distance < least {
			best, least = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("did you mean %q?", best)
}

func fold(s string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_- ", r) {
			return -1
		}
		return r
	}, strings.ToLower(s))
}

func letters(s string) []rune { return slices.Sorted(slices.Values([]rune(s))) }
