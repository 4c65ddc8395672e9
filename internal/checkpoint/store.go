// Package checkpoint records a workspace in a content-addressed store, compares
// it with what was recorded, and restores it.
//
// Whatever is written to the store appears by a rename, and only after all that
// it refers to, so a kill leaves nothing worse than objects that nothing names.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/progress"
	"sbx/internal/report"
	"sbx/profile"
)

// The store holds formatFile, and a directory with the rest for each workspace.
const (
	formatFile = "format"
	// format 2 names content with holes in another way, and has more kinds of entry.
	// It reads all that format 1 wrote, and each record says which it is in.
	format = 2

	objectsDir = "objects" // contents and listings, as they are, by hash
	recordsDir = "records" // a Checkpoint each, by ID
	tempDir    = "tmp"
	cacheFile  = "cache"
	usageFile  = "usage"
	intentFile = "rewinding"
)

// ErrTooBroad is the error for a workspace that holds the whole home directory.
var ErrTooBroad = errors.New("it holds your whole home directory")

// A Store is the checkpoints of one workspace. While it is open, none is pruned.
type Store struct {
	policy   *profile.Policy
	messages io.Writer
	dir      string
	// outdated is set while formatFile names an earlier format.
	outdated bool
	// inUse is locked exclusively to delete objects, and shared otherwise.
	inUse *os.File
}

// Open opens the store of the policy's workspace. Warnings go to messages,
// which may be nil, and so does progress if it is a terminal.
func Open(policy *profile.Policy, messages io.Writer) (*Store, error) {
	places := policy.Places
	top := fspath.RealPath(filepath.Join(places.State, "checkpoints"))
	const hint = "run from a project directory, or name one with --workspace"
	switch {
	case fspath.Within(places.Home, places.Workspace):
		return nil, &profile.Error{Err: fmt.Errorf("%s has no checkpoints: %w", places.Workspace, ErrTooBroad), Hint: hint}
	case fspath.Within(places.Workspace, top) || places.Workspace == fspath.RealPath(places.State):
		return nil, &profile.Error{Err: fmt.Errorf("%s has no checkpoints: it is where sbx keeps them", places.Workspace), Hint: hint}
	}
	if messages == nil {
		messages = io.Discard
	}
	s := &Store{policy: policy, messages: messages, dir: filepath.Join(top, places.WorkspaceID())}
	err := s.prepare(top)
	if err != nil {
		s.Close()
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return nil, &profile.Error{
			Err:  fmt.Errorf("cannot open the checkpoints: %w", err),
			Hint: "no sandbox can reach them, so run this outside; they are kept under $XDG_STATE_HOME",
		}
	} else if err != nil {
		return nil, explain("cannot open the checkpoints", err)
	}
	return s, nil
}

// Close releases the store.
func (s *Store) Close() { s.inUse.Close() }

// prepare makes what is missing, and takes the shared lock.
func (s *Store) prepare(top string) error {
	if err := os.MkdirAll(top, 0o700); err != nil {
		return err
	}
	found, err := os.ReadFile(filepath.Join(top, formatFile))
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	s.outdated = isNew || strings.TrimSpace(string(found)) == formatName(1)
	if found := strings.TrimSpace(string(found)); !s.outdated && found != formatName(format) {
		return &profile.Error{
			Err:  fmt.Errorf("%s says %.40q, and this sbx knows none after %q", filepath.Join(top, formatFile), found, formatName(format)),
			Hint: "use the version of sbx that wrote it, or move that directory away",
		}
	}
	if err := makePrivate(top); err != nil {
		return err
	}
	for _, name := range []string{objectsDir, recordsDir, tempDir} {
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return err
		}
	}
	if s.inUse, err = s.lock(s.dir, unix.LOCK_SH); err != nil || !isNew {
		return err
	}
	done, err := s.takeTurn() // or another sbx might clear the temporary file away
	if err != nil {
		return err
	}
	defer done()
	return s.declareFormat()
}

func formatName(n int) string { return fmt.Sprint("sbx checkpoints ", n) }

// declareFormat keeps an earlier sbx from misreading what this one is about to
// record. Until then the store stays as it is, so that it opens on a full disk.
// The caller has its turn.
func (s *Store) declareFormat() error {
	if !s.outdated {
		return nil
	}
	err := s.replace(filepath.Join(filepath.Dir(s.dir), formatFile), []byte(formatName(format)+"\n"), durable)
	s.outdated = err != nil
	return err
}

func makePrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	return fspath.MakePrivate(dir, info)
}

func (s *Store) path(name string) string { return s.dir + "/" + name }

// lock locks a directory, which takes no room on a full disk.
func (s *Store) lock(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := s.flock(f, how); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (s *Store) flock(f *os.File, how int) error {
	defer progress.Start(s.messages, "waiting for another sbx that is using the checkpoints", 0).Stop()
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// takeTurn makes those who read or write the workspace take turns, so that none
// sees another's half-done rewind or the permissions that it has lent itself.
func (s *Store) takeTurn() (done func(), err error) {
	f, err := s.lock(s.path(recordsDir), unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	s.clearTemp()
	return func() { f.Close() }, nil
}

func (s *Store) warn(hint, format string, args ...any) {
	report.Line(s.messages, fmt.Sprintf(format, args...), hint)
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// explain says what failed, and how to go on if that is known.
func explain(what string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", what, err)
	if isFull(err) {
		return &profile.Error{Err: err, Hint: "the disk is full, and nothing was lost: free some space (`sbx checkpoint prune --keep N` drops older checkpoints) and try again"}
	}
	return err
}

// A durability says whether a file must outlast a loss of power.
type durability bool

const (
	durable durability = true
	// expendable is for what can be worked out again.
	expendable durability = false
)

// replace writes a file in one step.
func (s *Store) replace(path string, data []byte, d durability) error {
	f, err := os.CreateTemp(s.path(tempDir), "")
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && d == durable {
		err = unix.Fsync(int(f.Fd()))
	}
	return install(f, path, err)
}

// install closes a temporary file and renames it, or removes it if anything has failed.
func install(f *os.File, path string, err error) error {
	if err = errors.Join(err, f.Close()); err == nil {
		err = unix.Rename(f.Name(), path)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
				err = unix.Rename(f.Name(), path)
			}
		}
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}

func saveJSON[T any](s *Store, name string, value T, d durability) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.replace(s.path(name), append(data, '\n'), d)
}

func loadJSON[T any](s *Store, name string) (value T, err error) {
	data, err := os.ReadFile(s.path(name))
	if err == nil && json.Unmarshal(data, &value) != nil {
		err = ErrDamaged
	}
	return value, err
}

// clearTemp removes what a killed sbx was writing. What it cannot remove is only in the way of free space.
func (s *Store) clearTemp() {
	entries, _ := os.ReadDir(s.path(tempDir))
	for _, e := range entries {
		os.Remove(s.path(tempDir + "/" + e.Name()))
	}
}
