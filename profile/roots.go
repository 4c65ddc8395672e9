package profile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/inputs"
)

// A root holds the caches and layers, or the $TMPDIRs, of all workspaces. Variables move both, so
// each that has been used is recorded, for a run with other variables to hide. rootsDir is in
// [writableDir] and has the same files. They are apart because every start lists them.
const rootsDir = "roots"

func (p Places) roots() []string { return []string{fspath.Parent(p.Cache), fspath.Parent(p.Temp)} }

func (p Places) recordRoots() error {
	var errs []error
	for _, root := range p.roots() {
		errs = append(errs, p.record(filepath.Join(rootsDir, pathID(root)), root))
	}
	// Some shells make a $TMPDIR of their own each time. A cache that is absent may be on a disk that comes back.
	for record, root := range p.recordedRoots() {
		if filepath.Base(root) == filepath.Base(fspath.Parent(p.Temp)) && !fspath.Exists(root) {
			_ = os.Remove(record) // it costs only time
		}
	}
	return errors.Join(errs...)
}

// recordedRoots returns those that are not this run's, by the files that record them.
func (p Places) recordedRoots() map[string]string {
	roots := map[string]string{}
	for _, dir := range p.records() {
		dir = fspath.Child(dir, rootsDir)
		entries, _ := fspath.ReadDir(dir) // there are none before the first run
		for _, e := range entries {
			if slices.ContainsFunc(p.roots(), func(own string) bool { return pathID(own) == e.Name() }) {
				continue
			}
			record := fspath.Child(dir, e.Name())
			data, _ := inputs.ReadFile(record) // it may be half written, which its name shows
			if root := strings.TrimSuffix(string(data), "\n"); pathID(root) == e.Name() {
				roots[record] = root
			}
		}
	}
	return roots
}

// otherRoots returns the usual root of the caches and the recorded ones, but for this run's own.
func (p Places) otherRoots() []string {
	roots := []string{fspath.Child(fspath.RealPath(filepath.Join(p.Home, ".cache")), "sbx")}
	for _, root := range p.recordedRoots() {
		roots = append(roots, root)
	}
	slices.Sort(roots)
	return slices.DeleteFunc(slices.Compact(roots), func(root string) bool { return slices.Contains(p.roots(), root) })
}
