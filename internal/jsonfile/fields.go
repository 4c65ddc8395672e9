package jsonfile

import (
	"reflect"
	"strconv"
	"strings"
)

// An At is a value and the line that it was read from.
type At[T any] struct {
	Value T
	Line  int
}

// IsSet reports whether the file had the value.
func (a At[T]) IsSet() bool { return a.Line > 0 }

func (At[T]) isAt() {}

// Unwrap returns T if t is At[T].
func Unwrap(t reflect.Type) (reflect.Type, bool) {
	if t.Kind() == reflect.Struct && t.Implements(reflect.TypeFor[interface{ isAt() }]()) {
		return t.Field(0).Type, true
	}
	return t, false
}

// OneOrMore is written as a string or as an array of at least one.
type OneOrMore []string

// Unread accepts any value and keeps none of it.
type Unread struct{}

// A Field is a key of an object, as a struct field's tags describe it.
type Field struct {
	Key   string // json
	Index []int
	Type  reflect.Type
	// Doc (doc) is for people.
	Doc string
	// Enum (enum) lists the strings that are allowed.
	Enum []string
	// Max (max) bounds a number, which then starts at 1.
	Max int64
	// Required (is:"required") keys must be present.
	Required bool
	// Main (is:"short", or is:"main" if also required) is the key whose value
	// may stand for the whole object. Such an object is a rule, and takes no
	// unknown key: that might have been a condition.
	Main bool
}

// Fields lists the keys of a struct type, with those of embedded structs.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if key == "" {
			continue
		}
		is := f.Tag.Get("is")
		field := Field{Key: key, Index: f.Index, Type: f.Type, Doc: f.Tag.Get("doc")}
		field.Required, field.Main = is == "required" || is == "main", is == "short" || is == "main"
		if enum := f.Tag.Get("enum"); enum != "" {
			field.Enum = strings.Split(enum, ",")
		}
		field.Max, _ = strconv.ParseInt(f.Tag.Get("max"), 10, 64) // 0 if there is none
		fields = append(fields, field)
	}
	return fields
}
