package listing

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/cleanup"
	"sbx/internal/fspath"
)

// header starts a record, and ends in the version of its format. Any other is passed over, and replaced.
const header = "sbx listing 2\n"

// maxAge is how long a record is kept once it is no longer written. One that is still of use is then made again.
const maxAge = 30 * 24 * time.Hour

// load returns the record at path, or nil if there is none that is whole.
func load(path string) *Dir {
	data, _ := os.ReadFile(path) // most searches have none
	rest, ok := strings.CutPrefix(string(data), header)
	if !ok {
		return nil
	}
	r := reader{text: rest}
	if top := r.dir(nil); !r.damaged && r.text == "" {
		return top
	}
	return nil
}

// save replaces the record at path. A failure only leaves the next search its whole work.
func (d *Dir) save(path string) {
	dir := filepath.Dir(path)
	_ = os.MkdirAll(dir, 0o700)
	cleanup.RemoveOlder(dir, maxAge)
	f, err := os.CreateTemp(dir, ".new")
	if err != nil {
		return
	}
	defer os.Remove(f.Name())
	// After a crash, a record with zeros in it could still be well formed.
	if _, err = f.Write(d.append([]byte(header))); err == nil {
		err = f.Sync()
	}
	if f.Close() == nil && err == nil {
		_ = os.Rename(f.Name(), path)
	}
}

func (d *Dir) append(b []byte) []byte {
	for _, n := range [...]uint64{d.stamp.device, d.stamp.inode, d.stamp.changed, d.filter, uint64(d.Total), uint64(len(d.Entries))} {
		b = binary.AppendUvarint(b, n)
	}
	for _, e := range d.Entries {
		b = append(binary.AppendUvarint(b, uint64(len(e.Name))), e.Name...)
		if b = append(b, byte(e.Kind)); e.Below == nil {
			b = append(b, 0)
		} else {
			b = e.Below.append(append(b, 1))
		}
	}
	return b
}

// A reader yields zeros once it is damaged. Names are cut from its text, and need no memory of their own.
type reader struct {
	text    string
	damaged bool
	dirs    []Dir
	entries []Entry
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint([]byte(r.text[:min(len(r.text), binary.MaxVarintLen64)]))
	if size <= 0 {
		r.text, r.damaged = "", true
		return 0
	}
	r.text = r.text[size:]
	return n
}

// length reads a count of things that each take a byte at least.
func (r *reader) length() int {
	n := r.number()
	if n > uint64(len(r.text)) {
		r.text, r.damaged = "", true
		return 0
	}
	return int(n)
}

// cut takes n items off a slab, which is cheaper than an allocation for each directory.
func cut[T any](slab *[]T, n int) []T {
	if len(*slab) < n {
		*slab = make([]T, max(n, 512))
	}
	items := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return items
}

func (r *reader) dir(parent *Dir) *Dir {
	d := &cut(&r.dirs, 1)[0]
	d.parent, d.stamp, d.filter, d.Total = parent, stamp{r.number(), r.number(), r.number()}, r.number(), int(r.number())
	d.Entries = cut(&r.entries, r.length())
	for i := range d.Entries {
		e, n := &d.Entries[i], r.length()
		e.Name, r.text = r.text[:n], r.text[n:]
		if e.Kind = fspath.Kind(r.number()); r.number() != 0 {
			e.Below = r.dir(d)
		}
	}
	return d
}
