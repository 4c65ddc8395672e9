package jsonfile

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// Bytes returns the document as it would be saved.
func (d *Document) Bytes() []byte { return d.root.Pack() }

// Find returns the value that keys lead to, or nil. Changing it changes the document.
func (d *Document) Find(keys ...string) *hujson.Value { return Member(&d.root, keys...) }

// Member is Find, from any value.
func Member(at *hujson.Value, keys ...string) *hujson.Value {
	for _, key := range keys {
		object, ok := at.Value.(*hujson.Object)
		if !ok {
			return nil
		}
		if at = member(object, key); at == nil {
			return nil
		}
	}
	return at
}

// Keys returns those of an object. Anything else has none, nil too.
func Keys(v *hujson.Value) (keys []string) {
	if v == nil {
		return nil
	}
	if object, ok := v.Value.(*hujson.Object); ok {
		for _, m := range object.Members {
			keys = append(keys, Literal(&m.Name))
		}
	}
	return keys
}

// Literal returns a string's text, or a number or boolean as written. It is "" for anything else, nil too.
func Literal(v *hujson.Value) string {
	if v == nil {
		return ""
	}
	literal, _ := v.Value.(hujson.Literal)
	return literal.String()
}

// AppendItem adds item, as indented JSON, to the array that keys lead to.
func AppendItem[T any](d *Document, keys []string, item T) error {
	var text bytes.Buffer
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	out.SetIndent(strings.Repeat("  ", len(keys)+1), "  ")
	if err := out.Encode(item); err != nil {
		return err
	}
	data := bytes.TrimSpace(text.Bytes())
	if d.crlf {
		data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	}
	return d.Append(keys, data)
}

// Default gives a key of the top level a value, unless it has one.
func (d *Document) Default(key string, value hujson.Literal) {
	if object := d.root.Value.(*hujson.Object); member(object, key) == nil {
		d.addMember(object, 0, key, value)
	}
}

// DeleteFunc removes from an array or object the values that drop picks, and keeps
// the comments before them. It reports whether that took the last.
func DeleteFunc(from *hujson.Value, drop func(*hujson.Value) bool) (emptied bool) {
	if from == nil {
		return false
	}
	switch v := from.Value.(type) {
	case *hujson.Array:
		return deleteItems(&v.Elements, &v.AfterExtra, drop, func(e *hujson.Value) (first, last *hujson.Value) { return e, e })
	case *hujson.Object:
		return deleteItems(&v.Members, &v.AfterExtra, drop, func(m *hujson.ObjectMember) (first, last *hujson.Value) { return &m.Name, &m.Value })
	}
	return false
}

func deleteItems[T any](items *[]T, closing *hujson.Extra, drop func(*hujson.Value) bool, ends func(*T) (first, last *hujson.Value)) bool {
	had := len(*items)
	for i := had - 1; i >= 0; i-- {
		first, value := ends(&(*items)[i])
		if !drop(value) {
			continue
		}
		next, comments := closing, bytes.TrimRight(first.BeforeExtra, " \t\r\n")
		if i+1 < len(*items) {
			after, _ := ends(&(*items)[i+1])
			next = &after.BeforeExtra
		} else if i > 0 {
			// On the last item, anything but nil stands for a trailing comma.
			_, before := ends(&(*items)[i-1])
			if value.AfterExtra == nil {
				comments, before.AfterExtra = slices.Concat([]byte(before.AfterExtra), comments), nil
			} else if before.AfterExtra == nil {
				before.AfterExtra = hujson.Extra{}
			}
		}
		if len(bytes.TrimSpace(comments)) > 0 && !bytes.HasPrefix(bytes.TrimLeft(*next, " \t\r"), []byte("\n")) {
			comments = append(slices.Clip(comments), '\n')
		}
		*next = slices.Concat(comments, []byte(value.AfterExtra), []byte(*next))
		*items = slices.Delete(*items, i, i+1)
	}
	if had == 0 || len(*items) > 0 || len(bytes.TrimSpace(*closing)) > 0 {
		return false
	}
	*closing = nil
	return true
}
