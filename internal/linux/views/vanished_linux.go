package views

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
)

// A file whose removal is held is made to vanish, where the host allows that, and otherwise stays in sight.
// Init cannot see it then either, so whatever reads the real file, or mounts on it, first has it reappear.

// inSight stands in Holder.vanished for the mount of a file that the host would not let vanish.
const inSight = -1

// vanishRemoved brings the mounts up to date, before the lock is released.
func (h *Holder) vanishRemoved() {
	for path := range h.vanished {
		if !h.removed[path] {
			h.reappear(path)
		}
	}
	for path := range h.removed {
		// The gate and the sweep go by what a repository's own files hold.
		if _, ok := h.vanished[path]; ok || strings.Contains(path, "/.git/") || h.cleaning[path] != 0 && isAlive(h.cleaning[path]) {
			continue
		}
		delete(h.cleaning, path)
		tree, err := h.Watcher.Vanish(path)
		if err != nil {
			tree = inSight
		}
		h.vanished[path] = tree
	}
}

// reappear brings back the files at and beneath dir. Those that are still removed vanish again when the lock is released.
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

// Starting implements [gate.Holder]. "git clean -x" gives up if a name that it has listed cannot be looked at.
// So it is shown the files, and each vanishes again as it removes it.
func (h *Holder) Starting(thread int) {
	if !h.hasVanished.Load() || !cleansIgnored(argsOf(thread)) {
		return
	}
	defer h.lock()()
	for path := range h.vanished {
		h.cleaning[path] = thread
	}
	h.reappear("/")
}

func cleansIgnored(args []string) bool {
	return filepath.Base(args[0]) == "git" && slices.Contains(args, "clean") && slices.ContainsFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, "xX")
	})
}
