package secrets

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strings"
)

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
