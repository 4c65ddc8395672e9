// Package listing remembers what a search found in each directory of a large tree, so that the next search
// lists only those that have changed. It asks the file system about every one, and so is never out of date.
package listing

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sbx/internal/fspath"
)

// A Dir is what was kept of one directory.
type Dir struct {
	Stamp Stamp
	// Total counts its entries, of which Entries are those that matter to the search.
	Total   int
	Entries []Entry
}

// An Entry is a name in a Dir.
type Entry struct {
	fspath.Entry
	// Below is nil unless the search went into it.
	Below *Dir
}

// header starts a record, and ends in the version of its format. Any other is passed over, and replaced.
const header = "sbx listing 1\n"

// maxAge is how long a record is kept once it is no longer written. One that is still of use is then made again.
const maxAge = 30 * 24 * time.Hour

// Load returns the record at path, or nil if there is none that is whole.
func Load(path string) *Dir {
	data, _ := os.ReadFile(path) // most searches have none
	rest, ok := strings.CutPrefix(string(data), header)
	if !ok {
		return nil
	}
	r := reader{text: rest}
	if top := r.dir(); !r.damaged && r.text == "" {
		return top
	}
	return nil
}

// Save replaces the record at path. A failure only leaves the next search its whole work.
func (d *Dir) Save(path string) {
	dir := filepath.Dir(path)
	_ = os.MkdirAll(dir, 0o700)
	others, _ := fspath.ReadDir(dir)
	for _, e := range others {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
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
	for _, n := range [...]uint64{d.Stamp.device, d.Stamp.inode, d.Stamp.changed, uint64(d.Total), uint64(len(d.Entries))} {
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

func (r *reader) dir() *Dir {
	d := &Dir{Stamp: Stamp{r.number(), r.number(), r.number()}, Total: int(r.number())}
	d.Entries = make([]Entry, r.length())
	for i := range d.Entries {
		e, n := &d.Entries[i], r.length()
		e.Name, r.text = r.text[:n], r.text[n:]
		if e.Kind = fspath.Kind(r.number()); r.number() != 0 {
			e.Below = r.dir()
		}
	}
	return d
}
