package held

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
	"sbx/profile"
)

// NewRoot makes an empty copy, which [Root.Follow] fills. Call it with the Lock, as all of a Root's methods.
func (s Store) NewRoot(path string, isDir bool) (*Root, error) {
	r := &Root{Path: path, Dir: isDir, Base: map[string]Version{}, Removed: !isDir, store: s}
	if err := errors.Join(removeAll(r.home()), os.MkdirAll(r.home(), 0o700)); err != nil {
		return nil, err
	}
	if isDir {
		return r, os.Mkdir(s.path(r.CopyName()), 0o755)
	}
	return r, os.WriteFile(s.path(r.CopyName()), nil, 0o644)
}

func (r *Root) skipping(set *rules.RuleSet) func(rel string) bool {
	return func(rel string) bool {
		return slices.Contains(r.Through, rel) || set != nil && set.Access(filepath.Join(r.Path, rel)) == rules.Hidden
	}
}

// readReal leaves out what set hides, if that is not nil.
func (r *Root) readReal(set *rules.RuleSet) (t *tree, err error) {
	err = beside(r.Path, false, func(dir *nofollow.Dir, name string) error {
		t, err = readTree(dir, name, r.skipping(set))
		return err
	})
	return t, err
}

func (r *Root) inHome(use func(*nofollow.Dir) error) error {
	home, err := nofollow.OpenTop(r.home(), nofollow.Write)
	if err != nil {
		return err
	}
	defer home.Close()
	return use(home)
}

func (r *Root) readCopy(set *rules.RuleSet) (t *tree, err error) {
	err = r.inHome(func(home *nofollow.Dir) error {
		t, err = readTree(home, "copy", func(rel string) bool { return r.Removed || r.skipping(set)(rel) })
		return err
	})
	return t, err
}

// put changes a file of the copy.
func (r *Root) put(rel string, f File) error {
	return r.inHome(func(home *nofollow.Dir) error {
		if !r.Dir {
			r.Removed = f.Kind == Absent
			if _ = unix.Fchmodat(home.FD, "copy", 0o600, 0); r.Removed { // a command may have closed it
				return nil
			}
			return overwrite(home, "copy", f)
		}
		err := inDir(home, path.Dir("copy/"+rel), f.Kind != Absent, func(dir *nofollow.Dir) error {
			name := path.Base(rel)
			if unix.Unlinkat(dir.FD, name, 0) != nil {
				_ = unix.Unlinkat(dir.FD, name, unix.AT_REMOVEDIR) // create says if something stays
			}
			if f.Kind == Absent {
				return nil
			}
			return create(dir, name, f)
		})
		if f.Kind == Absent && nofollow.Gone(err) {
			return nil
		}
		return err
	})
}

// PassThrough has the real directory of that name stand in the copy.
func (r *Root) PassThrough(name string) error {
	r.Through = append(r.Through, name)
	return r.inHome(func(home *nofollow.Dir) error {
		return inDir(home, "copy/"+name, true, func(*nofollow.Dir) error { return nil })
	})
}

// findThrough follows the ordinary directories of a [rules.ClaudeDir], which may hold whole worktrees.
func (r *Root) findThrough() (changed bool, err error) {
	if filepath.Base(r.Path) != rules.ClaudeDir {
		return false, nil
	}
	r.Through = slices.DeleteFunc(r.Through, func(name string) bool {
		gone := (fspath.Resolver{}).Kind(fspath.Child(r.Path, name)) != fspath.Dir
		changed = changed || gone
		return gone && r.put(name, File{}) == nil
	})
	entries, _ := fspath.ReadDir(r.Path) // it may not exist
	for _, e := range entries {
		isProtected := slices.Contains(rules.NamesFrom(rules.ClaudeDir, rules.InSandbox), rules.ClaudeDir+"/"+e.Name())
		if e.IsDir() && !isProtected && !fspath.Exists(r.store.path(r.CopyName(), e.Name())) {
			changed, err = true, errors.Join(err, r.PassThrough(e.Name()))
		}
	}
	return changed, err
}

// errGone means that a root has been forgotten, since the user has removed its directory or put something of another kind in its place.
var errGone = errors.New("it has been replaced outside")

// A Comparison is a root and its copy, just after the copy has followed it.
type Comparison struct {
	real, copy map[string]File
	// dirs are the real directories, parents first.
	dirs []string
	// Notices are about the held versions that have given way.
	Notices []profile.Notice
}

// Follow brings into the copy what has changed in the real root, but for what set hides.
func (r *Root) Follow(set *rules.RuleSet) (c Comparison, err error) {
	changed, err := r.findThrough()
	if err != nil {
		return c, err
	}
	mine, err := r.readCopy(set)
	if err != nil {
		return c, err
	}
	real, err := r.readReal(set)
	if err != nil && !nofollow.Gone(err) {
		return c, err
	}
	if err != nil || r.Dir && real.files["."].Kind != Absent || !r.Dir && (len(real.dirs) > 0 || real.files["."].Kind == Link) {
		for rel, f := range mine.files {
			if f.Version() != r.Base[rel] {
				if err := c.giveWay(r, rel, f); err != nil {
					return c, err
				}
			}
		}
		return c, errors.Join(errGone, r.Forget())
	}
	c.real, c.copy, c.dirs = real.files, mine.files, real.dirs
	if !fspath.Exists(filepath.Join(r.home(), "record")) {
		changed, err = true, r.CopyDirs(c)
	}
	skip := r.skipping(set)
	for _, rel := range removalsFirst(c.real, r.Base) {
		if theirs := c.real[rel]; err == nil && theirs.Version() != r.Base[rel] && !skip(rel) {
			changed, err = true, c.take(r, rel, theirs)
		}
	}
	if changed && err == nil {
		err = r.Save()
	}
	return c, err
}

// CopyDirs gives the copy each real directory, empty ones too.
func (r *Root) CopyDirs(c Comparison) (err error) {
	for _, rel := range c.dirs {
		err = errors.Join(err, r.inHome(func(home *nofollow.Dir) error {
			return inDir(home, path.Join("copy", rel), true, func(*nofollow.Dir) error { return nil })
		}))
	}
	return err
}

// take puts the user's new version of a file in the copy.
func (c *Comparison) take(r *Root, rel string, theirs File) error {
	// Also whatever is in the way, if a file has become a directory or the other way round.
	for other, f := range c.copy {
		if other != rel && (theirs.Kind == Absent || !strings.HasPrefix(other, rel+"/") && !strings.HasPrefix(rel, other+"/")) {
			continue
		}
		if v := f.Version(); v != r.Base[other] && v != theirs.Version() {
			if merged, ok := r.mergeConfig(f, theirs); ok {
				c.copy[rel] = merged
				return errors.Join(r.put(rel, merged), r.setBase(rel, theirs))
			} else if err := c.giveWay(r, other, f); err != nil {
				return err
			}
		}
		if other != rel {
			delete(c.copy, other)
			if err := r.put(other, File{}); err != nil {
				return err
			}
		}
	}
	if c.copy[rel].Version() != theirs.Version() {
		if err := r.put(rel, theirs); err != nil {
			return err
		}
	}
	c.copy[rel] = theirs
	return r.setBase(rel, theirs)
}

func (r *Root) setBase(rel string, f File) error {
	if r.Base[rel] = f.Version(); f.Kind == Absent {
		delete(r.Base, rel)
	} else if r.isConfig() { // to merge with
		return r.store.remember(r.Path, f)
	}
	return nil
}

func (c *Comparison) giveWay(r *Root, rel string, f File) error {
	path := filepath.Join(r.Path, rel)
	kept, err := r.store.drop(path, f)
	c.Notices = append(c.Notices, profile.Notice{
		Text: fmt.Sprintf("%s was changed outside, so that version replaces the held one, which is kept as %s", path, kept),
	})
	return err
}

// Same returns the regular files that the copy has as they really are.
func (c Comparison) Same() (same []string) {
	for rel, f := range c.copy {
		if (f.Kind == Plain || f.Kind == Program) && f.Version() == c.real[rel].Version() {
			same = append(same, rel)
		}
	}
	return same
}

// Shows reports whether a sandbox with these rules may see all that the root and its copy have.
func (r *Root) Shows(set *rules.RuleSet) bool {
	shows := true
	look := func(rel string) bool {
		hidden := set.Access(filepath.Join(r.Path, rel)) == rules.Hidden
		shows = shows && !hidden
		return hidden || slices.Contains(r.Through, rel)
	}
	for _, top := range []string{r.Path, r.store.path(r.CopyName())} {
		_ = filepath.WalkDir(top, func(path string, e os.DirEntry, err error) error { // Follow has read it all
			if rel, _ := filepath.Rel(top, path); err == nil && look(rel) && e.IsDir() {
				return filepath.SkipDir
			}
			return nil
		})
	}
	return shows
}

// removalsFirst returns the paths that either has, in order, but those that files lacks ahead of the rest.
func removalsFirst[T any](files map[string]File, others map[string]T) (all []string) {
	for _, rel := range slices.Sorted(maps.Keys(others)) {
		if _, ok := files[rel]; !ok {
			all = append(all, rel)
		}
	}
	return append(all, slices.Sorted(maps.Keys(files))...)
}

// changes returns the differences, in an order in which they can be applied.
func (c Comparison) changes(r *Root) (changes []Change) {
	for _, rel := range removalsFirst(c.copy, c.real) {
		if c.copy[rel].Version() != c.real[rel].Version() {
			changes = append(changes, Change{filepath.Join(r.Path, rel), c.real[rel], c.copy[rel]})
		}
	}
	return changes
}

func (r *Root) rel(path string) string {
	rel, _ := filepath.Rel(r.Path, path) // both are absolute
	return rel
}

// apply makes one of the root's changes. Should the machine stop before the record is saved, the copy just follows the real file.
func (r *Root) apply(c Change) error {
	if err := r.store.Apply(c); err != nil {
		return err
	}
	if c.New.Kind != Absent {
		r.Made = false
	} else if r.Dir {
		// As git does, unless the copy still has the directory. The root's own goes with the copy.
		for dir := fspath.Parent(c.Path); dir != r.Path && !fspath.Exists(r.store.path(r.CopyName(), r.rel(dir))); dir = fspath.Parent(dir) {
			RemoveEmpty(dir)
		}
		r.Made = fspath.IsEmptyDir(r.Path) && !isInGitDir(r.Path)
	}
	return r.setBase(r.rel(c.Path), c.New)
}

// Differs reports whether the copy holds anything.
func (c Comparison) Differs(r *Root) bool { return len(c.changes(r)) > 0 }

// IsEmpty reports whether the copy has no file.
func (c Comparison) IsEmpty() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(c.copy)), func(f File) bool { return f.Kind != Absent })
}
