// Schemagen writes the JSON Schema of a settings file to the path that it is given.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
	"sbx/profile"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: schemagen FILE")
	}
	data, err := generate()
	if err == nil {
		err = os.WriteFile(os.Args[1], data, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate() ([]byte, error) {
	presets, err := profile.Presets()
	if err != nil {
		return nil, err
	}
	root := object(reflect.TypeFor[settings.File]())
	root.Schema, root.Title = "https://json-schema.org/draft/2020-12/schema", "sbx settings"
	root.AdditionalProperties = nil // the rest is Claude Code's

	sandbox := root.Properties["sandbox"]
	names := sandbox.Properties["presets"].Items
	for _, preset := range presets {
		names.Enum = append(names.Enum, preset.Name)
	}
	// A workspace's section has the keys of "sandbox" itself.
	sandbox.Properties["workspaces"].AdditionalProperties = &jsonschema.Schema{Ref: "#/properties/sandbox", Not: &jsonschema.Schema{Required: []string{"workspaces"}}}
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

// value mirrors what jsonfile.Decoder accepts for the key f, or for one element of it.
func value(t reflect.Type, f jsonfile.Field) *jsonschema.Schema {
	t, _ = jsonfile.Unwrap(t)
	switch {
	case t == reflect.TypeFor[jsonfile.Unread]():
		return &jsonschema.Schema{}
	case t == reflect.TypeFor[jsonfile.OneOrMore]():
		return &jsonschema.Schema{Types: []string{"string", "array"}, Items: &jsonschema.Schema{Type: "string"}, MinItems: new(1)}
	}
	switch t.Kind() {
	case reflect.Struct:
		return object(t)
	case reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: value(t.Elem(), f)}
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: value(t.Elem(), f)}
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.String:
		s := &jsonschema.Schema{Type: "string"}
		for _, choice := range f.Enum {
			s.Enum = append(s.Enum, choice)
		}
		return s
	}
	return &jsonschema.Schema{Type: "integer", Minimum: new(1.0), Maximum: new(float64(f.Max))}
}

func object(t reflect.Type) *jsonschema.Schema {
	never := &jsonschema.Schema{Not: &jsonschema.Schema{}}
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: never}
	for _, f := range jsonfile.Fields(t) {
		s.Properties[f.Key] = value(f.Type, f)
		s.Properties[f.Key].Description = f.Doc
		s.PropertyOrder = append(s.PropertyOrder, f.Key)
		if f.Required {
			s.Required = append(s.Required, f.Key)
		} else {
			orNull(s.Properties[f.Key])
		}
		if f.Main {
			s.Type, s.Types = "", []string{"string", "object"}
		}
	}
	return s
}

// orNull lets a key be null, which leaves it unset.
func orNull(s *jsonschema.Schema) {
	if s.Type != "" {
		s.Type, s.Types = "", []string{s.Type}
	}
	if s.Types != nil {
		s.Types = append(s.Types, "null")
	}
	if s.Enum != nil {
		s.Enum = append(s.Enum, nil)
	}
}
