package seatbelt

import (
	"maps"
	"slices"
	"strings"

	"sbx/internal/rules"
)

// minCrowd is how many subdirectories of one directory must hold the same protected path before one wildcard stands
// for them all. That keeps the profile within Seatbelt's limits, but closes the path in their siblings too.
const minCrowd = 100

// A crowd is the protected paths DIR/*/TAIL, as in a directory of repositories.
type crowd struct{ dir, tail string }

// crowdsOf returns each way to put a wildcard in path, beneath root.
func crowdsOf(root, path string) (all []crowd) {
	for dir := root; ; {
		name, tail, ok := strings.Cut(path[len(dir)+1:], "/")
		if !ok {
			return all
		}
		all, dir = append(all, crowd{dir, tail}), dir+"/"+name
	}
}

// found holds what the search at the start found beneath the workspace.
type found struct {
	// single are the paths that are in no crowd, and crowded the others.
	single, crowded []string
	crowds          []crowd
}

func groupFound(workspace string, paths []string) (f found) {
	sizes, used := map[crowd]int{}, map[crowd]bool{}
	for _, path := range paths {
		for _, c := range crowdsOf(workspace, path) {
			sizes[c]++
		}
	}
	for _, path := range paths {
		all := crowdsOf(workspace, path)
		if i := slices.IndexFunc(all, func(c crowd) bool { return sizes[c] >= minCrowd }); i >= 0 {
			f.crowded, used[all[i]] = append(f.crowded, path), true
		} else {
			f.single = append(f.single, path)
		}
	}
	f.crowds = slices.SortedFunc(maps.Keys(used), func(a, b crowd) int { return strings.Compare(a.dir+"\x00"+a.tail, b.dir+"\x00"+b.tail) })
	return f
}

// crowdFilters match the paths of the crowds, and the directories between those and each crowd's own.
func (w *writer) crowdFilters(crowds []crowd) (paths, parents []filter) {
	for _, c := range crowds {
		start := regex(w.spelled(rules.Pattern{Base: c.dir}), wide, oneLevel)
		paths = append(paths, w.bounded("regex", start+spellings("/"+c.tail, wide)+beneath))
		for way := "/" + c.tail; way != ""; {
			way = way[:strings.LastIndexByte(way, '/')]
			if f := allOf(isDirectory, w.bounded("regex", start+spellings(way, wide)+"$")); !slices.Contains(parents, f) {
				parents = append(parents, f)
			}
		}
	}
	return paths, parents
}
