package sweep

import "testing"

// Claude Code 2.1.358 imports each name that is wanted here.
func TestMentions(t *testing.T) {
	for _, c := range []struct {
		text, name string
		want       bool
	}{
		{"@a", "a", true}, {"x\n@d/../a y", "d/../a", true}, {"**@a**", "a", true}, {"_@a_", "a", true}, {"[@a](b)", "a", true}, {"`x`@a", "a", true},
		{"@a#part", "a", true}, {`@a\ b`, "a b", true}, {"<!-- -->@a<!-- c -->b", "ab", true}, {"@a&b", "a&b", true}, {"@a\xff\xffb", "a\ufffd\ufffdb", true},
		{"me@a", "a", false}, {"@ a", "a", false}, {`"@a"`, "a", false}, {"@.env.example", ".env", false}, {"@a_b", "a", false}, {"@", "", false},
	} {
		got := false
		for at, name := range mentions(c.text) {
			got = got || name == c.name && c.text[at] == '@'
		}
		if got != c.want {
			t.Errorf("%q mentions %q: %v", c.text, c.name, got)
		}
	}
}
