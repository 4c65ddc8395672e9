package seatbelt

import (
	"maps"
	"path"
	"slices"
	"strings"

	"sbx/internal/rules"
)

// Many names share one expression, since a rule for each would spell out the workspace's path again and again.

// skip matches as many levels as p has, whatever their names. Another filter must check those.
func skip(p rules.Pattern) string { return "^" + strings.Repeat(oneLevel, levels(p)) }

func wideNames(names []string) []string {
	choices := make([]string, len(names))
	for i, name := range names {
		choices[i] = spellings(name, wide)
	}
	return choices
}

// packed matches any of the choices between head and tail, in as few expressions as Seatbelt takes.
func (w *writer) packed(head string, choices []string, tail string) filter {
	var filters []filter
	for len(choices) > 0 {
		n, size := 1, len(head)+len(choices[0])+len("()")+len(tail)
		for ; n < len(choices) && size+1+len(choices[n]) <= maxString; n++ {
			size += 1 + len(choices[n])
		}
		filters = append(filters, w.bounded("regex", head+either(choices[:n])+tail))
		choices = choices[n:]
	}
	return anyOf(filters...)
}

// maxPacked is the longest spelling of a directory, or of the names in it, that shares an expression.
const maxPacked = 350

// anyPath matches every spelling of the paths, which lie beneath root, followed by tail.
func (w *writer) anyPath(root string, paths []string, tail string) filter {
	top := w.spelled(rules.Pattern{Base: root})
	names := map[string][]string{}
	var alone, shared []filter
	for _, p := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		p = w.run.Spell(p)
		rest, ok := strings.CutPrefix(p, top.Base+"/")
		dir, name := path.Split("/" + rest)
		if dir, name = spellings(dir, wide), spellings(name, wide); !ok || max(len(dir), len(name), len(skip(top))+100) > maxPacked {
			alone = append(alone, w.bounded("regex", regex(rules.Pattern{Base: p}, wide, tail)))
			continue
		}
		if n := len(names[dir]) - 1; n >= 0 && len(names[dir][n])+len(name) < maxPacked {
			names[dir][n] += "|" + name
		} else {
			names[dir] = append(names[dir], name)
		}
	}
	// Directories with the same names, as all git directories are, share them.
	dirs := map[string][]string{}
	for _, dir := range slices.Sorted(maps.Keys(names)) {
		for _, list := range names[dir] {
			dirs[list] = append(dirs[list], dir)
		}
	}
	for _, list := range slices.Sorted(maps.Keys(dirs)) {
		shared = append(shared, w.packed(skip(top), dirs[list], "("+list+")"+tail))
	}
	return anyOf(append(alone, allOf(w.match(top, wide), anyOf(shared...)))...)
}

// isFound reports whether r protects what the search at the start found in a subdirectory of the workspace.
func (w *writer) isFound(r *rules.FileRule) bool {
	rest, ok := strings.CutPrefix(r.Base, w.policy.Places.Workspace+"/")
	if !ok || r.Effect != rules.Protect || len(r.Glob)+len(r.Except) > 0 {
		return false
	}
	return r.Removable || slices.ContainsFunc(rules.Names(rules.InSandbox), func(name string) bool { return strings.HasSuffix(rest, "/"+name) })
}
