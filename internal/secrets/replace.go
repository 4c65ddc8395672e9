package secrets

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

// A swap's two strings have the same length, so no declared length ever changes.
type swap struct{ from, to string }

// A Replacer swaps strings for others of the same length. The zero Replacer changes nothing.
type Replacer struct {
	swaps []swap // longest first
}

func (r Replacer) with(swaps ...swap) Replacer {
	all := slices.Clone(r.swaps)
	for _, s := range swaps {
		if !slices.ContainsFunc(all, func(known swap) bool { return known.from == s.from }) {
			all = append(all, s)
		}
	}
	slices.SortStableFunc(all, func(a, b swap) int { return cmp.Compare(len(b.from), len(a.from)) })
	return Replacer{all}
}

// And returns a Replacer that also swaps from for to, which is as long.
func (r Replacer) And(from, to string) Replacer { return r.with(swap{from, to}) }

// IsEmpty reports whether r changes nothing.
func (r Replacer) IsEmpty() bool { return len(r.swaps) == 0 }

// Longest returns the length of the longest string that r replaces.
func (r Replacer) Longest() int {
	if r.IsEmpty() {
		return 0
	}
	return len(r.swaps[0].from)
}

// Replace returns s with every swap made.
func (r Replacer) Replace(s string) string {
	b := []byte(s)
	r.overwrite(b, len(b))
	return string(b)
}

// Blank returns s without what r would replace.
func (r Replacer) Blank(s string) string {
	for _, w := range r.swaps {
		s = strings.ReplaceAll(s, w.from, "")
	}
	return s
}

// MatchesAnyCase reports whether s holds something to replace, in whatever case.
func (r Replacer) MatchesAnyCase(s string) bool {
	return slices.ContainsFunc(r.swaps, func(w swap) bool {
		return len(s) >= len(w.from) && strings.Contains(strings.ToLower(s), strings.ToLower(w.from))
	})
}

// overwrite makes the swaps that start before limit, and returns how much of b is settled.
func (r Replacer) overwrite(b []byte, limit int) (settled int) {
	// bytes.Index is several times slower for longer strings.
	const probe = 31
	settled = limit
	for _, s := range r.swaps {
		start := []byte(s.from[:min(probe, len(s.from))])
		for at := 0; ; at++ {
			i := bytes.Index(b[at:], start)
			at += i
			if i < 0 || at >= limit {
				break
			}
			if end := at + len(s.from); end <= len(b) && string(b[at:end]) == s.from {
				copy(b[at:], s.to)
				settled, at = max(settled, end), end-1
			}
		}
	}
	return settled
}

// undecided returns where the end of b starts that could, with more to come, be something to replace.
//
// Whoever gets a server to echo text sees what is held back. So only the first
// bytes are compared, or the secret could be found out one byte at a time.
func (r Replacer) undecided(b []byte) int {
	const compared = 3
	first := len(b)
	for _, s := range r.swaps {
		for at := len(b) - 1; at >= 0 && len(b)-at < len(s.from); at-- {
			if c := b[at]; (c <= ' ' || c == '"') && strings.IndexByte(s.from, c) < 0 {
				break
			}
			if n := min(compared, len(b)-at); string(b[at:at+n]) == s.from[:n] {
				first = min(first, at)
			}
		}
	}
	return first
}

// A Stream makes a Replacer's swaps across the borders of chunks.
type Stream struct {
	Replacer
	buf  []byte
	sent int // of buf
}

// Pass takes the next chunk, and returns all that need not wait for another.
// The result is valid until the next call. After the last chunk the Stream starts afresh.
func (s *Stream) Pass(chunk []byte, last bool) []byte {
	s.buf = append(append(s.buf[:0], s.buf[s.sent:]...), chunk...)
	limit := len(s.buf)
	if !last {
		limit = s.undecided(s.buf)
	}
	s.sent = s.overwrite(s.buf, limit)
	return s.buf[:s.sent]
}

// Reader returns src with every swap made. If src fails, what was held back is dropped.
func (r Replacer) Reader(src io.Reader) io.Reader {
	if r.IsEmpty() {
		return src
	}
	return &reader{stream: Stream{Replacer: r}, src: src}
}

type reader struct {
	stream Stream
	src    io.Reader
	ready  []byte
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.src.Read(p)
		r.ready = r.stream.Pass(p[:n], r.err == io.EOF) //nolint:errorlint // the end is never wrapped
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	if len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

// reflections returns a swap for each way in which a server is likely to quote value.
func reflections(value, fake string) []swap {
	swaps := []swap{{value, fake}, {hex.EncodeToString([]byte(value)), hex.EncodeToString([]byte(fake))}}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			swaps = append(swaps, swap{base64Within(encoding, value, offset), base64Within(encoding, fake, offset)})
		}
	}
	query := url.QueryEscape(value)
	strict := strings.ReplaceAll(query, "+", "%20")
	for _, escaped := range []string{query, strict, strings.ReplaceAll(strict, "%2F", "/"), url.PathEscape(value)} {
		swaps = append(swaps, swap{escaped, percentEncode(fake, (len(escaped)-len(value))/2)})
	}
	quoted, _ := json.Marshal(value) // a string cannot fail
	inJSON := string(quoted[1 : len(quoted)-1])
	plainJSON := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(inJSON)
	for _, escaped := range []string{inJSON, plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`), html.EscapeString(value)} {
		swaps = append(swaps, swap{escaped, fake + strings.Repeat("_", max(0, len(escaped)-len(fake)))})
	}
	return swaps
}

// base64Within returns the characters that s alone settles, where it follows offset other bytes.
func base64Within(encoding *base64.Encoding, s string, offset int) string {
	encoded := encoding.EncodeToString(append(make([]byte, offset), s...))
	return encoded[(offset*8+5)/6 : (offset+len(s))*8/6]
}

// percentEncode escapes the last n bytes of s, which makes it longer and leaves its meaning.
func percentEncode(s string, n int) string {
	encoded := []byte(s[:len(s)-n])
	for _, c := range []byte(s[len(s)-n:]) {
		encoded = fmt.Appendf(encoded, "%%%02X", c)
	}
	return string(encoded)
}
