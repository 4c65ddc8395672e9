// Package listing remembers what a search found in each directory of a large tree, so that the next search
// lists only those that have changed. It is never out of date: it asks the file system about every directory,
// but for those of which the kernel has been telling this process, as it can a keeper or a searcher on Linux.
package listing

import (
	"sync/atomic"

	"sbx/internal/fspath"
)

// A Dir is what was kept of one directory.
type Dir struct {
	// Total counts its entries, of which Entries are those that matter to the search.
	Total   int
	Entries []Entry

	stamp stamp
	// filter is the ID of the Filter that picked the Entries.
	filter uint64
	parent *Dir
	// watchedAs is 0 unless the kernel tells of its changes. stirred is set if it may have changed since it was last asked.
	watchedAs handle
	stirred   bool
	// barren is never set in the parent of a Dir that lacks it, except in the course of a search.
	barren atomic.Bool
}

// An Entry is a name in a Dir.
type Entry struct {
	fspath.Entry
	// Below is nil unless the search went into it.
	Below *Dir
}

// A Filter picks the entries of a directory that matter to a search. Two that have the same ID pick the same.
type Filter struct {
	ID    uint64
	Picks func(fspath.Entry) bool
}

// Enter returns the Dir of one of d's entries.
func (d *Dir) Enter(e *Entry) *Dir {
	if e.Below == nil {
		e.Below = &Dir{parent: d}
	}
	return e.Below
}

// Revisit keeps later searches from passing over d, or over a directory that leads to it, although nothing has changed there.
func (d *Dir) Revisit() {
	for d != nil && d.barren.Swap(false) {
		d = d.parent
	}
}

// each calls f for d, which may be nil, and for all beneath it.
func (d *Dir) each(f func(*Dir)) {
	if d != nil {
		f(d)
		for _, e := range d.Entries {
			e.Below.each(f)
		}
	}
}

func (d *Dir) stir() {
	d.stirred = true
	d.Revisit()
}
