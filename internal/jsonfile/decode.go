package jsonfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// A Decoder fills structs whose fields are tagged as [Field] describes. A key whose value is null is unset.
type Decoder struct {
	// Shared says that the top level also holds other programs' keys. These are
	// passed over, with a warning only if one looks meant for us.
	Shared bool
	// QuotedBools accepts "true" and "false" as booleans.
	QuotedBools bool
	// Warnings collects the unknown keys that are no likely mistake for a known one.
	Warnings []Warning

	doc  *Document
	root reflect.Type
}

// Decode fills the struct that target points to. Its error is an *Error.
func (d *Decoder) Decode(doc *Document, target any) error {
	out := reflect.ValueOf(target).Elem()
	d.doc, d.root = doc, out.Type()
	return d.value(doc.root, out, Field{})
}

// DecodeAt is [Decoder.Decode] for the value at a path of keys, which must be there.
func (d *Decoder) DecodeAt(doc *Document, target any, keys ...string) error {
	out := reflect.ValueOf(target).Elem()
	d.doc, d.root = doc, reflect.TypeFor[struct{}]()
	return d.value(*doc.Find(keys...), out, Field{Key: keys[len(keys)-1]})
}

// value decodes the value of the key f, or one element of it.
func (d *Decoder) value(v hujson.Value, out reflect.Value, f Field) error {
	if _, ok := Unwrap(out.Type()); ok {
		out.Field(1).SetInt(int64(d.doc.line(v.StartOffset)))
		out = out.Field(0)
	}
	switch {
	case out.Type() == reflect.TypeFor[Unread]():
		return nil
	case out.Kind() == reflect.Struct:
		return d.object(v, out, f)
	case out.Kind() == reflect.Map:
		return d.mapping(v, out, f)
	case out.Kind() == reflect.Slice:
		return d.array(v, out, f)
	}
	return d.scalar(v, out, f)
}

func (d *Decoder) scalar(v hujson.Value, out reflect.Value, f Field) error {
	literal, _ := v.Value.(hujson.Literal)
	kind, s := v.Value.Kind(), literal.String()
	switch out.Kind() {
	case reflect.Bool:
		if s != "true" && s != "false" {
			return d.wrongType(v, f, "true or false", "")
		} else if kind == '"' && !d.QuotedBools {
			return d.wrongType(v, f, "true or false", "remove the quotes")
		}
		out.SetBool(s == "true")
	case reflect.String:
		switch {
		case kind != '"':
			return d.wrongType(v, f, "a string", "")
		case lostInDecoding(literal, s):
			return d.notUTF8(v, f)
		case f.Enum != nil && !slices.Contains(f.Enum, s):
			return d.doc.errorf(v.StartOffset, DidYouMean(s, f.Enum), "%q must be one of %s, not %.80q", f.Key, strings.Join(f.Enum, ", "), s)
		}
		out.SetString(s)
	default:
		n := literal.Float()
		if kind != '0' || n < 1 || n > float64(f.Max) || n != float64(int64(n)) {
			return d.wrongType(v, f, fmt.Sprintf("a whole number from 1 to %d", f.Max), "")
		}
		out.Set(reflect.ValueOf(int64(n)).Convert(out.Type()))
	}
	return nil
}

func (d *Decoder) array(v hujson.Value, out reflect.Value, f Field) error {
	array, ok := v.Value.(*hujson.Array)
	oneOrMore := out.Type() == reflect.TypeFor[OneOrMore]()
	switch {
	case oneOrMore && v.Value.Kind() == '"':
		array = &hujson.Array{Elements: []hujson.Value{v}}
	case oneOrMore && (!ok || len(array.Elements) == 0):
		return d.wrongType(v, f, "a string or an array of at least one", "")
	case v.Value.Kind() == '"':
		return d.wrongType(v, f, "an array", fmt.Sprintf("write [%.80s]", []byte(v.Value.(hujson.Literal))))
	case !ok:
		return d.wrongType(v, f, "an array", "")
	}
	out.Set(reflect.MakeSlice(out.Type(), len(array.Elements), len(array.Elements)))
	for i, element := range array.Elements {
		if err := d.value(element, out.Index(i), f); err != nil {
			return err
		}
	}
	return nil
}

func (d *Decoder) mapping(v hujson.Value, out reflect.Value, f Field) error {
	object, ok := v.Value.(*hujson.Object)
	if !ok {
		return d.wrongType(v, f, "an object", "")
	}
	out.Set(reflect.MakeMap(out.Type()))
	seen := map[string]int{}
	for _, m := range object.Members {
		if !utf8.Valid(m.Name.Value.(hujson.Literal)) {
			return d.notUTF8(m.Name, f)
		}
		if err := d.once(m, seen); err != nil {
			return err
		}
		if isNull(&m.Value) {
			continue
		}
		element := reflect.New(out.Type().Elem()).Elem()
		if err := d.value(m.Value, element, Field{Key: keyOf(m)}); err != nil {
			return err
		}
		out.SetMapIndex(reflect.ValueOf(keyOf(m)), element)
	}
	return nil
}

func (d *Decoder) object(v hujson.Value, out reflect.Value, f Field) error {
	fields := d.fieldsOf(out.Type())
	main := slices.IndexFunc(fields, func(f Field) bool { return f.Main })
	object, ok := v.Value.(*hujson.Object)
	switch {
	case main >= 0 && v.Value.Kind() == '"':
		return d.value(v, out.FieldByIndex(fields[main].Index), f)
	case main >= 0 && !ok:
		return d.wrongType(v, f, "a string or an object", "")
	case !ok:
		return d.wrongType(v, f, "an object", "")
	}
	seen := map[string]int{}
	for _, m := range object.Members {
		key := keyOf(m)
		if isNull(&m.Value) {
			continue
		}
		i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key })
		if i < 0 {
			if err := d.unknown(m, out.Type(), main >= 0); err != nil {
				return err
			}
			continue
		}
		if err := d.once(m, seen); err != nil {
			return err
		}
		if err := d.value(m.Value, out.FieldByIndex(fields[i].Index), fields[i]); err != nil {
			return err
		}
	}
	for _, field := range fields {
		if field.Required && seen[field.Key] == 0 {
			return d.doc.errorf(v.StartOffset, "", "%q lacks the key %q", f.Key, field.Key)
		}
	}
	return nil
}

// knownFields has the [Fields] of each type that has been met. Reading the tags takes longer than the rest of decoding does.
var knownFields sync.Map

func (*Decoder) fieldsOf(t reflect.Type) []Field {
	fields, known := knownFields.Load(t)
	if !known {
		fields, _ = knownFields.LoadOrStore(t, Fields(t))
	}
	return fields.([]Field)
}

// once refuses a repeated key: programs disagree on which of the two counts.
func (d *Decoder) once(m hujson.ObjectMember, seen map[string]int) error {
	key := keyOf(m)
	if line := seen[key]; line != 0 {
		return d.doc.errorf(m.Name.StartOffset, fmt.Sprintf("merge it with the one on line %d", line), "duplicate key %.80q", key)
	}
	seen[key] = d.doc.line(m.Name.StartOffset)
	return nil
}

func (d *Decoder) wrongType(v hujson.Value, f Field, want, hint string) error {
	return d.doc.errorf(v.StartOffset, hint, "%q takes %s, not %s", f.Key, want, describe(v.Value))
}

// lostInDecoding reports whether s has a U+FFFD that the literal does not spell,
// which stands for an invalid byte or for half a surrogate pair.
func lostInDecoding(literal hujson.Literal, s string) bool {
	n, raw := strings.Count(s, "\ufffd"), string(literal)
	return n > 0 && n > strings.Count(raw, "\ufffd")+strings.Count(strings.ToLower(raw), `\ufffd`)
}

func (d *Decoder) notUTF8(v hujson.Value, f Field) error {
	return d.doc.errorf(v.StartOffset, "save the file as UTF-8", "%q holds bytes that are not UTF-8", f.Key)
}

// describe never quotes a string, which might be a secret.
func describe(v hujson.ValueTrimmed) string {
	switch v.Kind() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	}
	return fmt.Sprintf("%.40s", v)
}
