package profile

import (
	"io/fs"
	"maps"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// A file that mixes secrets with settings may hold no secret yet, and be given one while a command runs. An edit in place
// is in sight before anything could react to it. So on Linux commands read such a file as it was when the policy was loaded.
// It gets no rule, since it may be read: an agent's own tools are judged at each call, by what the file holds then.

// A FrozenFile is a read-only file that held no secret when the policy was loaded.
type FrozenFile struct {
	// Absent is set if there was none. One that appears is kept out, where that takes no more work at the start.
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

// freezeAbsent is for a file that the listing has shown to be absent, with no rule about it.
func (d *listedDir) freezeAbsent(store string, frozen Frozen) {
	if name := store[len(d.prefix):]; !strings.Contains(name, "/") {
		frozen[fspath.Child(d.path, name)] = FrozenFile{Absent: true}
	}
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
