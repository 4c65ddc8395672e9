package git

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
)

// RiskyModule returns why after may not replace before as a ".gitmodules", or "".
// before is nil if there was none. A variable whose values stay as they were is not judged.
func RiskyModule(before, after []byte) string {
	if bytes.Equal(before, after) {
		return ""
	}
	if len(after) > maxFile {
		return "it is larger than 4 MiB"
	}
	config, err := ParseConfig(after)
	if err != nil {
		return err.Error()
	}
	old, err := ParseConfig(before)
	if err != nil {
		old = nil // git obeyed none of it
	}
	was, now := old.byKey(), config.byKey()
	kept := map[string]bool{}
	for key, values := range now {
		kept[key] = slices.Equal(was[key], values)
	}
	for _, e := range config {
		if why := riskyModuleEntry(e); why != "" && !kept[e.Key()] {
			return fmt.Sprintf("%q %s", e.Key(), why)
		}
	}
	// A name is a directory in .git/modules, so "a/hooks" would fill the hooks of "a".
	oldNames, names := moduleNames(old), moduleNames(config)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		for outer := path.Dir(name); outer != "." && outer != "/"; outer = path.Dir(outer) {
			if names[outer] && (!oldNames[outer] || !oldNames[name]) {
				return fmt.Sprintf("submodule %q would lie in the git directory of %q", name, outer)
			}
		}
	}
	return ""
}

func (c Config) byKey() map[string][]string {
	values := map[string][]string{}
	for _, e := range c {
		values[e.Key()] = append(values[e.Key()], e.Value)
	}
	return values
}

// moduleNames are in lower case, since the file system may ignore case.
func moduleNames(c Config) map[string]bool {
	names := map[string]bool{}
	for _, e := range c {
		names[path.Clean(strings.ToLower(e.Subsection))] = true
	}
	return names
}

// maxModuleName is the longest path that Linux takes.
const maxModuleName = 4096

func riskyModuleEntry(e Entry) string {
	switch {
	case hasControl(e.Subsection + e.Value): // which also covers the one place where versions of git parse differently
		return "has a control character"
	case e.Section != "submodule" && e.Key() != "fetch.recursesubmodules":
		return "is not about a submodule"
	case e.HasSubsection && (!staysInside(e.Subsection) || len(e.Subsection) > maxModuleName):
		return "has a name that leads outside .git/modules"
	case strings.HasPrefix(e.Value, "-"):
		return "would be taken for an option"
	case (e.Name == "path" || e.Name == "gitdir") && !staysInside(e.Value):
		return "leads outside the checkout, or into .git"
	case e.Name == "update" && !slices.Contains([]string{"checkout", "rebase", "merge", "none"}, e.Value),
		e.Name == "url" && !isModuleAddress(e.Value):
		return "could run a program"
	}
	return ""
}

// staysInside reports whether name lies beneath the directory that it starts
// from, and in no ".git", on every file system that git knows.
func staysInside(name string) bool {
	name = strings.ReplaceAll(name, `\`, "/")
	if path.IsAbs(name) || path.Clean(name) == "." {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		// HFS+ ignores format characters; NTFS has short names and streams, and ignores final dots and spaces.
		part = strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) {
				return -1
			}
			return unicode.ToLower(r)
		}, part)
		file, _, _ := strings.Cut(part, ":")
		if file = strings.TrimRight(file, ". "); part == ".." || file == ".git" || file == "git~1" {
			return false
		}
	}
	return true
}

// isModuleAddress accepts a local path too: git clones a submodule from one only
// if the user allows it, and a clone runs nothing of its source's.
func isModuleAddress(address string) bool {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		how, _ := transportOf(address)
		return how != byProgram
	}
	// Each "../" takes a part off the superproject's address, so that what follows can become its host or scheme.
	how, _ := transportOf("https://host/" + address)
	return how == byNetwork && !slices.ContainsFunc([]string{":", "//", "./-", "@-"}, func(s string) bool { return strings.Contains(address, s) })
}
