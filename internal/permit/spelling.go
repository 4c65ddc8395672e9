package permit

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"sbx/internal/fspath"
	"sbx/internal/shell"
)

// Rules compare text, but a file system may take many spellings for one file: macOS's ignore letter case
// and Unicode form, as a Windows drive under WSL ignores case. So a path is judged as it is spelt on disk.

// dataVolume is where macOS mounts the volume that /Users and others are firm links into.
const dataVolume = "/System/Volumes/Data"

// fold maps the spellings of a name to one. APFS also takes some single letters for two or three.
// x/text/cases knows those, but its init would be paid on every command.
func fold(name string) string {
	name = strings.ToLower(strings.ToUpper(norm.NFD.String(name)))
	if strings.ContainsAny(name, "ßﬀﬁﬂﬃﬄﬅﬆ") {
		name = strings.NewReplacer("ß", "ss", "ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl", "ﬅ", "st", "ﬆ", "st").Replace(name)
	}
	return norm.NFC.String(name)
}

func (j *Judge) stat(path string) (fs.FileInfo, error) {
	if j.lstat != nil {
		return j.lstat(path)
	}
	return os.Lstat(path)
}

func (j *Judge) sameFile(a, b string) bool {
	x, err := j.stat(a)
	if err != nil {
		return false
	}
	y, err := j.stat(b)
	return err == nil && os.SameFile(x, y)
}

// onDisk respells the part of a clean path that exists. loose reports that a file system on the way ignores case.
func (j *Judge) onDisk(path string) (spelt string, loose bool) {
	names := strings.Split(path, "/")[1:]
	if n := strings.Count(dataVolume, "/"); len(names) > n && fold("/"+filepath.Join(names[:n]...)) == fold(dataVolume) &&
		j.sameFile("/"+filepath.Join(names[:n+1]...), "/"+names[n]) {
		names = names[n:]
	}
	spelt = "/"
	for _, name := range names {
		dir := spelt
		spelt = filepath.Join(dir, name)
		// A directory is listed only once another spelling has been seen to work in it.
		others := []string{strings.ToUpper(name), fold(name), norm.NFD.String(name)}
		if !slices.ContainsFunc(others, func(other string) bool { return other != name && j.sameFile(filepath.Join(dir, other), spelt) }) {
			continue
		}
		loose = true
		entries, _ := os.ReadDir(dir) // then the rules' own spellings are still tried
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) {
			continue
		}
		folded := fold(name)
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return fold(e.Name()) == folded }); i >= 0 {
			spelt = filepath.Join(dir, entries[i].Name())
		}
	}
	return spelt, loose
}

// respellings returns the other names under which a rule could refuse a path that onDisk has spelt. A
// file that does not exist yet has no spelling of its own, and a rule may spell a file otherwise than the disk.
func (j *Judge) respellings(path string) (paths []string) {
	if _, loose := j.onDisk(path); !loose {
		return nil
	}
	there := path
	for _, err := j.stat(there); err != nil && there != "/"; _, err = j.stat(there) {
		there = fspath.Parent(there)
	}
	paths = append(paths, there+fold(path[len(there):])) // sbx's own protected names are in lower case
	folded, names := fold(path), strings.Split(paths[0], "/")
	for _, r := range j.Policy.Files.Rules.All() {
		if !r.Effect.Grants() && r.Base != "/" && fspath.Within(folded, fold(r.Base)) {
			paths = append(paths, filepath.Join(r.Base, filepath.Join(names[strings.Count(r.Base, "/")+1:]...)))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// isOpaque reports whether macOS would find the path by inode number, or under a prefix that only says how to look it up.
func isOpaque(path string) bool {
	top, _, _ := strings.Cut(path[1:], "/")
	return shell.OneOf(top, ".vol .file .nofollow .resolve")
}
