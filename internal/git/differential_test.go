package git

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var rounds = flag.Int("rounds", 400, "how many random files to give to git")

// randomConfig mostly writes what git accepts, with the odd piece out of place.
func randomConfig(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	noise := func() string {
		return pick(" ", "\t", "\r", "\n", "\r\n", "\v", "\f", `"`, `\`, "\\\n", "[", "]", ".", "=", "#", ";", "-", "1", "_", "\ufeff", "\xef\xbb", "\xff")
	}
	var b strings.Builder
	add := func(s string) {
		if r.IntN(40) == 0 {
			b.WriteString(noise())
		}
		b.WriteString(s)
	}
	add(pick("", "", "\ufeff"))
	for range 1 + r.IntN(4) {
		if r.IntN(8) > 0 {
			add("[")
			add(pick("core", "Core", "a.B", "a.", ".a", "a..b", "1-", "credential"))
			add(pick("", "", ` ""`, ` "X.y"`, "\t\"a\\\"\\\\\\n]\"", "\r \"é #\""))
			add("]")
			add(pick("\n", "\r\n", " ", "", " ; [x]\n"))
		}
		for range r.IntN(3) {
			add(pick("", "\t", "# x = \\\n"))
			add(pick("hooksPath", "k", "K-1"))
			if r.IntN(6) > 0 {
				add(pick("=", " = ", "\t=\t"))
				for range r.IntN(5) {
					add(pick("v", "./a b", " ", "\t", "\r", `""`, `" a;#"`, "\\\n", "\\\r\n", `\n`, `\t`, `\b`, `\\`, `\"`, " # c \\", ";", "é", "[x]", "\v"))
				}
			}
			add(pick("\n", "\n", "\r\n"))
		}
	}
	return b.String()[:max(0, b.Len()-r.IntN(2))]
}

func TestRandomFilesParseAsInGit(t *testing.T) {
	dir, r := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	list := func(text string) (string, error) {
		cmd := gitCommand(dir, "config", "--list", "-z", "-f", "-")
		cmd.Stdin = strings.NewReader(text)
		out, err := cmd.Output()
		return string(out), err
	}
	normal := func(s string) string { return s }
	if out, _ := list("[a]b=c\td"); out == "a.b\nc d\x00" { // git before 2.45, for which Named has a second reading
		normal = strings.NewReplacer("\t", " ", "\r", " ").Replace
	}
	accepted := 0
	for range *rounds {
		text := randomConfig(r)
		out, gitErr := list(text)
		config, err := ParseConfig([]byte(text))
		if (err == nil) != (gitErr == nil) {
			t.Fatalf("%q: got %v, and git %v", text, err, gitErr)
		} else if err != nil {
			continue
		}
		accepted++
		var got, want bytes.Buffer
		for _, e := range config {
			got.WriteString(e.Key() + "\n" + e.Value + "\x00")
		}
		for variable := range strings.FieldsFuncSeq(out, func(c rune) bool { return c == 0 }) {
			if !strings.Contains(variable, "\n") {
				variable += "\ntrue"
			}
			want.WriteString(variable + "\x00")
		}
		if normal(got.String()) != normal(want.String()) {
			t.Fatalf("%q: got %q, and git %q", text, &got, &want)
		}
		if again, err := ParseConfig(config.Bytes()); err != nil || !slices.Equal(again, config) {
			t.Fatalf("%q came back as %q (%v)", text, config.Bytes(), err)
		}
	}
	if accepted < *rounds/3 || accepted > *rounds*9/10 {
		t.Errorf("git accepted %d of %d, which shows too little of one side", accepted, *rounds)
	}
}
