package secrets

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dlclark/regexp2"

	"sbx/profile"
)

const (
	// maxMatches bounds the secrets in one file, since every response is searched for each.
	maxMatches   = 256
	matchTimeout = 2 * time.Second
	jwtPattern   = `(eyJ[\w-]+\.[\w-]+\.[\w-]*)`
)

// A span is where a secret lies, in bytes.
type span struct{ start, end int }

// find returns the places in text that m masks.
func find(m profile.Mask, text string) ([]span, error) {
	if m.Extract != "" || m.JWT && m.File.Base != "" {
		return extract(cmp.Or(m.Extract, jwtPattern), text)
	}
	// An editor's byte order mark and last line break are no part of a token.
	padding := func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }
	at := span{len(text) - len(strings.TrimLeftFunc(text, padding)), len(strings.TrimRightFunc(text, padding))}
	if at.start >= at.end {
		return nil, nil
	}
	return []span{at}, nil
}

// extract returns the first group of every match.
func extract(pattern, text string) ([]span, error) {
	re, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil {
		return nil, fmt.Errorf("extract: %w", err)
	}
	if len(re.GetGroupNumbers()) < 2 {
		return nil, errors.New("extract needs a group, in parentheses, around the secret")
	}
	// The engine counts named groups last, so its first might not be JavaScript's.
	if names := re.GetGroupNames(); names[1] == "1" && names[len(names)-1] != strconv.Itoa(len(names)-1) {
		return nil, errors.New("extract cannot have both named and unnamed groups")
	}
	re.MatchTimeout = matchTimeout
	// The engine counts characters.
	var offsets []int
	for i := range text {
		offsets = append(offsets, i)
	}
	offsets = append(offsets, len(text))

	var spans []span
	match, err := re.FindStringMatch(text)
	for ; match != nil && err == nil; match, err = re.FindNextMatch(match) {
		if g := match.GroupByNumber(1); g.Length > 0 {
			spans = append(spans, span{offsets[g.Index], offsets[g.Index+g.Length]})
		}
		if len(spans) > maxMatches {
			return nil, fmt.Errorf("extract matches more than %d times", maxMatches)
		}
	}
	if err != nil { // which quotes the text
		return nil, fmt.Errorf("extract did not finish within %v", matchTimeout)
	}
	return spans, nil
}
