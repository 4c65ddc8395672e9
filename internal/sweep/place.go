package sweep

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

// A place is a file or directory to look at.
type place struct {
	// path is what the user is told.
	path string
	// via is what the system is told: path, or the same place beneath handle.
	via string
	// handle, if not "", leads to a directory that is held open. Another
	// sandbox could hide it from a search by path, by renaming its parents.
	handle string
}

func at(path string) place { return place{path: path, via: path} }

func (p place) name() string { return filepath.Base(p.path) }

func (p place) child(name string) place {
	return place{filepath.Join(p.path, name), filepath.Join(p.via, name), p.handle}
}

// parent is not for the directory that is held open.
func (p place) parent() place { return place{filepath.Dir(p.path), filepath.Dir(p.via), p.handle} }

func (p place) stat() (fs.FileInfo, error) {
	if p.via == p.handle {
		return os.Stat(p.via)
	}
	return os.Lstat(p.via)
}

// open returns the directory, which must be reached by no link. The command may
// have taken its permissions away to keep this package out.
func (p place) open() (*os.Root, error) {
	mode, ok := p.kind() // which opens the way there
	if !ok || !mode.IsDir() || p.handle == "" && fspath.RealPath(p.path) != p.path {
		return nil, fs.ErrNotExist
	}
	// If it is not ours, neither was it the command's.
	switch info, err := p.stat(); {
	case err != nil || info.Mode().Perm()&0o700 == 0o700:
	case p.via == p.handle:
		_ = os.Chmod(p.via, info.Mode()|0o700)
	default:
		if dir, err := p.lend(nofollow.Write); err == nil {
			dir.KeepLent()
			dir.Close()
		}
	}
	return os.OpenRoot(p.via)
}

// lend opens the directory, with permissions that it lacks. It holds the parent first, or another
// sandbox could swap a link in, and have some other directory of the user's given this one's mode.
func (p place) lend(access nofollow.Access) (*nofollow.Dir, error) {
	parent, err := nofollow.OpenTop(p.parent().via+"/.", nofollow.Read)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return parent.Open(filepath.Base(p.via), access)
}

// kind returns the type of the place, which is reached by no link, and whether it exists.
func (p place) kind() (fs.FileMode, bool) {
	info, err := p.stat()
	if errors.Is(err, fs.ErrPermission) && p.via != p.handle {
		if root, err := p.parent().open(); err == nil {
			root.Close()
		}
		info, err = p.stat()
	}
	if err != nil {
		return 0, false
	}
	return info.Mode().Type(), true
}

func (p place) has(name string) bool {
	_, ok := p.child(name).kind()
	return ok
}

// isSettled reports whether the place is a regular file that cannot be changed
// but by its name: it has no second one, and no other sandbox has it open for writing.
func (p place) isSettled() bool {
	info, err := p.stat()
	return err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1 && !hasWriter(p.via)
}
