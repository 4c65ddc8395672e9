// Package inuse finds the processes that have files open. It sees those that
// the user may inspect: their own, or for root all.
package inuse

import (
	"cmp"
	"os"
	"slices"
)

// A Use is one process's hold on one file.
type Use struct {
	Path    string
	PID     int
	Command string
	// Writing is set if the process can write to the file, by a descriptor or a shared mapping.
	Writing bool
}

// Find returns the uses of the files at some real, absolute paths, in the order of the
// paths' names. A file that this process has open, such as its own output, is passed over.
func Find(paths []string) ([]Use, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	uses, err := find(paths)
	own := map[string]bool{}
	for _, u := range uses {
		own[u.Path] = own[u.Path] || u.PID == os.Getpid()
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.PID, b.PID)) })
	var merged []Use
	for _, u := range uses {
		if last := len(merged) - 1; last >= 0 && merged[last].Path == u.Path && merged[last].PID == u.PID {
			merged[last].Writing = merged[last].Writing || u.Writing
		} else if !own[u.Path] {
			merged = append(merged, u)
		}
	}
	return merged, err
}
