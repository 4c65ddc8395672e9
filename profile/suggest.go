package profile

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/internal/text"
)

// stateDirs, in the home directory, hold a directory for each tool. Parents come after their children.
var stateDirs = []string{
	".cache", ".config", ".local/share", ".local/state", ".local/lib", ".local",
	"Library/Caches", "Library/Application Support", "Library/Logs", "Library",
}

// sharedDirs hold the files of many programs, as do the top directories and those in home that are named here.
var sharedDirs = []string{
	"~/Desktop", "~/Documents", "~/Downloads", "/var/tmp", "/var/cache", "/var/lib", "/var/log", "/var/run",
	"/usr/lib", "/usr/share", "/usr/local", "/usr/local/lib", "/usr/local/share", "/private/tmp", "/private/var/tmp",
}

// programDirs are the names of directories whose files run outside later.
var programDirs = []string{"bin", "sbin", "shims"}

// WriteEntry returns the allowWrite entry to suggest after a write to path, which is real, was refused.
// A tool's names differ from run to run, and it stops at its first refusal, so the entry is its whole directory
// wherever that is safe to open. It ends in a slash if the directory has yet to be made, and is "" if no entry would help.
func (p *Policy) WriteEntry(path string) string {
	if fspath.Parent(path) == p.Places.Home && isDraft(filepath.Base(path)) && !fspath.Exists(path) {
		return ""
	}
	top := p.toolDir(path)
	if top == "" && !fspath.Exists(path) {
		top = fspath.Parent(path)
	}
	entry := path
	for dir := fspath.Parent(path); top != "" && fspath.Within(dir, top) && p.mayOpenWhole(dir); dir = fspath.Parent(dir) {
		entry = dir
	}
	if entry != path && !fspath.Exists(entry) {
		entry += "/"
	}
	return entry
}

// isDraft reports whether name is like ".toolrc.lock" or ".toolrc.x7Rq2a", which is about to be renamed over another.
func isDraft(name string) bool {
	const shortestRandom = 6 // as mkstemp(3) makes
	suffix := filepath.Ext(strings.TrimPrefix(name, "."))
	return suffix == ".lock" || strings.HasPrefix(suffix, ".tmp") || len(suffix) > shortestRandom && strings.ContainsFunc(suffix, func(r rune) bool {
		return unicode.IsUpper(r) || unicode.IsDigit(r)
	})
}

// toolDir returns the directory in which one tool keeps path, such as ~/.cache/tool or ~/.tool, or "".
func (p *Policy) toolDir(path string) string {
	for _, name := range append(slices.Clip(stateDirs), "") {
		shared := fspath.RealPath(filepath.Join(p.Places.Home, name))
		if rest, ok := strings.CutPrefix(path, shared+"/"); ok && (name != "" || strings.HasPrefix(rest, ".")) {
			tool, _, _ := strings.Cut(rest, "/")
			return fspath.Child(shared, tool)
		}
	}
	return ""
}

func (p *Policy) mayOpenWhole(dir string) bool {
	short := p.Places.Tilde(dir)
	shared := fspath.Parent(dir) == "/" || slices.Contains(sharedDirs, short) || slices.Contains(stateDirs, strings.TrimPrefix(short, "~/"))
	return !shared && !holdsPrograms(dir) && !fspath.Within(p.Places.Workspace, dir) && !fspath.Exists(fspath.Child(dir, ".git")) &&
		p.MaySuggest(dir, rules.GrantWrite)
}

// holdsPrograms looks for a directory of them, and for an executable among the first entries.
func holdsPrograms(dir string) bool {
	const enough = 200
	var entries []fs.DirEntry
	if f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
		defer f.Close()
		entries, _ = f.ReadDir(enough) // an empty directory is an error
	}
	return slices.ContainsFunc(programDirs, func(name string) bool { return fspath.Exists(fspath.Child(dir, name)) }) ||
		slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			info, err := e.Info()
			return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
		})
}

// MaySuggest reports whether an entry with the effect would open path, and would open no secret or program with it.
func (p *Policy) MaySuggest(path string, effect rules.Effect) bool {
	amongPrograms := slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return slices.Contains(programDirs, name) })
	if p.Places.tooBroad(path) || effect == rules.GrantWrite && amongPrograms {
		return false
	}
	set := p.Files.Rules.All()
	for _, r := range set {
		closely := r.Effect == rules.HideStore || r.Effect == rules.Protect || strings.HasPrefix(r.Key, "credentials.")
		if closely && (r.Covers(path) || fspath.Within(r.Base, path)) {
			return false
		}
	}
	grant := &rules.FileRule{PathRule: rules.PathRule{Pattern: rules.Pattern{Base: path}}, Effect: effect}
	access := rules.NewRuleSet(append(slices.Clone(set), grant)...).Access(path)
	return access == rules.Writable || access == rules.ReadOnly && effect == rules.GrantRead
}

// withWriteEntry makes the hint of a write that no rule grants name [Policy.WriteEntry].
func (p *Policy) withWriteEntry(d Decision, path string) Decision {
	if d.Rule.Key == Ungranted {
		if entry := p.WriteEntry(path); entry == "" {
			d.Hint = "no entry lets a file directly in your home directory be replaced: make that change outside the sandbox"
		} else if entry != path {
			d.Hint = "allow it with --allow-write " + text.Quote(entry)
		}
	}
	return d
}

// Ungranted is the Key of the default that refuses a write which no entry names.
const Ungranted = "not in allowWrite"
