package gate

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// What a directory's move to where other rules hold does to the names in it.

// A contentCheck looks through one frozen directory.
type contentCheck struct {
	*request
	// top is the move itself. Its destination is what is reported, since the
	// launcher is silent on a path that cannot be written outside either.
	top move
}

// An objection is why a move is refused.
type objection struct{ answer }

func (objection) Error() string { return "the move is refused" }

func (r *request) checkContent(m move) (answer, bool) {
	err := contentCheck{r, m}.dir(m.from.dir, m.from.name, m.from.path, m.to.path)
	if refused, ok := errors.AsType[objection](err); ok {
		return refused.answer, false
	}
	return result(err), err == nil
}

func (c contentCheck) object(why string) error { return objection{c.refuseFor(c.top.to.path, why)} }

func (c contentCheck) dir(parent int, name, from, to string) error {
	fd, err := unix.Openat(parent, strings.TrimRight(name, "/"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) { // removed from outside
		return nil
	} else if err != nil {
		return c.object(from + " cannot be listed, so sbx cannot check what would move")
	}
	dir := os.NewFile(uintptr(fd), from)
	defer dir.Close()
	id, err := nofollow.IDOfFD(fd)
	if err = errors.Join(err, c.settle(id)); err != nil {
		return err
	}
	if c.Holder != nil && c.Holder.IsCopy(id) {
		return c.object(from + " has held changes, so sbx cannot check what would move")
	}
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return err
	}
	here := Entry{dir: fd, id: id, name: ".", path: from}
	if why := c.Judge.ObjectsToMove(here, to, entries); why != "" {
		return c.object(why)
	}
	for _, e := range entries {
		from, to := from+"/"+e.Name(), to+"/"+e.Name()
		if err := c.name(Entry{dir: fd, id: id, name: e.Name(), path: to}, e.Type(), from); err != nil {
			return err
		}
		if e.IsDir() && c.Rules.DiffersBeneath(from, to) {
			if err := c.dir(fd, e.Name(), from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

// name judges an entry, under the path that it would come to have.
func (c contentCheck) name(e Entry, kind fs.FileMode, from string) error {
	switch {
	case c.Rules.Access(from) != rules.Writable:
		return objection{c.refuseFor(c.top.from.path, LeadsToProtected+": "+from)}
	case c.Rules.Access(e.path) != rules.Writable && (!c.Rules.Removable(e.path) || !c.Judge.Replaces(e.path[len(fspath.Parent(c.top.to.path)):])):
		return objection{c.refuse(e.path)}
	case kind == fs.ModeSymlink && c.Rules.LeadsThrough(e.path):
		return objection{c.refuseEntry(e, fspath.Link)}
	}
	return nil
}
