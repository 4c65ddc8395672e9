package views

import (
	"strings"

	"sbx/internal/fspath"
)

// A file whose removal is held vanishes for a git that seeks it, where the host allows that: a mount has its name answer ENOENT.
// Init cannot see it then either, so whatever reads the real file, or mounts on it, first has it reappear.

// inSight stands in Holder.vanished for the mount of a file that the host would not let vanish.
const inSight = -1

// vanishRemoved brings the mounts up to date, before the lock is released.
func (h *Holder) vanishRemoved() {
	sought := h.isSought()
	for path := range h.vanished {
		if !h.removed[path] || !sought {
			h.reappear(path)
		}
	}
	for path := range h.removed {
		// The gate and the sweep go by what a repository's own files hold.
		if _, ok := h.vanished[path]; ok || !sought || strings.Contains(path, "/.git/") {
			continue
		}
		tree, err := h.Watcher.Vanish(path)
		if err != nil {
			tree = inSight
		}
		h.vanished[path] = tree
	}
}

// reappear brings back the files at and beneath dir. Those that git must still miss vanish again when the lock is released.
func (h *Holder) reappear(dir string) {
	for path, tree := range h.vanished {
		if !fspath.Within(path, dir) {
			continue
		}
		if delete(h.vanished, path); tree == inSight {
			continue
		} else if err := h.Watcher.Reappear(path, tree); err != nil {
			h.Lose(err)
		}
	}
}
