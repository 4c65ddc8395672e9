package sweep

import (
	"errors"
	"fmt"
	"io/fs"

	"sbx/internal/fspath"
	"sbx/profile"
)

// Suffix ends the name of what was moved aside.
const Suffix = ".sbx-blocked"

// The usual reasons for moving a file aside.
const (
	changesGit = "it would change what git runs"
	unchecked  = "it leads git to something that was not checked"
	unsettled  = "it could be changed later, by a second name or through an open descriptor"
)

func (s *sweeper) fail(path string, err error) {
	s.notices = append(s.notices, profile.Notice{
		Text: fmt.Sprintf("could not move %s aside: %v", path, err),
		Hint: "read it before you run git there",
	})
}

// moveAside renames path, if it exists, and reports whether it did.
func (s *sweeper) moveAside(file place, why string) bool {
	if _, ok := file.kind(); !ok {
		return false
	}
	// If a parent has become a link, that is what leads git to the file.
	if route := fspath.Route(file.parent().path); file.handle == "" && len(route) > 1 {
		file = at(route[0])
	}
	path, name := file.path, file.name()
	root, err := file.parent().open()
	if err != nil {
		s.fail(path, err)
		return false
	}
	defer root.Close()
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

// replace moves a file aside, and puts a new one with the harmless content, if there is any, in its place. It reports whether it moved it.
func (s *sweeper) replace(file place, harmless []byte, why string) bool {
	mode := fs.FileMode(0o666)
	if info, err := file.stat(); err == nil && info.Mode().IsRegular() {
		mode = info.Mode().Perm()
	}
	if moved := s.moveAside(file, why); !moved || harmless == nil {
		return moved
	}
	root, err := file.parent().open()
	if err == nil {
		defer root.Close()
		err = root.WriteFile(file.name(), harmless, mode)
	}
	if err != nil {
		s.notices = append(s.notices, profile.Notice{Text: fmt.Sprintf("could not write the rest of %s back: %v", file.path, err)})
	}
	return true
}

// removeLink is for a link that no other name would disarm. The notice has all that it held.
func (s *sweeper) removeLink(link place, why string) bool {
	root, err := link.parent().open()
	var target string
	if err == nil {
		defer root.Close()
		if target, err = root.Readlink(link.name()); err == nil {
			err = root.Remove(link.name())
		}
	}
	if err == nil {
		s.notices = append(s.notices, profile.Notice{Text: fmt.Sprintf("removed the link %s, to %s: %s", link.path, target, why)})
	} else if !errors.Is(err, fs.ErrNotExist) {
		s.fail(link.path, err)
	}
	return err == nil
}
