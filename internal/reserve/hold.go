package reserve

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// Hold makes sure that each protected point in a writable place stays in
// being until End, and returns the points as they then stand. With create
// false, one that does not exist is left Absent for the caller to guard.
func (l *Lease) Hold(points []fsplan.Point, create bool) ([]fsplan.Point, error) {
	var held []fsplan.Point
	for _, p := range points {
		if p.Outer == rules.Writable && p.Setup == fsplan.SetupReserve && p.Kind != fspath.Link {
			var err error
			if p, err = l.hold(p, create); err != nil {
				return nil, fmt.Errorf("cannot protect %s: %w", p.Path, err)
			}
		}
		held = append(held, p)
	}
	// A point may have moved up to a parent, which then stands for all beneath it.
	slices.SortStableFunc(held, func(a, b fsplan.Point) int { return fspath.Compare(a.Path, b.Path) })
	return slices.CompactFunc(held, func(a, b fsplan.Point) bool { return a.Path == b.Path }), nil
}

func (l *Lease) hold(p fsplan.Point, create bool) (fsplan.Point, error) {
	for range attempts {
		info, err := os.Lstat(p.Path)
		switch {
		case err == nil && info.Mode().Type() == fs.ModeSymlink:
			return p, errors.New("it has just become a link")
		case err == nil:
			p.Kind = fspath.File
			if info.IsDir() {
				p.Kind = fspath.Dir
			}
			if held, err := l.lock(p.Path, info); held || err != nil {
				return p, err
			}
			continue
		case errors.Is(err, unix.ENOTDIR):
			// A file is in the way, and only has to stay there.
			return fsplan.Point{Path: existingParent(p.Path), Kind: fspath.File, Access: rules.Writable}, nil
		case !errors.Is(err, fs.ErrNotExist):
			return p, err
		case !create:
			p.Kind = fspath.Absent
			return p, nil
		}
		switch err := l.create(p.Path); {
		case errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS):
			// The command could not create it either, unless it changed the parent's mode.
			return fsplan.Point{Path: existingParent(p.Path), Kind: fspath.Dir, Access: rules.ReadOnly}, nil
		case err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist):
			return p, err
		}
		p.Reserved = true
	}
	return p, errors.New("it keeps changing")
}

func existingParent(path string) string {
	for {
		path = filepath.Dir(path)
		if _, err := os.Lstat(path); err == nil || path == "/" {
			return path
		}
	}
}

// lock takes a share in what may be a placeholder. It returns false if that has just been removed.
func (l *Lease) lock(path string, info fs.FileInfo) (bool, error) {
	if !info.IsDir() && (!l.wantsFile(path) || info.Size() > 0) {
		return true, nil
	}
	f, err := fspath.Open(path, unix.O_NOFOLLOW|unix.O_NONBLOCK)
	if err != nil {
		return errors.Is(err, fs.ErrPermission), nil
	}
	if info.IsDir() {
		if vacant, err := fspath.IsPlaceholder(f); !vacant {
			f.Close()
			return err == nil, nil
		}
	}
	taken := errors.Is(lockSoon(f, unix.LOCK_SH), unix.EWOULDBLOCK)
	if !taken && isAt(f, path) {
		l.held = append(l.held, f)
		return true, nil
	}
	defer f.Close()
	switch {
	case !isAt(f, path):
		return false, nil
	case !info.IsDir():
		return false, errors.New("another process has locked it")
	}
	return l.pin(f)
}

// pin keeps a directory that is locked for removal, by a run that may be
// stopped. With something in it, that run's rmdir fails whenever it comes.
func (l *Lease) pin(dir *os.File) (bool, error) {
	name := fspath.PinPrefix + rand.Text()
	if err := l.journal.add(record{recordDir, filepath.Join(dir.Name(), name)}); err != nil {
		return false, err
	}
	err := unix.Mkdirat(int(dir.Fd()), name, 0o755)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	}
	return err == nil, err
}

// lockSoon gives another run a few milliseconds to finish removing f.
func lockSoon(f *os.File, how int) (err error) {
	for step := range 10 {
		time.Sleep(time.Duration(step) * 100 * time.Microsecond)
		if err = tryLock(f, how); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
	}
	return err
}

func isAt(f *os.File, path string) bool {
	opened, err1 := f.Stat()
	named, err2 := os.Lstat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

// wantsFile reports whether path is read outside too, by a program that a directory there would stop.
func (l *Lease) wantsFile(path string) bool { return path == filepath.Join(l.home, ".gitconfig") }

func (l *Lease) create(path string) error {
	parent := existingParent(path)
	if fspath.RealPath(parent) != parent {
		return errors.New("a parent has just become a link")
	}
	records := []record{{recordDir, path}}
	if l.wantsFile(path) {
		records[0].kind = recordFile
	}
	for dir := filepath.Dir(path); dir != parent; dir = filepath.Dir(dir) {
		records = append(records, record{recordDir, dir})
	}
	if err := l.journal.add(records...); err != nil {
		return fmt.Errorf("recording the placeholder: %s", err.Error()) // not to be taken for path's own error
	}
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer root.Close()
	rel, err := filepath.Rel(parent, path)
	if err != nil {
		return err
	}
	if l.wantsFile(path) {
		f, err := root.OpenFile(rel, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
		if err == nil {
			err = f.Close()
		}
		return err
	}
	return root.MkdirAll(rel, 0o755)
}
