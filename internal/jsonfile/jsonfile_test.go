package jsonfile

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
)

type sample struct {
	Names []At[string]      `json:"names"`
	On    bool              `json:"on"`
	Port  uint16            `json:"port" max:"65535"`
	Mode  string            `json:"mode" enum:"deny,mask"`
	Map   map[string]string `json:"map"`
	Rules []struct {
		Path OneOrMore `json:"path" is:"main"`
	} `json:"rules"`
}

func decode(text string) (sample, error) {
	var s sample
	doc, err := Parse("f", []byte(text))
	if err == nil {
		err = new(Decoder).Decode(doc, &s)
	}
	return s, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "{\n\"names\": [\"é\",\n\"a//[b\\\"\"]\n}\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := sample{Names: []At[string]{{"é", 2}, {`a//[b"`, 3}}}
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM":             "\ufeff" + clean,
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"trailing commas": strings.Replace(clean, "]\n", ",],\n", 1),
		"comments":        "/* " + strings.Repeat("[", 99) + " */" + clean + "// it's \"caf\xe9 " + strings.Repeat("{", 99),
	} {
		if got, err := decode(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestTheReplacementCharacterIsText(t *testing.T) {
	const clean = "{\"map\": {\"caf\ufffd\": \"\ufffd\\uFFFD\"}}"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, utf16, clean + "// caf\xe9", "\ufeff" + clean + "// caf\xe9"} {
		if got, err := decode(text); err != nil || got.Map["caf\ufffd"] != "\ufffd\ufffd" {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                "f: the file is empty | write {}",
		"[]":                                 "f:1: the top level must be an object",
		"{\n\"on\": true\n\"port\": 1}":      "f:3: invalid JSON: invalid character '\"' after object value (expecting ',' or '}') | look for a missing comma",
		"{\n\"on\": true":                    "f:2: invalid JSON: parsing object after value: unexpected EOF | the file ends too soon",
		"hvs.secret":                         "f:1: invalid JSON: not a valid string, number, true or false | keys and strings",
		"{\"on\": true,\n\"on\": false}":     `f:2: duplicate key "on" | merge it with the one on line 1`,
		`{"map": {"a": "", "\u0061": ""}}`:   `f:1: duplicate key "a"`,
		`{"on": "true"}`:                     `f:1: "on" takes true or false, not a string | remove the quotes`,
		`{"names": "a"}`:                     `f:1: "names" takes an array, not a string | write ["a"]`,
		`{"names": [null]}`:                  `f:1: "names" takes a string, not null`,
		`{"names": [1]}`:                     `f:1: "names" takes a string, not 1`,
		"{\"names\": [\"caf\xe9\"]}":         `f:1: "names" holds bytes that are not UTF-8`,
		"{\"map\": {\"caf\xe9\": \"\"}}":     `f:1: "map" holds bytes that are not UTF-8`,
		`{"names": ["caf\udce9"]}`:           `f:1: "names" holds bytes that are not UTF-8`,
		`{"port": 65536}`:                    `f:1: "port" takes a whole number from 1 to 65535, not 65536`,
		`{"port": 1.5}`:                      `f:1: "port" takes a whole number`,
		`{"mode": "Deny"}`:                   `f:1: "mode" must be one of deny, mask, not "Deny" | did you mean "deny"?`,
		`{"nmaes": []}`:                      `f:1: unknown key "nmaes" | did you mean "names"?`,
		`{"rules": [{}]}`:                    `f:1: "rules" lacks the key "path"`,
		`{"rules": [{"path": "a", "z": 1}]}`: `f:1: unknown key "z"`,
		`{"x":` + strings.Repeat("[", 1<<20): "f:1: nested more than 64 levels deep",
		"{}" + strings.Repeat(" ", maxSize):  "f: larger than 4 MiB",
	} {
		_, err := decode(text)
		e, ok := errors.AsType[*Error](err)
		if !ok || !strings.HasPrefix(e.Error()+" | "+e.Hint, want) {
			t.Errorf("%.40q: got %#v (%v), want %s", text, e, err, want)
		}
	}
}

func TestAppend(t *testing.T) {
	for before, after := range map[string]string{
		"": "{\n  \"a\": {\n    \"b\": [\n      \"x\"\n    ]\n  }\n}\n",
		"{\r\n\t\"a\": {\"b\": [\r\n\t\t\"w\" // why\r\n\t]}\r\n}\r\n": "{\r\n\t\"a\": {\"b\": [\r\n\t\t\"w\", // why\r\n\t  \"x\"\r\n\t]}\r\n}\r\n",
		"{\"a\": {\"b\": [\"x\"]}} // there\n":                         "{\"a\": {\"b\": [\"x\"]}} // there\n",
		"{\"a\": []}":                                                  "",
		"{\"a\": {\"b\": [\"x\", \"\xe9\"]}} // \xe9\n":                "{\"a\": {\"b\": [\"x\", \"\xe9\"]}} // \xe9\n",
		"{broken": "",
	} {
		path := filepath.Join(t.TempDir(), "f.json")
		if before != "" {
			if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		err := Edit(path, func(d *Document) error { return d.Append([]string{"a", "b"}, hujson.String("x")) })
		if (err != nil) != (after == "") {
			t.Errorf("%q: %v", before, err)
		}
		if got, _ := os.ReadFile(path); err == nil && string(got) != after || err != nil && string(got) != before {
			t.Errorf("%q became %q", before, got)
		}
	}
}

// The depth check has to find strings and comments where the parser does.
func FuzzDecode(f *testing.F) {
	f.Add(`{"names": ["a\\"], /* [ */ "rules": ["b", {"path": ["c"]}], "port": 1,} // {`)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := decode(text)
		if _, ok := errors.AsType[*Error](err); err != nil && !ok {
			t.Errorf("%q: %#v names no file", text, err)
		}
		if _, err := hujson.Parse([]byte(text)); err == nil && tooDeep([]byte(text+strings.Repeat("[", maxDepth+1))) < 0 {
			t.Errorf("nesting after %q goes unseen", text)
		}
	})
}
