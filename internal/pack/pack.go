// Package pack carries a value between two processes of the same binary.
//
// Both sides know the type, so none is described: encoding/gob spends half a
// millisecond of every run on that. Strings keep their bytes, which
// encoding/json would not do for a path. Nothing that is stored may use this.
package pack

import (
	"encoding"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
)

// Marshal encodes v, which may hold booleans, integers, strings, slices, arrays,
// maps, pointers, structs of exported fields, and structs that marshal
// themselves. Anything else is a mistake in the program, and panics.
func Marshal[T any](v T) []byte { return Append(nil, v) }

// Append is [Marshal] to the end of b.
func Append[T any](b []byte, v T) []byte { return appendValue(b, reflect.ValueOf(&v).Elem()) }

func appendValue(b []byte, v reflect.Value) []byte {
	if cap(b)-len(b) < 64 { // append grows a large slice by too little at a time
		b = slices.Grow(b, 256+3*len(b))
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		return appendBool(b, v.Bool())
	case v.CanInt():
		return binary.AppendUvarint(b, uint64(v.Int()))
	case v.CanUint():
		return binary.AppendUvarint(b, v.Uint())
	case kind == reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())), v.String()...)
	case kind == reflect.Pointer:
		if b = appendBool(b, !v.IsNil()); !v.IsNil() {
			b = appendValue(b, v.Elem())
		}
	case kind == reflect.Slice || kind == reflect.Array:
		b = binary.AppendUvarint(b, uint64(v.Len()))
		for i := range v.Len() {
			b = appendValue(b, v.Index(i))
		}
	case kind == reflect.Map:
		b = binary.AppendUvarint(b, uint64(v.Len()))
		for entry := v.MapRange(); entry.Next(); {
			b = appendValue(appendValue(b, entry.Key()), entry.Value())
		}
	case isOpaque(v):
		data, err := v.Interface().(encoding.BinaryMarshaler).MarshalBinary()
		if err != nil {
			panic(err)
		}
		return append(binary.AppendUvarint(b, uint64(len(data))), data...)
	default:
		for i := range v.NumField() {
			if !v.Field(i).CanInterface() {
				panic("pack: " + v.Type().String() + " has an unexported field")
			}
			b = appendValue(b, v.Field(i))
		}
	}
	return b
}

func appendBool(b []byte, set bool) []byte {
	if set {
		return append(b, 1)
	}
	return append(b, 0)
}

// isOpaque reports whether the struct v hides its fields, as [net/netip.Addr] does.
func isOpaque(v reflect.Value) bool { return v.NumField() > 0 && !v.Field(0).CanInterface() }

// ErrDamaged means that data is not what [Marshal] made of the type.
var ErrDamaged = errors.New("a damaged message")

// Unmarshal decodes data into v. An empty slice or map comes back nil.
func Unmarshal[T any](data []byte, v *T) error {
	var decoded T
	d := decoder{rest: data, text: string(data)}
	if d.value(reflect.ValueOf(&decoded).Elem()); d.damaged || len(d.rest) > 0 {
		return ErrDamaged
	}
	*v = decoded
	return nil
}

// A decoder yields zeros once it is damaged.
type decoder struct {
	rest []byte
	// text is all of the data. Strings are cut from it, and need no memory of their own.
	text    string
	damaged bool
}

func (d *decoder) fail() { d.rest, d.damaged = nil, true }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// length reads a count of things that each take a byte at least.
func (d *decoder) length() int {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) string() string {
	n := d.length()
	start := len(d.text) - len(d.rest)
	d.rest = d.rest[n:]
	return d.text[start : start+n]
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(d.number() != 0)
	case v.CanInt():
		v.SetInt(int64(d.number()))
	case v.CanUint():
		v.SetUint(d.number())
	case kind == reflect.String:
		v.SetString(d.string())
	case kind == reflect.Pointer:
		if d.number() != 0 {
			v.Set(reflect.New(v.Type().Elem()))
			d.value(v.Elem())
		}
	case kind == reflect.Slice || kind == reflect.Array:
		n := d.length()
		if kind == reflect.Slice {
			v.Grow(n)
			v.SetLen(n)
		}
		for i := range v.Len() {
			d.value(v.Index(i))
		}
	case kind == reflect.Map:
		for i := range d.length() {
			if i == 0 {
				v.Set(reflect.MakeMap(v.Type()))
			}
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(value)
			v.SetMapIndex(key, value)
		}
	case isOpaque(v):
		if v.Addr().Interface().(encoding.BinaryUnmarshaler).UnmarshalBinary([]byte(d.string())) != nil {
			d.fail()
		}
	default:
		for i := range v.NumField() {
			d.value(v.Field(i))
		}
	}
}
