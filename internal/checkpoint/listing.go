package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
)

// attrsMark is no [Kind].
const attrsMark = '+'

// appendListing encodes a directory, whose entries are sorted by name. Each is
// its kind, name, mode, owner and group, then a file's size and hash, a
// directory's hash or a link's target. Numbers and lengths are varints. An entry
// with extended attributes has attrsMark and those before it.
func appendListing(b []byte, entries []Entry) []byte {
	for i := range entries {
		e := &entries[i]
		if e.Attrs != (Attrs{}) {
			b = appendText(append(b, attrsMark), e.Attrs.text())
		}
		b = appendText(append(b, byte(e.Kind)), e.Name)
		b = appendNumbers(b, uint64(e.Mode), uint64(e.uid), uint64(e.gid))
		switch e.Kind {
		case File:
			b = append(appendNumbers(b, uint64(e.Size)), e.Hash[:]...)
		case Dir:
			b = append(b, e.Hash[:]...)
		case Link:
			b = appendText(b, e.Target)
		}
	}
	return b
}

func parseListing(data []byte) (entries []Entry, ok bool) {
	for d := (decoder{rest: data}); len(d.rest) > 0; {
		var e Entry
		if d.rest[0] == attrsMark {
			d.take(1)
			e.Attrs = attrsOf(d.text())
		}
		e.Kind, e.Name = Kind(d.number()), string(d.text())
		e.Mode, e.uid, e.gid = uint32(d.number()), uint32(d.number()), uint32(d.number())
		switch e.Kind {
		case File:
			e.Size, e.Hash = int64(d.number()), d.hash()
		case Dir:
			e.Hash = d.hash()
		case Link:
			e.Target = string(d.text())
		case FIFO, Special, LeftOut, Unreadable, Untracked, Skipped:
		default:
			return nil, false
		}
		sorted := len(entries) == 0 || entries[len(entries)-1].Name < e.Name
		if d.failed || !sorted || e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") {
			return nil, false
		}
		entries = append(entries, e)
	}
	return entries, true
}

func appendText(b []byte, s string) []byte {
	return append(appendNumbers(b, uint64(len(s))), s...)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// A decoder yields zeros once its input has run out.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(n uint64) (b []byte) {
	if n > uint64(len(d.rest)) {
		d.rest, d.failed = nil, true
		return nil
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) number() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) text() []byte { return d.take(d.number()) }

func (d *decoder) hash() (h Hash) {
	copy(h[:], d.take(sha256.Size))
	return h
}
