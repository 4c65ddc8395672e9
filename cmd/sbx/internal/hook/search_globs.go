package hook

import (
	"os"
	"slices"
	"strings"
	"unicode"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/internal/text"
)

// Most agents give ripgrep one glob, which either picks files or leaves them out. These functions return "" if they can make none.

// maxGlob keeps a glob from filling the model's context, since some agents repeat it in the result.
const maxGlob = 16 << 10

// choices returns the globs that one with braces stands for, or nil if they are too many or its syntax is not plain.
func choices(glob string) (all []string) {
	const most = 64
	before, rest, braced := strings.Cut(glob, "{")
	inner, after, closed := strings.Cut(rest, "}")
	if braced != closed || strings.ContainsAny(before, `}\,`) || strings.ContainsAny(inner, `{\`) || strings.Count(before, "[") != strings.Count(before, "]") {
		return nil
	} else if !braced {
		return []string{glob}
	}
	tails := choices(after)
	for choice := range strings.SplitSeq(inner, ",") {
		for _, tail := range tails {
			if all = append(all, before+choice+tail); len(all) > most || strings.Count(choice, "[") != strings.Count(choice, "]") {
				return nil
			}
		}
	}
	return all
}

// exclusion returns the glob that leaves out what excluded does, if that is given, and the others too.
func exclusion(excluded string, others []string) string {
	all := slices.Clone(others)
	given := choices(excluded)
	for _, glob := range given {
		// In braces, and beside a glob with a slash, ripgrep does not do this by itself.
		if glob = strings.TrimSuffix(glob, "/"); glob != "" && !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		if glob = strings.TrimPrefix(glob, "/"); glob != "" && !slices.Contains(all, glob) {
			all = append(all, glob)
		}
	}
	if given == nil {
		return ""
	}
	return "!{" + strings.Join(all, ",") + "}"
}

// around returns a glob for what glob picks in root, less the hidden paths. It names each of the entries beside the way to them.
//
// Ripgrep matches a glob from its own directory, which is root under some agents, and the agent's, dir, under others.
// So both globs, the given and the new, are taken from either.
func around(glob, root, dir string, hidden []string) string {
	isElsewhere := func(path string) bool { return !fspath.Within(path, root) } // as when the disk spells root otherwise
	if !fspath.Within(root, dir) || fspath.RealPath(root) != root || slices.ContainsFunc(hidden, isElsewhere) {
		return ""
	}
	var rests []rest
	for _, one := range choices(strings.TrimPrefix(glob, "./")) {
		if !strings.Contains(one, "/") {
			one = "**/" + one
		}
		rests = append(rests, rest(strings.TrimPrefix(one, "/")))
	}
	if rests == nil {
		return ""
	}
	way := strings.FieldsFunc(root[len(dir):], func(r rune) bool { return r == '/' })
	fromDir := rests
	for _, name := range way {
		fromDir = below(fromDir, name)
	}
	globs, ok := beside(slices.Concat(rests, fromDir), root, hidden)
	if len(way) > 0 {
		ok = ok && !fspath.Exists(fspath.Child(root, way[0])) // or a glob from the one could fit a hidden file from the other
		for _, glob := range globs {
			globs = append(globs, literally(strings.Join(way, "/"))+"/"+glob)
		}
	}
	if len(globs) == 0 {
		globs = []string{".git/.sbx-nothing"}
	}
	if glob = "/{" + strings.Join(globs, ",") + "}"; !ok || len(glob) > maxGlob || text.Escape(glob) != glob {
		return ""
	}
	return glob
}

// A rest is the part of a glob that has yet to match. It is "" once all of it has.
type rest string

// below returns what is left of the globs after one more name.
func below(globs []rest, name string) (left []rest) {
	for _, glob := range globs {
		first, after, _ := strings.Cut(string(glob), "/")
		switch {
		case first == "**" && after == "":
			left = append(left, "**/*", "")
		case first == "**":
			left = append(append(left, glob), below([]rest{rest(after)}, name)...)
		case glob != "" && rules.MatchName(first, name):
			left = append(left, rest(after))
		}
	}
	slices.Sort(left)
	return slices.Compact(left)
}

// beside returns globs, relative to dir, that together pick the same files as the given ones, but for the hidden.
func beside(globs []rest, dir string, hidden []string) (parts []string, ok bool) {
	entries, err := os.ReadDir(dir)
	ok = err == nil
	for _, e := range entries {
		path, name, left := fspath.Child(dir, e.Name()), literally(e.Name()), below(globs, e.Name())
		var inner []string
		switch {
		case slices.Contains(hidden, path) || e.Name() == ".git":
		case e.Type().IsRegular() && slices.Contains(left, ""):
			parts = append(parts, name)
		case !e.IsDir():
		case slices.ContainsFunc(hidden, func(h string) bool { return fspath.Within(h, path) }):
			var read bool
			inner, read = beside(left, path, hidden)
			ok = ok && read
		default:
			for _, glob := range left {
				inner = append(inner, string(glob))
			}
		}
		for _, glob := range inner {
			if glob != "" {
				parts = append(parts, name+"/"+glob)
			}
		}
	}
	return parts, ok
}

// literally returns the glob that matches only path.
func literally(path string) string {
	var b strings.Builder
	for _, r := range path {
		if r <= unicode.MaxASCII && !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-", r) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}
