package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/nofollow"
	"sbx/internal/progress"
)

const tempPrefix = ".sbx-rewind-"

var (
	errChanged = errors.New("it changed during the rewind")
	errInUse   = errors.New("a running sandbox relies on it")
)

// A restorer undoes changes. It never writes into a file, which may have
// another name outside the workspace: it makes a new one and renames it.
type restorer struct {
	*Store
	// temp is the name that a file has until it is whole.
	temp   string
	drafts drafts
	meter  *progress.Meter
}

// run undoes root at path. What cannot be undone gets a Problem, and only a full disk ends the work.
func (r *restorer) run(path string, root *Change) error {
	if root == nil || root.Problem != nil {
		return nil
	}
	var total int64
	for c := range root.all {
		if c.Old != nil {
			total += c.Old.Size
		}
	}
	r.meter = progress.Start(r.messages, "restoring", total)
	defer r.meter.Stop()
	return r.enter(&nofollow.Dir{FD: unix.AT_FDCWD}, path, root)
}

// enter undoes the changes in a directory, and to its mode and attributes.
func (r *restorer) enter(parent *nofollow.Dir, name string, c *Change) (err error) {
	dir, err := parent.Open(name, nofollow.Write)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if c.Old.Is(Dir) && !c.passage {
		mode := c.Old.Mode
		if !c.New.Is(Dir) {
			mode = own(dir.FD, c.Old)
		}
		dir.SetMode(mode)
	}
	// Removals go first: they make room, and where case is ignored two names may be one.
	for _, removing := range []bool{true, false} {
		for _, child := range c.children {
			if child.Problem != nil || (child.Old == nil) != removing {
				continue
			}
			r.meter.Files.Add(1)
			if child.Problem = r.undo(dir, child); isFull(child.Problem) {
				return child.Problem
			}
		}
	}
	if c.Old.Is(Dir) && !c.passage && c.Path != "." { // last, since an ACL may forbid the above
		return writeAttrs(dir.FD, c.Old.Attrs)
	}
	return nil
}

func (r *restorer) undo(dir *nofollow.Dir, c *Change) error {
	switch {
	case c.New.Is(Dir) && (c.passage || c.Old.Is(Dir)):
		return r.enter(dir, c.New.Name, c)
	case c.Old == nil:
		return r.clear(dir, c)
	case c.Old.Kind == Dir:
		if err := r.clear(dir, c); err != nil {
			return err
		}
		if err := unix.Mkdirat(dir.FD, c.Old.Name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return r.enter(dir, c.Old.Name, c)
	}
	// The copy comes first, so that a damaged object costs nothing that is there.
	err := r.make(dir, c.Old)
	switch {
	case err != nil:
	case c.New == nil:
		// At most a killed run's placeholder may be there.
		if err = removeDir(dir, c.Old.Name); errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			err = errChanged
		}
	case c.New.Kind == Dir:
		err = r.clear(dir, c)
	default:
		err = unchanged(dir, c.New)
	}
	if err == nil {
		err = unix.Renameat(dir.FD, r.temp, dir.FD, c.Old.Name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir.FD, r.temp, 0) // it may not have been made
	}
	return err
}

// clear removes what is in the workspace.
func (r *restorer) clear(dir *nofollow.Dir, c *Change) error {
	switch {
	case c.New == nil:
		return nil
	case c.New.Kind == Dir:
		if err := r.enter(dir, c.New.Name, c); err != nil {
			return ignoreMissing(err)
		}
		return removeDir(dir, c.New.Name)
	}
	if err := unchanged(dir, c.New); err != nil {
		return err
	}
	return ignoreMissing(unix.Unlinkat(dir.FD, c.New.Name, 0))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func ignoreGone(err error) error {
	if nofollow.Gone(err) {
		return nil
	}
	return err
}

// removeDir removes an empty directory, unless a sandbox has a mount on it. See package reserve.
func removeDir(parent *nofollow.Dir, name string) error {
	dir, err := parent.Open(name, nofollow.Read)
	if err != nil {
		return ignoreMissing(err)
	}
	defer dir.Close()
	if errors.Is(unix.Flock(dir.FD, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return errInUse
	}
	return unix.Unlinkat(parent.FD, name, unix.AT_REMOVEDIR)
}

// unchanged makes sure that what is about to go holds nothing that has not been recorded.
func unchanged(dir *nofollow.Dir, e *Entry) error {
	var st unix.Stat_t
	if err := dir.Stat(e.Name, &st); err != nil {
		return ignoreMissing(err)
	}
	var now Entry
	now.describe(&st)
	if now.Kind != e.Kind || now.Size != e.Size {
		return errChanged
	}
	if now.stamp == e.stamp {
		return nil
	}
	// Removing another name of the file changes its stamp too.
	f, err := dir.OpenFile(e.Name, &st)
	if err != nil {
		return err
	}
	defer f.Close()
	h, _, err := pour(discard, f, st.Size)
	if err == nil && h != e.Hash {
		return errChanged
	}
	return err
}

// make creates e under the temporary name.
func (r *restorer) make(dir *nofollow.Dir, e *Entry) error {
	switch e.Kind {
	case Link:
		if err := unix.Symlinkat(e.Target, dir.FD, r.temp); err != nil {
			return err
		}
		_ = unix.Fchownat(dir.FD, r.temp, int(e.uid), int(e.gid), unix.AT_SYMLINK_NOFOLLOW) // only root can give it away
		return nil
	case FIFO:
		return dir.Mkfifo(r.temp, e.Mode)
	}
	f, err := dir.Create(r.temp)
	if err != nil {
		return err
	}
	if err = r.fill(f, e); err == nil {
		mode := own(int(f.Fd()), e) // first, since a change of owner clears capabilities
		err = errors.Join(writeAttrs(int(f.Fd()), e.Attrs), unix.Fchmod(int(f.Fd()), mode))
	} else if errors.Is(err, ErrDamaged) {
		r.distrustCache()
	} else if failure, ok := errors.AsType[*os.PathError](err); ok && failure.Path == r.temp {
		err = failure.Err
	}
	return errors.Join(err, f.Close())
}

func (r *restorer) fill(f *os.File, e *Entry) (err error) {
	w := fileWriter{file: f}
	write := func(data []byte, offset int64) error {
		r.meter.Bytes.Add(offset + int64(len(data)) - w.end)
		return w.write(data, offset)
	}
	if draft, ok := r.drafts[e.Hash]; ok {
		_, _, err = pour(write, bytes.NewReader(draft), e.Size)
	} else {
		_, _, err = r.pourObject(write, e.Hash)
	}
	if err != nil {
		return err
	}
	return w.finish(e.Size)
}

// own gives a new file its recorded owner, and returns its mode. If that is
// not allowed, the file must not run with the rights of the user who restored it.
func own(fd int, e *Entry) uint32 {
	if unix.Fchown(fd, int(e.uid), int(e.gid)) != nil && e.Kind == File {
		return e.Mode &^ (unix.S_ISUID | unix.S_ISGID)
	}
	return e.Mode
}
