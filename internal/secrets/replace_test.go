package secrets

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

func TestChunkBordersMakeNoDifference(t *testing.T) {
	r := Replacer{}.And("secret-one", "PLACEHOLD1").And("secret-one, and a longer \"one\" that starts like it", strings.Repeat("X", 50)).And("two two two", "PLACEHOLD22")
	words := []string{r.swaps[0].from, "secret-one", "two two two", "secret-", "sec", "s", "two ", "\n", "x"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var text, got string
		for range random.IntN(8) {
			text += words[random.IntN(len(words))]
		}
		s := Stream{Replacer: r}
		for rest := text; rest != ""; {
			n := 1 + random.IntN(len(rest))
			got, rest = got+string(s.Pass([]byte(rest[:n]), n == len(rest))), rest[n:]
		}
		bytewise, _ := io.ReadAll(r.Reader(iotest.OneByteReader(strings.NewReader(text))))
		if want := r.Replace(text); got != want || string(bytewise) != want || strings.Contains(got, "secret-one") {
			t.Fatalf("%q: got %q and %q, want %q", text, got, bytewise, want)
		}
	}
}

func TestWhatIsHeldBack(t *testing.T) {
	r := Replacer{}.And(token, placeholder(token))
	for chunk, want := range map[string]string{
		"data: ghp_01\n\n": "data: ghp_01\n\n", "hello": "hello",
		// A right and a wrong guess look the same.
		"x " + token[:12]: "x ", "x ghp_wrongguess": "x ",
	} {
		if got := (&Stream{Replacer: r}).Pass([]byte(chunk), false); string(got) != want {
			t.Errorf("%q: %q went on", chunk, got)
		}
	}
	if got, _ := io.ReadAll(r.Reader(io.MultiReader(strings.NewReader(token[:30]), iotest.ErrReader(io.ErrUnexpectedEOF)))); len(got) > 0 {
		t.Errorf("a cut body gave %q", got)
	}
}

func TestReflections(t *testing.T) {
	const value = `wJal/rXU+tn "FEMI" <K7&MDENG>=`
	fake := placeholder(value)
	r := Replacer{}.with(reflections(value, fake)...)
	for _, s := range r.swaps {
		if len(s.from) != len(s.to) {
			t.Errorf("%q and %q differ in length", s.from, s.to)
		}
	}
	if got, _ := url.QueryUnescape(r.Replace(url.QueryEscape(value))); got != fake {
		t.Errorf("in a query: %q", got)
	}
	if quoted, _ := json.Marshal(value); !strings.HasPrefix(r.Replace(string(quoted)), `"`+fake) {
		t.Errorf("in JSON: %s", r.Replace(string(quoted)))
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		got, err := base64.StdEncoding.DecodeString(r.Replace(base64.StdEncoding.EncodeToString([]byte(user + value))))
		if err != nil || !strings.Contains(string(got), fake[1:len(fake)-1]) {
			t.Errorf("in base64 after %q: %q, %v", user, got, err)
		}
	}
}
