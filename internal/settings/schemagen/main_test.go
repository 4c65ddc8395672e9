package main

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSchemaIsCurrent(t *testing.T) {
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(read(t, "docs/settings.schema.json"), want) {
		t.Error("docs/settings.schema.json is stale; run go generate ./internal/settings")
	}
}

func TestSchemaAgreesWithDecoder(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(read(t, "docs/settings.schema.json"), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		string(read(t, "profile/testdata/every-key.json")):                      true,
		`{"model": "x", "sandbox": {}}`:                                         true,
		`{"sandbox": {"filesystem": {"denyReed": []}}}`:                         false,
		`{"sandbox": {"filesystem": {"denyRead": "a"}}}`:                        false,
		`{"sandbox": {"filesystem": {"deny": [{"path": []}]}}}`:                 false,
		`{"sandbox": {"filesystem": {"deny": [{"access": "write"}]}}}`:          false,
		`{"sandbox": {"network": {"httpProxyPort": 65536}}}`:                    false,
		`{"sandbox": {"credentials": {"files": [{"path": "a", "mode": "x"}]}}}`: false,
		`{"sandbox": {"workspaces": {"/a": {"filesystem": {"denyRead": 1}}}}}`:  false,
	} {
		var instance any
		if err := json.Unmarshal([]byte(text), &instance); err != nil {
			t.Fatal(err)
		}
		doc, err := jsonfile.Parse("test", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		bySchema, byDecoder := resolved.Validate(instance), (&jsonfile.Decoder{Shared: true}).Decode(doc, new(settings.File))
		if (bySchema == nil) != valid || (byDecoder == nil) != valid {
			t.Errorf("%.80s: want valid = %v; the schema says %v, the decoder %v", text, valid, bySchema, byDecoder)
		}
	}
}

func TestEveryKeyIsDocumentedAndTested(t *testing.T) {
	manual, sample := string(read(t, "docs/settings.md")), string(read(t, "profile/testdata/every-key.json"))
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ, _ = jsonfile.Unwrap(typ); typ.Kind() {
		case reflect.Slice, reflect.Map:
			visit(typ.Elem())
		case reflect.Struct:
			for _, f := range jsonfile.Fields(typ) {
				if !strings.Contains(manual, "`"+f.Key+"`") && !strings.Contains(manual, "."+f.Key+"`") {
					t.Errorf("docs/settings.md lacks %s", f.Key)
				}
				if !strings.Contains(sample, `"`+f.Key+`":`) {
					t.Errorf("every-key.json lacks %s", f.Key)
				}
				visit(f.Type)
			}
		}
	}
	visit(reflect.TypeFor[settings.File]())
}
