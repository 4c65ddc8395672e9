package checkpoint

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// expireOthers empties the stores of workspaces that have not been recorded
// within their age limit, as nothing else would. What fails is tried again a day later.
func (s *Store) expireOthers() {
	entries, _ := os.ReadDir(filepath.Dir(s.dir))
	for _, e := range entries {
		if other := s.sibling(e.Name()); e.IsDir() && other.dir != s.dir {
			other.expire()
		}
	}
}

func (s *Store) expire() {
	lock, err := s.lock(s.dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return
	}
	defer lock.Close()
	ids, err := s.ids()
	if err != nil || len(ids) > 0 && !s.hasExpired(ids[len(ids)-1]) {
		return
	}
	os.Remove(s.path(intentFile))
	if s.remove(ids, true) != nil {
		return
	}
	s.clearTemp()
	// The directory itself stays: an sbx that is waiting for the lock has already made it.
	entries, _ := os.ReadDir(s.path(objectsDir))
	for _, e := range entries {
		os.RemoveAll(s.path(objectsDir + "/" + e.Name()))
	}
	os.Remove(s.path(usageFile))
}

func (s *Store) hasExpired(newest ID) bool {
	u, err := loadJSON[usage](s, usageFile)
	// A kill can come between a checkpoint and the note of its expiry.
	return err == nil && u.Newest == newest && time.Now().After(u.Expires)
}
