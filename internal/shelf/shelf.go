// Package shelf looks after the private files of a user's workspaces: their layers, caches and
// $TMPDIRs. It knows which are in use, clears them, and lets them expire.
package shelf

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/layer"
	"sbx/profile"
)

// Each workspace has a record beside its [layer.Dir]. That holds the workspace's path, has the time of its last
// use, and is locked by each sandbox. Its files are removed only under an exclusive lock.
const (
	recordSuffix = ".workspace"
	// stampName has the time at which expired files were last looked for.
	stampName = ".pruned"
	// trashPrefix marks what is being deleted.
	trashPrefix = ".trash-"
)

const (
	// Lifetime is how long a workspace's files are kept after its last use.
	Lifetime = 30 * 24 * time.Hour
	// orphanLifetime takes its place once the workspace is gone. That may be a rename, which the user can undo.
	orphanLifetime = 7 * 24 * time.Hour
	pruneEvery     = time.Hour
)

func init() {
	backend.RolePrune.Serve(2, func(args []string) error {
		_, err := Shelf{args[0], args[1]}.Prune()
		return err
	})
}

// A Shelf is where the private files of all of a user's workspaces are.
type Shelf struct{ caches, temps string }

// Of returns the Shelf that has the workspace's files.
func Of(places profile.Places) Shelf {
	return Shelf{fspath.Parent(places.Cache), fspath.Parent(places.Temp)}
}

func (s Shelf) in(name string) string { return filepath.Join(s.caches, layer.DirName, name) }

// Use keeps the workspace's files from being removed, until the result is closed.
func Use(places profile.Places) (*os.File, error) {
	path := layer.DirOf(places).Path + recordSuffix
	// The exclusive lock is held only for a few renames, unless its holder has been stopped.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(time.Millisecond) {
		record, err := openRecord(path)
		if err != nil {
			return nil, err
		}
		locked := unix.Flock(int(record.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
		if locked && isLinked(record) || time.Now().After(deadline) {
			// Writing it again gives it the time.
			if _, err = record.WriteAt([]byte(places.Workspace), 0); err != nil {
				record.Close()
			}
			return record, err
		}
		record.Close()
	}
}

func openRecord(path string) (*os.File, error) {
	const flags = os.O_CREATE | os.O_RDWR | syscall.O_NOFOLLOW
	record, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			record, err = os.OpenFile(path, flags, 0o600)
		}
	}
	return record, err
}

func isLinked(f *os.File) bool {
	var st unix.Stat_t
	return unix.Fstat(int(f.Fd()), &st) == nil && st.Nlink > 0
}

// PruneLater starts a process that deletes the expired files, if that is due.
func (s Shelf) PruneLater() {
	stamp := s.in(stampName)
	last, err := os.Lstat(stamp)
	if err == nil && time.Since(last.ModTime()).Abs() < pruneEvery {
		return
	}
	if os.WriteFile(stamp, []byte("\n"), 0o600) != nil || err != nil { // nothing has expired at the first run
		return
	}
	if self, err := os.Executable(); err == nil {
		_ = backend.Detach([]string{self, string(backend.RolePrune), s.caches, s.temps}) // the next turn is in an hour
	}
}

// A Workspace is one that has private files.
type Workspace struct {
	ID string
	// Path is "" if it has not been used since sbx began to record that.
	Path string
	Used time.Time
}

// Workspaces lists them, from the most recently used.
func (s Shelf) Workspaces() ([]Workspace, error) {
	var ids []string
	for _, dir := range []string{s.caches, s.in("")} {
		entries, err := os.ReadDir(dir)
		if err != nil && !fspath.IsAbsent(err) {
			return nil, err
		}
		for _, e := range entries {
			if id := strings.TrimSuffix(e.Name(), recordSuffix); profile.IsWorkspaceID(id) {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	var all []Workspace
	for _, id := range slices.Compact(ids) {
		all = append(all, s.Workspace(id))
	}
	slices.SortStableFunc(all, func(a, b Workspace) int { return b.Used.Compare(a.Used) })
	return all, nil
}

// Workspace returns what is known of one. Used is zero if it has no record.
func (s Shelf) Workspace(id string) Workspace {
	w := Workspace{ID: id}
	if info, err := os.Lstat(s.in(id + recordSuffix)); err == nil && info.Mode().IsRegular() {
		path, _ := os.ReadFile(s.in(id + recordSuffix)) // it is unknown then
		w.Path, w.Used = string(path), info.ModTime()
	}
	return w
}

// Dirs returns the directories that hold a workspace's private files: its layers, its cache and its $TMPDIR.
func (s Shelf) Dirs(id string) []string {
	dirs := []string{s.in(id), fspath.Child(s.caches, id)}
	// Anyone can make a name in /tmp.
	if info, err := os.Lstat(s.temps); err == nil && fspath.MakePrivate(s.temps, info) == nil {
		dirs = append(dirs, fspath.Child(s.temps, id))
	}
	return dirs
}

// ErrInUse means that a sandbox is running in the workspace.
var ErrInUse = errors.New("a sandbox is using them")

// Clear deletes a workspace's private files.
func (s Shelf) Clear(id string) error {
	record, err := openRecord(s.in(id + recordSuffix))
	if err != nil {
		return err
	}
	defer record.Close()
	if unix.Flock(int(record.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || !isLinked(record) {
		return ErrInUse
	}
	// They are moved aside first, so that a run which starts meanwhile has new ones.
	var errs []error
	var trash []string
	for _, dir := range s.Dirs(id) {
		aside := filepath.Join(filepath.Dir(dir), trashPrefix+id+"-"+time.Now().Format("150405.000000000"))
		if err := os.Rename(dir, aside); err == nil {
			trash = append(trash, aside)
		} else if !fspath.IsAbsent(err) {
			errs = append(errs, err)
		}
	}
	errs = append(errs, os.Remove(record.Name()), record.Close())
	for _, dir := range trash {
		errs = append(errs, removeAll(dir))
	}
	return errors.Join(errs...)
}

// isDeleted tells a workspace that is gone from one on a disk that is not mounted,
// whose parent is then absent too, or is the empty mount point.
func (w Workspace) isDeleted() bool {
	if _, err := os.Lstat(cmp.Or(w.Path, "/")); !fspath.IsAbsent(err) {
		return false
	}
	beside, _ := fspath.ReadDir(fspath.Parent(w.Path)) // in doubt it is kept
	return len(beside) > 0
}

// Prune clears the workspaces whose files have expired, and returns them.
func (s Shelf) Prune() (cleared []Workspace, err error) {
	all, err := s.Workspaces()
	for _, w := range all {
		if w.Used.IsZero() { // its time begins now
			if record, err := openRecord(s.in(w.ID + recordSuffix)); err == nil {
				record.Close()
			}
			continue
		}
		if idle := time.Since(w.Used); idle < Lifetime && (idle < orphanLifetime || !w.isDeleted()) {
			continue
		}
		if failed := s.Clear(w.ID); failed == nil {
			cleared = append(cleared, w)
		} else if !errors.Is(failed, ErrInUse) {
			err = errors.Join(err, failed)
		}
	}
	// What an interrupted Clear has left.
	for _, dir := range s.Dirs(trashPrefix) {
		entries, _ := os.ReadDir(filepath.Dir(dir)) // it may be absent
		for _, e := range entries {
			if strings.HasPrefix(e.Name(), trashPrefix) {
				err = errors.Join(err, removeAll(filepath.Join(filepath.Dir(dir), e.Name())))
			}
		}
	}
	return cleared, err
}

// removeAll also copes with closed directories, such as Go's modules. It follows no link out of dir.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = os.Chmod(dir, 0o700) // the second try gives the error
	if root, err := os.OpenRoot(dir); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error {
			if err == nil && e.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
	}
	return os.RemoveAll(dir)
}

// Size returns the space that what is in dir takes on disk, as far as that can be listed.
func Size(dir string) (size int64) {
	seen := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var st unix.Stat_t
		if path != dir && unix.Lstat(path, &st) == nil && !seen[st.Ino] {
			size += st.Blocks * 512
			if st.Nlink > 1 {
				seen[st.Ino] = true
			}
		}
		return nil
	})
	return size
}
