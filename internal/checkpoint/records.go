package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/profile"
)

// An ID numbers a workspace's checkpoints from 1.
type ID uint64

// Newest stands for the newest checkpoint.
const Newest ID = 0

// ParseID reads an ID as the list shows it.
func ParseID(s string) (ID, error) {
	n, err := strconv.ParseUint(s, 10, 63)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a checkpoint's number", s)
	}
	return ID(n), nil
}

// A Checkpoint is one recorded state.
type Checkpoint struct {
	ID    ID        `json:"id"`
	Time  time.Time `json:"time"`
	Label string    `json:"label"`
	Files int64     `json:"files"`
	Bytes int64     `json:"bytes"`
	// NotCovered names what was not recorded and is not left out on purpose, or is "".
	NotCovered string `json:"notCovered,omitempty"`
	// Changing names what was being written all the time that it was read, git's own files apart, or is "".
	Changing string `json:"changing,omitempty"`
	// Damaged is set if nothing but the ID and the time is known.
	Damaged bool `json:"damaged,omitempty"`

	// roots are named by absolute paths: the workspace, then its git directory if that lies outside.
	roots  []Entry
	format int
	// busyRepos are the git directories that were being written, and partialRepos those
	// that are not whole. The files of those are there only to spare reading them again.
	busyRepos, partialRepos []string
}

// A record is a Checkpoint as it is stored.
type record struct {
	Checkpoint
	Roots []root `json:"roots"`
	// Format is missing from format 1.
	Format       int      `json:"format"`
	BusyRepos    [][]byte `json:"busyRepos,omitempty"`
	PartialRepos [][]byte `json:"partialRepos,omitempty"`
}

// A root's path is bytes, since a JSON string must be UTF-8.
type root struct {
	Path []byte `json:"path"`
	Mode uint32 `json:"mode"`
	Hash []byte `json:"hash"`
}

// convertAll turns paths into bytes for JSON, or back.
func convertAll[To, From string | []byte](paths []From) (converted []To) {
	for _, path := range paths {
		converted = append(converted, To(path))
	}
	return converted
}

func recordName(id ID) string { return recordsDir + "/" + strconv.FormatUint(uint64(id), 10) }

// ids lists the checkpoints, oldest first.
func (s *Store) ids() ([]ID, error) {
	entries, err := os.ReadDir(s.path(recordsDir))
	var ids []ID
	for _, e := range entries {
		if id, err := ParseID(e.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func (s *Store) readRecord(id ID) (Checkpoint, error) {
	r, err := loadJSON[record](s, recordName(id))
	if err != nil {
		return Checkpoint{}, err
	}
	for _, root := range r.Roots {
		if len(root.Hash) != len(Hash{}) {
			return Checkpoint{}, ErrDamaged
		}
		r.roots = append(r.roots, Entry{Name: string(root.Path), Kind: Dir, Mode: root.Mode, Hash: Hash(root.Hash)})
	}
	if r.ID != id || len(r.roots) == 0 {
		return Checkpoint{}, ErrDamaged
	}
	r.format, r.busyRepos, r.partialRepos = max(r.Format, 1), convertAll[string](r.BusyRepos), convertAll[string](r.PartialRepos)
	return r.Checkpoint, nil
}

// maxLabel is in characters. A label may be a whole prompt.
const maxLabel = 200

func (s *Store) nextID() (ID, error) {
	ids, err := s.ids()
	return slices.Max(append(ids, 0)) + 1, err
}

// add makes c the newest checkpoint. The caller has its turn.
func (s *Store) add(c Checkpoint) (_ Checkpoint, err error) {
	if c.ID, err = s.nextID(); err != nil {
		return c, err
	}
	if err := s.declareFormat(); err != nil {
		return c, err
	}
	c.Time = time.Now()
	if label := []rune(strings.Join(strings.Fields(c.Label), " ")); len(label) > maxLabel {
		c.Label = string(label[:maxLabel-1]) + "…"
	} else {
		c.Label = string(label)
	}
	r := record{Checkpoint: c, Format: c.format, BusyRepos: convertAll[[]byte](c.busyRepos), PartialRepos: convertAll[[]byte](c.partialRepos)}
	for _, e := range c.roots {
		r.Roots = append(r.Roots, root{[]byte(e.Name), e.Mode, e.Hash[:]})
	}
	return c, saveJSON(s, recordName(c.ID), r, durable)
}

// List returns the checkpoints, oldest first.
func (s *Store) List() ([]Checkpoint, error) {
	ids, err := s.ids()
	if err != nil {
		return nil, err
	}
	list := make([]Checkpoint, len(ids))
	for i, id := range ids {
		if list[i], err = s.readRecord(id); errors.Is(err, ErrDamaged) {
			var info fs.FileInfo
			if info, err = os.Stat(s.path(recordName(id))); err == nil {
				list[i] = Checkpoint{ID: id, Time: info.ModTime(), Damaged: true}
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

// Get returns one checkpoint.
func (s *Store) Get(id ID) (Checkpoint, error) {
	ids, err := s.ids()
	switch {
	case err != nil:
		return Checkpoint{}, err
	case len(ids) == 0:
		return Checkpoint{}, s.noCheckpoints()
	case id == Newest:
		id = ids[len(ids)-1]
	}
	c, err := s.readRecord(id)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("there is none of that number")
	}
	if err != nil {
		return c, &profile.Error{Err: fmt.Errorf("checkpoint %d: %w", id, err), Hint: "`sbx checkpoint list` shows the others"}
	}
	return c, nil
}

func (s *Store) noCheckpoints() error {
	workspace := s.policy.Places.Workspace
	hint := "record one with `sbx checkpoint`, or `sbx run --checkpoint`"
	for dir := filepath.Dir(workspace); dir != "/"; dir = filepath.Dir(dir) {
		if ids, _ := s.sibling(profile.Places{Workspace: dir}.WorkspaceID()).ids(); len(ids) > 0 { // most have no store
			hint = dir + " has some: run from there, or name it with --workspace"
			break
		}
	}
	return &profile.Error{Err: fmt.Errorf("%s has no checkpoints", workspace), Hint: hint}
}

// sibling returns another workspace's store, unopened.
func (s *Store) sibling(name string) *Store {
	return &Store{messages: s.messages, dir: filepath.Join(filepath.Dir(s.dir), name)}
}
