package jsonfile

import (
	"testing"

	"github.com/tailscale/hujson"
)

func TestDeleteFuncKeepsTheRest(t *testing.T) {
	for before, after := range map[string]string{
		`[1, 0]`:                   `[1]`,
		`[1, 0,]`:                  `[1,]`,
		`[0, 1]`:                   `[ 1]`,
		"[1, // one\n 0\n]":        "[1 // one\n]",
		"[\n// about it\n0, 1]":    "[\n// about it\n 1]",
		"[1, // one\n 0]":          "[1 // one\n]",
		"[\r\n  1,\r\n  0\r\n]":    "[\r\n  1\r\n]",
		"[\n 0\n]":                 "[]",
		`{"a": 0, "b": 1, "c": 0}`: `{ "b": 1}`,
		"[0 /* stays */, 1]":       "[ /* stays */ 1]",
	} {
		doc, err := Parse("test", []byte(`{"x": `+before+"}\n"))
		if err != nil {
			t.Fatal(err)
		}
		emptied := DeleteFunc(doc.Find("x"), func(v *hujson.Value) bool { return Literal(v) == "0" })
		if got := string(doc.Bytes()); got != `{"x": `+after+"}\n" || emptied != (after == "[]") {
			t.Errorf("%q became %q, emptied %v", before, got, emptied)
		}
	}
}
