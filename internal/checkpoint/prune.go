package checkpoint

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/progress"
)

const (
	pruneEvery = 24 * time.Hour
	// spared is how many of the newest checkpoints outlast the size limit, so
	// that a command cannot push out the one before it by filling the workspace.
	spared = 2
)

// usage tells when to prune without a look at every object.
type usage struct {
	// Bytes is the room that the objects take, and Kept what the last prune left.
	Bytes  int64     `json:"bytes"`
	Kept   int64     `json:"kept"`
	Pruned time.Time `json:"pruned"`
	// Expires is when the Newest checkpoint does, by this workspace's settings.
	Newest  ID        `json:"newest"`
	Expires time.Time `json:"expires"`
	// Shape is that of the objects as sbx left them.
	Shape uint32 `json:"shape"`
}

func (s *Store) account(newest Checkpoint, added int64) error {
	u, _ := loadJSON[usage](s, usageFile) // without it, a prune is due
	u.Bytes, u.Shape = u.Bytes+added, s.shape()
	u.Newest, u.Expires = newest.ID, newest.Time.Add(s.policy.Checkpoints.MaxAge())
	return saveJSON(s, usageFile, u, expendable)
}

// pruneIfDue is the last use of the store. If another sbx has it open, a later checkpoint prunes.
func (s *Store) pruneIfDue() error {
	u, _ := loadJSON[usage](s, usageFile) // as above
	overfull := u.Bytes > s.policy.Checkpoints.MaxSize() && u.Bytes > u.Kept
	if !overfull && time.Since(u.Pruned).Abs() < pruneEvery {
		return nil
	}
	if s.flock(s.inUse, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil
	}
	pruned, err := s.prune(KeepAll)
	if pruned.ForSize > 0 {
		s.warn("sandbox.checkpoints.maxSizeMB sets the limit", "the oldest checkpoints (%d) were removed to stay within %s",
			pruned.ForSize, progress.Size(s.policy.Checkpoints.MaxSize()))
	}
	return err
}

// KeepAll leaves it to the limits how many checkpoints [Store.Prune] keeps.
const KeepAll = -1

// Pruned is the outcome of a prune.
type Pruned struct {
	// Removed counts the checkpoints, and ForSize those of them that went for lack of room.
	Removed, ForSize, Kept int
	Freed, Bytes           int64
}

// Prune removes the checkpoints that are past the limits or are not among the
// newest keep, and then what no checkpoint refers to.
func (s *Store) Prune(keep int) (Pruned, error) {
	if err := s.flock(s.inUse, unix.LOCK_EX); err != nil {
		return Pruned{}, err
	}
	pruned, err := s.prune(keep)
	return pruned, explain("cannot prune the checkpoints", err)
}

func (s *Store) prune(keep int) (p Pruned, err error) {
	meter := progress.Start(s.messages, "pruning checkpoints", 0)
	defer meter.Stop()
	list, err := s.List()
	if err != nil {
		return p, err
	}
	intent, _ := loadJSON[intent](s, intentFile) // there seldom is one
	limits := &s.policy.Checkpoints
	live := map[Hash]bool{}
	var doomed []ID
	full := false
	slices.Reverse(list)
	for age, c := range list {
		needed := c.ID == intent.Target || c.ID == intent.Undo
		if !needed && (keep != KeepAll && age >= keep || time.Since(c.Time) > limits.MaxAge()) {
			doomed = append(doomed, c.ID)
			continue
		}
		m := marker{Store: s, live: live, found: map[Hash]bool{}}
		if needed || !full {
			if err := m.mark(c.roots); err != nil {
				return p, err
			}
		}
		full = full || age >= spared && m.size > 0 && p.Bytes+m.size > limits.MaxSize()
		if full && !needed {
			doomed = append(doomed, c.ID)
			p.ForSize++
			continue
		}
		maps.Copy(live, m.found)
		p.Bytes += m.size
	}
	p.Removed, p.Kept = len(doomed), len(list)-len(doomed)
	if err := s.remove(doomed, p.Kept == 0); err != nil {
		return p, err
	}
	if p.Freed, err = s.collect(live, meter); err != nil {
		return p, err
	}
	s.expireOthers()
	u, _ := loadJSON[usage](s, usageFile) // it is being written anew
	u.Bytes, u.Kept, u.Pruned, u.Shape = p.Bytes, p.Bytes, time.Now(), s.shape()
	_ = saveJSON(s, usageFile, u, expendable) // the next checkpoint would prune again
	return p, nil
}

// remove deletes records, and makes that last before their objects go.
func (s *Store) remove(ids []ID, all bool) error {
	if all {
		s.distrustCache() // the IDs start again
	}
	for _, id := range ids {
		if err := os.Remove(s.path(recordName(id))); err != nil {
			return err
		}
	}
	if len(ids) == 0 {
		return nil
	}
	dir, err := os.Open(s.path(recordsDir))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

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
