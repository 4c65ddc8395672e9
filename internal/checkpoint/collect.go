package checkpoint

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"sbx/internal/progress"
)

// A marker finds the objects that one checkpoint adds to those that are live.
type marker struct {
	*Store
	live, found map[Hash]bool // true for a listing, whose bytes a file might also have
	size        int64
}

func (m *marker) mark(entries []Entry) error {
	for _, e := range entries {
		wasListing, wasLive := m.live[e.Hash]
		isListing, isFound := m.found[e.Hash]
		switch {
		case e.Kind == File && !wasLive && !isFound:
			m.found[e.Hash] = false
			m.size += m.roomOf(&e)
		case e.Kind == Dir && !wasListing && !isListing:
			children, err := m.listing(e.Hash)
			if err != nil && !errors.Is(err, ErrDamaged) {
				return err
			}
			m.found[e.Hash] = true
			m.size += onDisk(int64(len(appendListing(nil, children))))
			if err := m.mark(children); err != nil {
				return err
			}
		}
	}
	return nil
}

// roomOf returns what a file's copy takes. Only a large one is worth a look for holes.
func (s *Store) roomOf(e *Entry) int64 {
	if e.Size > 16*blockSize {
		if info, err := os.Lstat(s.objectPath(e.Hash)); err == nil {
			return roomTaken(info)
		}
	}
	return onDisk(e.Size)
}

func roomTaken(info fs.FileInfo) int64 {
	return onDisk(min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512))
}

// collect deletes the objects that are not live, and returns the room that they took.
func (s *Store) collect(live map[Hash]bool, meter *progress.Meter) (freed int64, err error) {
	s.clearTemp()
	seen := 0
	err = filepath.WalkDir(s.path(objectsDir), func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		meter.Files.Add(1)
		if name, _ := hex.DecodeString(filepath.Base(filepath.Dir(path)) + e.Name()); len(name) == len(Hash{}) { // else it is no object
			if _, ok := live[Hash(name)]; ok {
				seen++
				return nil
			}
		}
		if info, err := e.Info(); err == nil {
			freed += roomTaken(info)
		}
		return os.Remove(path)
	})
	if seen < len(live) {
		s.distrustCache()
	}
	return freed, err
}
