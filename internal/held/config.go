package held

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/profile"
)

// Git's configuration is one file for many matters, and git outside edits it all the time. So it is held key by key.

func isInGitDir(path string) bool { return strings.Contains(path, "/.git/") }

func (r *Root) isConfig() bool { return !r.Dir && isConfig(r.Path) }

func isConfig(path string) bool {
	name := filepath.Base(path)
	return isInGitDir(path) && (name == "config" || name == "config.worktree")
}

// with appends entries, which leaves the user's comments as they are. Of two values for a key, git takes the later.
func with(f File, entries git.Config) File {
	if len(entries) == 0 {
		return f
	}
	data := slices.Clone(f.Data)
	if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		data = append(data, '\n')
	}
	if f.Kind == Absent {
		f = NewFile(Plain, nil)
	}
	return File{Kind: f.Kind, Data: append(data, entries.Bytes()...), perm: f.perm}
}

func valuesOf(c git.Config, key string) git.Config {
	return slices.DeleteFunc(slices.Clone(c), func(e git.Entry) bool { return e.Key() != key })
}

// mergeConfig returns the user's new configuration with the held values of the keys that they have left alone.
// It fails if something that is held would be lost.
func (r *Root) mergeConfig(mine, theirs File) (File, bool) {
	if !r.isConfig() || theirs.Kind == Absent {
		return File{}, false
	}
	data, _ := os.ReadFile(r.store.hadPath(r.Path, r.Base["."])) // there is none if the file is new
	base, err1 := git.ParseConfig(data)
	held, err2 := git.ParseConfig(mine.Data)
	now, err3 := git.ParseConfig(theirs.Data)
	if err1 != nil || err2 != nil || err3 != nil {
		return File{}, false
	}
	var added git.Config
	for _, e := range held {
		if slices.Contains(base, e) || slices.Contains(now, e) {
			continue
		} else if !slices.Equal(valuesOf(base, e.Key()), valuesOf(now, e.Key())) {
			return File{}, false
		}
		added = append(added, e)
	}
	lost := slices.ContainsFunc(base, func(e git.Entry) bool { return len(valuesOf(held, e.Key())) == 0 && slices.Contains(now, e) })
	return with(theirs, added), !lost
}

// harmlessPart returns as much of a change to a configuration as runs no program, and whether that is all of it.
func harmlessPart(c Change, safeRemote func(path string) bool) (_ File, whole bool) {
	old, err1 := git.ParseConfig(c.Old.Data)
	held, err2 := git.ParseConfig(c.New.Data)
	if err1 != nil || err2 != nil || c.New.Kind == Absent || c.New.Kind == Link {
		return c.Old, false
	}
	// What else is inert depends on the remotes, of which a worktree's own file does not tell.
	if filepath.Base(c.Path) != "config" {
		if old.OnlySparse() && held.OnlySparse() {
			return c.New, true
		}
		return c.Old, false
	}
	isHarmless := func(now git.Config) bool {
		now = slices.DeleteFunc(slices.Clone(now), func(e git.Entry) bool { return slices.Contains(git.Extensions, e) && old.Get(e.Key()) == "" })
		return git.RiskyChange(old, now, safeRemote) == ""
	}
	if isHarmless(held) {
		return c.New, true
	}
	var added git.Config
	for _, e := range held {
		if !slices.Contains(old, e) && isHarmless(slices.Concat(old, added, git.Config{e})) {
			added = append(added, e)
		}
	}
	// What git will read is what counts.
	part := with(c.Old, added)
	if parsed, err := git.ParseConfig(part.Data); err != nil || !isHarmless(parsed) {
		return c.Old, false
	}
	return part, false
}

// NewlyRun returns the places that commands can write to, and from which a changed configuration would have git take programs or settings.
func NewlyRun(policy *profile.Policy, c Change) (paths []string) {
	if !isConfig(c.Path) {
		return nil
	}
	now, _ := git.ParseConfig(c.New.Data) // git refuses what comes after an error
	repo, _ := git.Find(policy.Places.Workspace)
	for _, named := range now.Named(func(string) string { return "" }) {
		from := cmp.Or(repo.Root, policy.Places.Workspace)
		if named.Use == git.Include {
			from = filepath.Dir(c.Path)
		}
		path := fspath.Absolute(from, fspath.ExpandHome(named.Path, policy.Places.Home))
		if fspath.Exists(path) && policy.CheckWrite(path).Allowed() && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
