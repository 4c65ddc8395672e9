// Package held keeps the changes to protected paths that wait for a person's yes.
//
// Git removes a file and makes it again, and stops halfway if it cannot. So it
// is given a private copy of the protected file or directory, a [Root], which is
// mounted over the real one in every sandbox of the workspace. When a command ends,
// [Settle] compares each copy with what it was made from. It applies to the real
// path what is vouched for, and leaves the rest in the copy. A change to the real
// path always goes into the copy, in place of whatever was held.
//
// Commands write to the copies at any time, so a file is judged and applied from one reading of it.
package held

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/cleanup"
	"sbx/internal/fspath"
	"sbx/profile"
)

// A Store is the directory of one workspace's held changes. It holds:
//
//	roots/ID/record   a Root, as JSON
//	roots/ID/copy     its copy
//	had/ID-VERSION    each version of a real file that sbx has replaced or removed
//	dropped/          held versions that gave way to the user's
//	lists/            see [Store.KeepList]
//	skipped/          see [Store.NoteSkipped]
//	lock              see [Store.Lock]
//	mounted, linked   see [Store.Use] and [Store.UseLinks]
type Store string

// Within returns a workspace's store, from [profile.Places.Common]. The number is the version of its format.
func Within(places profile.Places) string { return filepath.Join("held", "1", places.WorkspaceID()) }

// Of returns a workspace's store, which may not exist.
func Of(places profile.Places) Store { return Store(filepath.Join(places.Common, Within(places))) }

func (s Store) path(names ...string) string {
	return filepath.Join(append([]string{string(s)}, names...)...)
}

// A Root is a protected file or directory that has a copy.
type Root struct {
	Path string `json:"path"`
	Dir  bool   `json:"dir,omitempty"`
	// Base has the real files as the copy last followed them, by their paths from the root, which is ".".
	Base map[string]Version `json:"base"`
	// Removed is set if a file's copy stands for no file at all.
	Removed bool `json:"removed,omitempty"`
	// Gone is set once a command has removed the directory, which stays in sight as an empty one.
	Gone bool `json:"gone,omitempty"`
	// Made is set if the real directory is only there to be mounted on.
	Made bool `json:"made,omitempty"`
	// Through are ordinary directories in the root. They are not copied: the real ones are mounted in the copy.
	Through []string `json:"through,omitempty"`
	// Told are the held versions that have been judged and reported.
	Told map[string]Version `json:"told,omitempty"`

	store Store
}

// CopyName returns where the root's copy is, from the store.
func (r *Root) CopyName() string { return filepath.Join("roots", profile.PathID(r.Path), "copy") }

func (r *Root) home() string { return r.store.path("roots", profile.PathID(r.Path)) }

// IsEmpty is all that a command pays for where nothing is held.
func (s Store) IsEmpty() bool { return !fspath.Exists(s.path("roots")) && !s.hasSkipped() }

// Root returns the root at path, or nil.
func (s Store) Root(path string) (*Root, error) { return s.load(profile.PathID(path)) }

func (s Store) load(id string) (*Root, error) {
	file := s.path("roots", id, "record")
	data, err := os.ReadFile(file)
	if fspath.IsAbsent(err) {
		return nil, nil // a copy with no record was never used
	}
	r := &Root{store: s}
	if err == nil {
		err = json.Unmarshal(data, r)
	}
	if err != nil || !filepath.IsAbs(r.Path) || r.Base == nil {
		return nil, &profile.Error{Err: fmt.Errorf("the record of a held change is damaged: %s", file), Hint: "take what you need from that directory, and remove it"}
	}
	// The record is written first when a root moves.
	if id != profile.PathID(r.Path) {
		err = os.Rename(s.path("roots", id), r.home())
	}
	return r, err
}

// Roots returns all that can be read, parents first.
func (s Store) Roots() (roots []*Root, err error) {
	entries, _ := os.ReadDir(s.path("roots")) // there is none while nothing is held
	for _, e := range entries {
		r, loadErr := s.load(e.Name())
		if err = errors.Join(err, loadErr); loadErr == nil && r != nil {
			roots = append(roots, r)
		}
	}
	slices.SortFunc(roots, func(a, b *Root) int { return fspath.Compare(a.Path, b.Path) })
	return roots, err
}

// Save writes the record.
func (r *Root) Save() error { return r.saveIn(r.home()) }

func (r *Root) saveIn(home string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return writeWhole(filepath.Join(home, "record"), data)
}

// writeWhole leaves the old content or the new, whenever the machine stops.
func writeWhole(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// MoveTo follows the move of a directory above the root.
func (r *Root) MoveTo(path string) error {
	old := r.home()
	r.Path = path
	if err := errors.Join(removeAll(r.home()), r.saveIn(old)); err != nil {
		return err
	}
	return os.Rename(old, r.home())
}

// Forget drops the copy, and the placeholder that it was mounted on.
func (r *Root) Forget() error {
	r.removePlaceholder()
	if err := os.Remove(filepath.Join(r.home(), "record")); err != nil && !fspath.IsAbsent(err) {
		return err
	}
	err := removeAll(r.home())
	_ = os.Remove(r.store.path("roots")) // if it was the last
	return err
}

// removeAll is not stopped by the modes that a command has given a copy's directories.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = root.Chmod(path, 0o700) // the removal says what is wrong
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// patience bounds the wait for a lock, whose holder may have been stopped.
const patience = 3 * time.Second

// ErrBusy means that another sbx has kept the store locked.
var ErrBusy = errors.New("another sbx is busy with the held changes")

func (s Store) lock(name string, how int, wait time.Duration) (unlock func(), err error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(s.path(name), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); unix.Flock(int(f.Fd()), how|unix.LOCK_NB) != nil; time.Sleep(2 * time.Millisecond) {
		if time.Since(began) >= wait {
			f.Close()
			return nil, ErrBusy
		}
	}
	return func() { f.Close() }, nil
}

// Lock is held to read or change the records.
func (s Store) Lock() (unlock func(), err error) { return s.lock("lock", unix.LOCK_EX, patience) }

// Use keeps the copies, and the directories that they stand on, in being, while a sandbox has them mounted. Call it with the Lock.
func (s Store) Use() (done func(), err error) { return s.lock("mounted", unix.LOCK_SH, patience) }

// UseLinks does the same for each [Placeholder].
func (s Store) UseLinks() (done func(), err error) { return s.lock("linked", unix.LOCK_SH, patience) }

// isUsed and linksAreUsed are asked with the Lock.
func (s Store) isUsed() bool       { return s.isLocked("mounted") }
func (s Store) linksAreUsed() bool { return s.isLocked("linked") }

func (s Store) isLocked(name string) bool {
	done, err := s.lock(name, unix.LOCK_EX, 0)
	if err == nil {
		done()
	}
	return err != nil
}

// keepFor is how long a replaced or dropped version is kept after its last use.
const keepFor = 90 * 24 * time.Hour

func (s Store) hadPath(path string, v Version) string {
	return s.path("had", profile.PathID(path)+"-"+string(v))
}

// remember keeps a real file that is about to be replaced or removed.
func (s Store) remember(path string, f File) error {
	if f.Kind == Absent {
		return nil
	}
	kept, now := s.hadPath(path, f.Version()), time.Now()
	if os.Chtimes(kept, now, now) == nil {
		return nil
	}
	s.expire("had")
	return writeWhole(kept, f.Data)
}

// had reports whether the real file has been f.
func (s Store) had(path string, f File) bool { return fspath.Exists(s.hadPath(path, f.Version())) }

// drop keeps a held version that has given way, and returns where.
func (s Store) drop(path string, f File) (string, error) {
	s.expire("dropped")
	kept := s.path("dropped", string(f.Version()[:13])+"-"+filepath.Base(path)+".txt")
	return kept, writeWhole(kept, f.Data)
}

func (s Store) expire(dir string) { cleanup.RemoveOlder(s.path(dir), keepFor) }
