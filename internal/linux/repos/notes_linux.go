package repos

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/sweep"
)

// A note is a git directory, or a file of git's in a directory, that is the
// command's to write. The directory is held open: a path would lose it when any
// sandbox renames a parent, and its inode number could pass to one of the user's.
type note struct {
	dir int
	// name is the file, or "" for the directory itself.
	name string
	// path is where the directory was last seen.
	path string
	// made is set if the command has created the directory.
	made   bool
	before sweep.Before
	// assembled is set if the command has put the repository there, so that nothing in it is from before,
	// whatever another of its threads has noted in the meantime.
	assembled bool
	// unvendored marks a repository that is not the command's, but that it has
	// moved out of a dependency folder. It gains nothing by moving that back.
	unvendored bool
	// by is the command that last changed it, and at is when.
	by uint64
	at time.Time
}

type noteKey struct {
	dir        nofollow.FileID
	name       string
	unvendored bool
}

type notes struct {
	mu   sync.Mutex
	held map[noteKey]note
}

// maxNotes leaves init half of its descriptors.
var maxNotes = sync.OnceValue(func() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // with 0, all that needs a note is refused
	return int(min(limit.Cur/2, 100000))
})

func (s *notes) get(key noteKey) (note, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, ok := s.held[key]
	return n, ok
}

func (s *notes) has(dir nofollow.FileID, name string) bool {
	_, ok := s.get(noteKey{dir: dir, name: name})
	return ok
}

func (s *notes) made(dir nofollow.FileID) bool {
	n, _ := s.get(noteKey{dir: dir})
	return n.made
}

func (s *notes) wasVendored(dir nofollow.FileID) bool {
	_, ok := s.get(noteKey{dir: dir, unvendored: true})
	return ok
}

// add takes over n.dir, and reports whether the note is new.
func (s *notes) add(n note) bool {
	id, _ := nofollow.IDOfFD(n.dir) // it is open
	key := noteKey{id, n.name, n.unvendored}
	s.mu.Lock()
	if s.held == nil {
		s.held = map[noteKey]note{}
	}
	kept, known := s.held[key]
	if !known {
		kept = n
	}
	if n.assembled {
		kept.before = sweep.Before{}
	}
	kept.by, kept.at = n.by, time.Now()
	s.held[key] = kept
	s.mu.Unlock()
	if known {
		unix.Close(n.dir)
	}
	return !known
}

// full reports whether there is no room, even without the directories that have been removed.
func (s *notes) full() bool {
	s.mu.Lock()
	var crowd map[noteKey]note
	if len(s.held) >= maxNotes() {
		crowd = maps.Clone(s.held)
	}
	s.mu.Unlock()
	left := len(crowd)
	for key, n := range crowd {
		var st unix.Stat_t
		if unix.Fstat(n.dir, &st) == nil && nofollow.IDOf(st) == key.dir && st.Nlink == 0 {
			s.drop(key)
			left--
		}
	}
	return left >= maxNotes()
}

func (s *notes) drop(key noteKey) {
	s.mu.Lock()
	n, ok := s.held[key]
	delete(s.held, key)
	s.mu.Unlock()
	if ok {
		unix.Close(n.dir)
	}
}

// move updates the paths at and beneath from, and for an exchange those beneath to. It returns the new ones.
func (s *notes) move(from, to string, exchanged bool) (moved []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, n := range s.held {
		if fspath.Within(n.path, from) {
			n.path = to + n.path[len(from):]
		} else if exchanged && fspath.Within(n.path, to) {
			n.path = from + n.path[len(to):]
		} else {
			continue
		}
		if s.held[key] = n; !n.unvendored {
			moved = append(moved, filepath.Join(n.path, n.name))
		}
	}
	return moved
}

// take removes the notes that done picks, and returns them in order. The caller closes their directories.
func (s *notes) take(done func(note) bool) (taken []note) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, n := range s.held {
		if done(n) {
			taken = append(taken, n)
			delete(s.held, key)
		}
	}
	slices.SortFunc(taken, func(a, b note) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.name, b.name)) })
	return taken
}
