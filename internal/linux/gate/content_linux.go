package gate

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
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
	id, err := idOfFD(fd)
	if err = errors.Join(err, c.settle(id)); err != nil {
		return err
	}
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	if strings.HasSuffix(from, "/.git") || git.Resembles(has) {
		if err := c.repository(fd, id, from, to); err != nil {
			return err
		}
	}
	for _, e := range entries {
		from, to := from+"/"+e.Name(), to+"/"+e.Name()
		if err := c.name(e, id, from, to); err != nil {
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

func (c contentCheck) name(e fs.DirEntry, dir fileID, from, to string) error {
	// A repository may take the place of one that has been removed.
	replaces := strings.Contains(to[len(fspath.Parent(c.top.to.path)):]+"/", "/.git/")
	switch {
	case c.Rules.Access(from) != rules.Writable:
		return objection{c.refuseFor(c.top.from.path, leadsToProtected+": "+from)}
	case c.Rules.Access(to) != rules.Writable && (!replaces || !c.Rules.Removable(to)):
		return objection{c.refuse(to)}
	case e.Type() == fs.ModeSymlink && c.Rules.LeadsThrough(to):
		return objection{c.refuseLink(to)}
	case e.Name() == ".git" && !e.IsDir() && c.exposes(from, to) && !c.notes.has(dir, ".git") && !c.notes.wasVendored(dir):
		return c.object("the repository " + fspath.Parent(from) + " would lose its protection there")
	}
	return nil
}

func (c contentCheck) exposes(from, to string) bool {
	return c.Rules.GuardsRepo(from) && (!c.Rules.GuardsRepo(to) || c.Rules.LiftsBeneath(to))
}

// repository judges the move of a git directory.
func (c contentCheck) repository(fd int, id fileID, from, to string) error {
	switch {
	case c.notes.has(id, "") || c.notes.wasVendored(id):
	case c.exposes(from, to):
		return c.object("the repository " + strings.TrimSuffix(from, "/.git") + " would lose its protection there")
	case !c.Rules.GuardsRepo(from) && !c.notes.full(): // without a note it just cannot move back
		c.note(fd, ".", note{unvendored: true})
	}
	return nil
}
