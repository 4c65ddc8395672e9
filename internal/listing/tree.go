package listing

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"sbx/internal/fspath"
	"sbx/internal/inputs"

	"golang.org/x/sys/unix"
)

// A Tree is what one search has listed. Many goroutines may use it, each on a Dir of its own.
type Tree struct {
	Top *Dir
	// record is the file that it is saved in, or "".
	record  string
	stamper *stamper
	// listed counts the listings that a new record would save.
	listed atomic.Int64
	// stamped is for [Tree.Stamped].
	stamped atomic.Int64
	// watcher is nil unless the Tree is one of those watched.
	watcher *watcher
	// lastUsed is the count of their searches at its last.
	lastUsed int
}

const (
	// WorthRecording is how many directories a search must have listed for a new record to pay.
	WorthRecording = 300
	// maxIdle is how many other searches a watched Tree outlasts, which allows for the few of each of a keeper's
	// policies. After that its globs have most likely left the settings, and others can use its marks.
	maxIdle = 16
)

// watched are the Trees that stay in memory. It is locked while one is in use.
var watched struct {
	sync.Mutex
	trees []*Tree
	// searches counts the uses of all.
	searches int
}

// Open begins a search from the record at that path, if there is one. With "", nothing is recorded.
func Open(record string) *Tree {
	t := &Tree{record: record, stamper: newStamper()}
	if record != "" {
		t.Top = load(record)
	}
	if t.Top == nil {
		t.Top = &Dir{}
	}
	return t
}

// OpenWatched is [Open] for a search that this process will repeat. It keeps the Tree in memory, and has the kernel tell of changes to it.
func OpenWatched(record string) *Tree {
	watched.Lock()
	watched.searches++
	var t *Tree
	watched.trees = slices.DeleteFunc(watched.trees, func(old *Tree) bool {
		keeps := watched.searches-old.lastUsed <= maxIdle
		if old.record == record {
			if keeps = old.watcher.catchUp(old.Top); keeps {
				t = old
			}
		}
		if !keeps {
			old.watcher.close()
		}
		return !keeps
	})
	if t == nil {
		t = Open(record)
		if t.watcher = newWatcher(record); t.watcher == nil {
			watched.Unlock()
			return t
		}
		watched.trees = append(watched.trees, t)
	}
	t.stamper, t.lastUsed = newStamper(), watched.searches
	return t
}

// IsWatched reports whether t stays in memory. If so it takes no [inputs.Note] of what it lists, since it is cheap to search again.
func (t *Tree) IsWatched() bool { return t.watcher != nil }

// Stamped counts the directories that have been brought up to date, and that a later search need only ask whether they have changed.
func (t *Tree) Stamped() int { return int(t.stamped.Load()) }

// Close ends the search.
func (t *Tree) Close() {
	if t.listed.Swap(0) >= WorthRecording {
		t.Top.save(t.record)
	}
	if t.watcher != nil {
		watched.Unlock()
	}
}

// A State is how far a Dir can be relied on.
type State uint8

const (
	// Partial is a directory that could not be listed in full.
	Partial State = iota
	// Whole has all its entries, but another directory may have taken the place of one.
	Whole
	// Untouched is watched, and nothing has happened to it or to its entries' names.
	Untouched
	// Barren is Untouched, as is all beneath it, and the last search called [Dir.Revisit] for none of that.
	Barren
)

// Update makes d true of the directory at path. parent is what it returned for the directory above.
func (t *Tree) Update(d *Dir, path string, parent State, filter Filter) State {
	if t.record == "" {
		entries, err := fspath.List(path)
		t.Fill(d, entries, filter)
		return stateAfter(err)
	} else if t.watcher == nil {
		inputs.Note(path, inputs.Entries)
	}
	if d.filter != filter.ID {
		d.stamp, d.stirred = stamp{}, true
	}
	untouched := d.watchedAs != 0 && !d.stirred
	same := untouched && parent == Untouched || d.stamp != stamp{} && d.stamp == stampAt(path)
	if same && untouched && d.barren.Load() {
		return Barren
	}
	state := Whole
	if same && untouched {
		state = Untouched
	} else if !same || d.watchedAs == 0 && t.watcher.hasRoomOn(d.stamp.device) {
		state = stateAfter(t.read(d, path, filter))
	}
	if d.stirred = false; d.stamp != (stamp{}) {
		t.stamped.Add(1)
	}
	if d.barren.Store(true); d.watchedAs == 0 {
		d.Revisit()
	}
	return state
}

func stateAfter(err error) State {
	if err != nil && !fspath.IsAbsent(err) {
		return Partial
	}
	return Whole
}

// read has d watched, and lists it unless its stamp is the same. The watch comes first, so that no change falls between the steps.
// All go by one descriptor, or a rename could give one directory's stamp to another's entries.
func (t *Tree) read(d *Dir, path string, filter Filter) error {
	t.watcher.forget(d)
	fd, err := fspath.OpenUnnoted(path, unix.O_DIRECTORY)
	if err != nil {
		t.Fill(d, nil, filter)
		return err
	}
	t.watcher.add(d, fd)
	now := t.stamper.of(fd)
	if now == d.stamp && now != (stamp{}) {
		return unix.Close(fd)
	}
	f := os.NewFile(uintptr(fd), path)
	defer f.Close()
	entries, err := f.ReadDir(-1)
	if t.fill(d, fspath.EntriesOf(entries), filter); err != nil {
		t.watcher.forget(d)
	} else if d.stamp = now; now != (stamp{}) {
		t.listed.Add(1)
	}
	return err
}

// Fill gives d entries that were found in some other way, and that hold for this search only.
func (t *Tree) Fill(d *Dir, entries []fspath.Entry, filter Filter) {
	t.watcher.forget(d)
	t.fill(d, entries, filter)
	d.barren.Store(true) // so that Revisit goes on to its parent
	d.Revisit()
}

func (t *Tree) fill(d *Dir, entries []fspath.Entry, filter Filter) {
	below := map[string]*Dir{}
	for _, e := range d.Entries {
		if e.Below != nil {
			below[e.Name] = e.Below
		}
	}
	d.Total, d.Entries, d.stamp, d.filter = len(entries), nil, stamp{}, filter.ID
	for _, e := range entries {
		if filter.Picks(e) {
			d.Entries = append(d.Entries, Entry{e, below[e.Name]})
			delete(below, e.Name)
		}
	}
	for _, gone := range below {
		gone.each(t.watcher.forget)
	}
}

// Leave drops what was kept beneath an entry that the search does not go into.
func (t *Tree) Leave(e *Entry) {
	e.Below.each(t.watcher.forget)
	e.Below = nil
}
