package sweep

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/profile"
)

// Suffix ends the name of what was moved aside.
const Suffix = ".sbx-blocked"

// The usual reasons for moving a file aside.
const (
	changesGit = "it would change what git runs"
	unchecked  = "it leads git to something that was not checked"
)

func (s *sweeper) fail(path string, err error) {
	s.notices = append(s.notices, profile.Notice{
		Text: fmt.Sprintf("could not move %s aside: %v", path, err),
		Hint: "read it before you run git there",
	})
}

// open returns dir, which must be reached by no link. The command may have
// taken its permissions away to keep this package out.
func open(dir string) (*os.Root, error) {
	kind(dir) // which opens the way there
	if profile.RealPath(dir) != dir {
		return nil, fs.ErrNotExist
	}
	if info, err := os.Lstat(dir); err == nil && info.IsDir() && info.Mode().Perm()&0o700 != 0o700 {
		_ = os.Chmod(dir, info.Mode()|0o700) // if it is not ours, neither was it the command's
	}
	return os.OpenRoot(dir)
}

// kind returns the type of path, which is reached by no link, and whether it exists.
func kind(path string) (fs.FileMode, bool) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) {
		if root, err := open(filepath.Dir(path)); err == nil {
			root.Close()
		}
		info, err = os.Lstat(path)
	}
	if err != nil {
		return 0, false
	}
	return info.Mode().Type(), true
}

func exists(dir, name string) bool {
	_, ok := kind(filepath.Join(dir, name))
	return ok
}

// moveAside renames path, if it exists, and reports whether it did.
func (s *sweeper) moveAside(path, why string) bool {
	if _, ok := kind(path); !ok {
		return false
	}
	// If a parent has become a link, that is what leads git to the file.
	route := profile.Route(filepath.Dir(path))
	if len(route) > 1 {
		path = route[0]
	}
	root, err := open(filepath.Dir(path))
	if err != nil {
		s.fail(path, err)
		return false
	}
	defer root.Close()
	name := filepath.Base(path)
	aside := name + Suffix
	for n := 2; ; n++ {
		if _, err := root.Lstat(aside); err != nil {
			break
		}
		aside = fmt.Sprintf("%s.%d%s", name, n, Suffix)
	}
	if err := root.Rename(name, aside); err != nil {
		if !errors.Is(err, fs.ErrNotExist) { // another run was quicker
			s.fail(path, err)
		}
		return false
	}
	s.notices = append(s.notices, profile.Notice{
		Text: fmt.Sprintf("moved %s aside, to %s: %s", path, aside, why),
		Hint: "read it, and rename it back if you trust it",
	})
	return true
}
