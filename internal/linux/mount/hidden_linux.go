package mount

import (
	"slices"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// Hidden returns the paths in the user's writable directories that have been given a mount to hide them.
// Some may have gone, or been opened, since. It takes no lock.
func (w *Watcher) Hidden() []string {
	if paths := w.hidden.Load(); paths != nil {
		return *paths
	}
	return nil
}

// noteHidden adds those of the mounts to what Hidden returns. The caller holds the lock.
func (w *Watcher) noteHidden(mounts ...Mount) {
	old := w.Hidden()
	paths := slices.Clip(old)
	for _, m := range mounts {
		if m.Access == rules.Hidden && m.Outer == rules.Writable && !m.Placeholder && !w.Rules.Layered(fspath.Parent(m.Path)) {
			paths = append(paths, m.Path)
		}
	}
	if len(paths) > len(old) {
		slices.SortFunc(paths, fspath.Compare)
		w.hidden.Store(new(slices.Compact(paths)))
	}
}
