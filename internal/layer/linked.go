package layer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/inputs"
	"sbx/internal/rules"
)

// AsLinked returns a Temp as it is where no overlay can be mounted: the workspace's directory itself, in which each
// of the host's entries is a copy, a mount or a link to [Dir.Alias]. No mount can stand behind a link, so what holds a hidden path is Real.
func (l Layer) AsLinked() Layer {
	l.Linked, l.Real = true, slices.Clone(l.Real)
	for _, path := range slices.Concat(l.Masked, l.Veiled) {
		l.keepReal(path)
	}
	l.Masked, l.Veiled = nil, nil
	// A socket holds nothing to hide, and is often replaced, which takes a mask off.
	l.Withheld = slices.DeleteFunc(slices.Clone(l.Real), func(path string) bool {
		info, err := inputs.Lstat(path)
		return err == nil && info.Mode().Type() == os.ModeSocket
	})
	return l
}

// Aliases reports whether a command can also find the host's file at path under l's alias.
func (l Layer) Aliases(path string) bool {
	return l.Linked && fspath.Within(path, l.Path) && !withinAny(path, l.Withheld)
}

// Alias returns where a command finds the host's directory of the linked layer at path. Outside, that is empty.
func (d Dir) Alias(path string) string { return fspath.Child(d.Path, AliasPrefix+d.Name(path)) }

// AliasPrefix and a layer's name make that of its alias.
const AliasPrefix = ".host+"

// Unalias returns the path that a command knows a file by, given one that a link to the host's entry has led to.
func Unalias(path string) string {
	dir, rest, ok := strings.Cut(path, "/"+AliasPrefix)
	if !ok || filepath.Base(fspath.Parent(dir)) != DirName {
		return path
	}
	name, rest, _ := strings.Cut(rest, "/")
	return filepath.Join(Dir{}.PathOf(name), rest)
}

// Borrows reports whether the way to path, in the layer at top, crosses a link to the host's entry.
func (d Dir) Borrows(top, path string) bool {
	for ; path != top; path = fspath.Parent(path) {
		own := d.Of(top) + path[len(top):]
		if target, _ := inputs.Readlink(own); target == d.Alias(top)+path[len(top):] && IsDirect(fspath.Parent(own)) {
			return true
		}
	}
	return false
}

// withAlias returns the rules with l's alias open to reading, but for what is withheld there.
func (d Dir) withAlias(all []*rules.FileRule, l Layer) []*rules.FileRule {
	alias := d.Alias(l.Path)
	all = slices.Clone(all)
	for i, r := range all {
		if r.Effect != rules.GrantRead && r.Covers(alias) {
			excepted := *r
			excepted.Except = append(slices.Clip(r.Except), alias)
			all[i] = &excepted
		}
	}
	for _, path := range l.Withheld {
		all = append(all, &rules.FileRule{PathRule: rules.Literal(rules.Builtin("it is only to be found at", path), alias+path[len(l.Path):]), Effect: rules.Seal})
	}
	return all
}

func (d Dir) aliasPoints(l Layer, fs fspath.Resolver) []fsplan.Point {
	alias := d.Alias(l.Path)
	points := []fsplan.Point{{Path: alias, Source: l.Path, Kind: fspath.Dir, Access: rules.ReadOnly, Setup: fsplan.SetupPrivate}}
	for _, path := range l.Withheld {
		points = append(points, fsplan.Point{Path: alias + path[len(l.Path):], Kind: fs.Kind(path), Access: rules.Hidden})
	}
	return points
}
