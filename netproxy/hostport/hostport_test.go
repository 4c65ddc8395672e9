package hostport

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for in, want := range map[string]string{
		"Example.COM.:443":       "example.com:443",
		"example.com":            "example.com:80",
		"bücher.example":         "xn--bcher-kva.example:80",
		"_srv.a-b.test:1":        "_srv.a-b.test:1",
		"[::1]":                  "[::1]:80",
		"[::ffff:127.0.0.1]:443": "127.0.0.1:443",

		"":                        "",
		"a..test":                 "",
		"a.test..":                "",
		"a.test\x00.allowed.test": "",
		"a\r\n.test":              "",
		"a b.test":                "",
		"user@a.test":             "",
		"127.1":                   "",
		"2130706433":              "",
		"0x7f000001":              "",
		"127.0.0.01":              "",
		"１２７.0.0.1":               "",
		"[fe80::1%lo]:80":         "",
		"::1":                     "",
		"a.test:0":                "",
		"a.test:080":              "",
		"a.test:+80":              "",
		"a.test:65536":            "",
		"a.test:":                 "",

		strings.Repeat("a", 64) + ".test": "",
	} {
		target, err := Parse(in, 80)
		if (err != nil) != (want == "") || err == nil && target.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %q", in, target, err, want)
		}
	}
}

func TestPattern(t *testing.T) {
	for _, c := range []struct{ pattern, match, miss string }{
		{"Example.com.", "example.com:1", "a.example.com:1"},
		{"api.example.com:443", "api.example.com:443", "api.example.com:80"},
		{"*.x.com", "a.b.x.com:1", "x.com:1"},
		{"*.x.com", "a.x.com:1", "ax.com:1"},
		{"*.bücher.example", "a.xn--bcher-kva.example:1", "a.bucher.example:1"},
		{"*:22", "10.0.0.1:22", "a.test:23"},
		{"[::1]", "[::1]:9", "[::2]:9"},
		{"[::1]:443", "[::1]:443", "[::1]:80"},
		{"10.0.0.0/8:5432", "[::ffff:10.1.2.3]:5432", "11.0.0.1:5432"},
		{"fd00::/8", "[fd00::1]:1", "a.test:1"},
		{"[fd00::/8]:443", "[fd00::1]:443", "[fd00::1]:80"},
	} {
		p, err := ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for s, want := range map[string]bool{c.match: true, c.miss: false} {
			target, err := Parse(s, 0)
			if err != nil || p.Match(target) != want {
				t.Errorf("%s against %s: want %v (%v)", c.pattern, s, want, err)
			}
		}
	}
	for _, bad := range []string{"", "https://a.test", "a.test/x", "a*.test", "*.*", "a.*", "*.0.0.1", "a.test:0"} {
		if _, err := ParsePattern(bad); err == nil {
			t.Errorf("ParsePattern(%q) succeeded", bad)
		}
	}
}

func FuzzParseIsIdempotent(f *testing.F) {
	for _, s := range []string{"A.test.:1", "[::1]:2", "ü.test", "1.2.3.4"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		first, err := Parse(s, 80)
		if err != nil {
			return
		}
		if second, err := Parse(first.String(), 0); err != nil || second != first {
			t.Fatalf("%q became %v, then %v (%v)", s, first, second, err)
		}
	})
}
