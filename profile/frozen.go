package profile

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"
	"sbx/internal/wellknown"
)

// A file that mixes secrets with settings may hold no secret yet, and be given one while a command runs. An edit in place
// is in sight before anything could react to it. So on Linux commands read such a file as it was when the policy was loaded.
// It gets no rule, since it may be read: an agent's own tools are judged at each call, by what the file holds then.

// A FrozenFile is a read-only file that held no secret when the policy was loaded.
type FrozenFile struct {
	// Absent is set if there was none. One that appears is kept out.
	Absent  bool
	Content string
	Mode    fs.FileMode
}

// Frozen are such files, by real path.
type Frozen map[string]FrozenFile

// freeze takes the very content in which no secret was found. A file that commands can write must stay the real one.
func (b *builder) freeze(path string, file FrozenFile) {
	if !masksByDefault || b.rules.Granted(path) || !b.rules.MayShowCopy(path) {
		return
	}
	if !file.Absent {
		file.Mode = 0o400
		if info, err := inputs.Stat(path); err == nil { // some tools insist on a mode, and git compares it
			file.Mode |= info.Mode().Perm()
		}
	}
	b.Files.Frozen[path] = file
}

// Arrivals are the names that the [wellknown.SourcedFiles] may have, as patterns, and those of the mixed files that are links,
// by real directory. A regular file that comes to have one is kept out until a later policy has a copy of it.
type Arrivals map[string][]string

// expectSourced notes the patterns of the sourced files, whose directories need not exist.
func (h homeListing) expectSourced() {
	for _, pattern := range wellknown.SourcedFiles {
		parent, last := filepath.Split(pattern)
		if dir := h.lacking(parent); parent != "" && dir != nil {
			h.expect(dir.pathOf(strings.TrimSuffix(parent, "/")), last)
			continue
		}
		for _, dir := range h.inHome(parent) {
			dir, _ = h.fs.Resolve(dir)
			h.expect(dir, last)
		}
	}
}

// expectInPlaceOf notes a file's own name, if that is among the links that lead to it. "sed -i" puts a file there.
func (b *builder) expectInPlaceOf(path string, links []string) {
	if len(links) == 0 {
		return
	}
	dir, _ := b.fs.Resolve(filepath.Dir(path))
	if name := filepath.Base(path); slices.Contains(links, fspath.Child(dir, name)) && !b.rules.Granted(fspath.Child(dir, name)) {
		b.expect(dir, name)
	}
}

func (b *builder) expect(dir, pattern string) {
	if masksByDefault {
		b.Files.Arrivals[dir] = append(b.Files.Arrivals[dir], pattern)
	}
}

// Unfrozen returns the paths of the absent frozen files, and of the [Arrivals] that have no wildcard.
func (f *Files) Unfrozen() (paths []string) {
	for path, file := range f.Frozen {
		if file.Absent {
			paths = append(paths, path)
		}
	}
	for dir, patterns := range f.Arrivals {
		for _, pattern := range patterns {
			if !strings.Contains(pattern, "*") {
				paths = append(paths, fspath.Child(dir, pattern))
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// thawHidden comes after the last rule that hides, since a back end shows a frozen file whatever the rules say.
func (b *builder) thawHidden() {
	maps.DeleteFunc(b.Files.Frozen, func(path string, f FrozenFile) bool {
		return !f.Absent && b.rules.Access(path) != rules.ReadOnly
	})
}

// Thawed returns a path that was frozen under old and is no longer, or "".
func (f Frozen) Thawed(old Frozen) string {
	for path := range old {
		if _, still := f[path]; !still {
			return path
		}
	}
	return ""
}

// Present returns those that are not Absent.
func (f Frozen) Present() Frozen {
	present := Frozen{}
	for path, file := range f {
		if !file.Absent {
			present[path] = file
		}
	}
	return present
}
