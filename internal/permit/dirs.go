package permit

import (
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/shell"
)

// Where a line's commands run, and so which paths its words stand for.

const maxDirs = 16

// followDirs works out where the commands may run. Any cd may fail or be
// skipped, so each adds to the directories and none takes one away.
func (h *lineJudge) followDirs() {
	h.dirs = []string{h.Policy.Places.Dir}
	for _, c := range h.line.Commands {
		if !shell.OneOf(c.Name(), "cd pushd popd") {
			continue
		}
		to := shell.Word{Value: "~", Home: true}
		if operands := shell.Operands(c.Words[1:], ""); len(operands) > 0 {
			to = operands[0]
		}
		h.lost = h.lost || to.Dynamic || to.Glob || to.Value == "-" || isOthersHome(to) || h.line.Loops || c.Name() == "popd"
		for _, t := range h.targets(to) {
			// The shell shortens "link/.." first, unless told not to.
			for _, dir := range []string{fspath.RealPath(t.given()), t.real()} {
				if len(h.dirs) == maxDirs {
					h.lost = true
				} else if !slices.Contains(h.dirs, dir) {
					h.dirs = append(h.dirs, dir)
				}
			}
			// After a link, ".." is no longer the parent of any directory in the list.
			h.lost = h.lost || len(t) > 2
		}
	}
}

func isOthersHome(w shell.Word) bool {
	return w.Home && w.Value != "~" && !strings.HasPrefix(w.Value, "~/")
}

func (h *lineJudge) staysInside() bool {
	return !h.lost && !slices.ContainsFunc(h.dirs, func(dir string) bool { return !h.inWorkingDirs(target{dir}) })
}

// targets returns the paths that a word may stand for.
func (h *lineJudge) targets(w shell.Word) (targets []target) {
	path := w.Value
	if !w.Home && strings.HasPrefix(path, "~") {
		path = "./" + path
	}
	for _, dir := range h.dirs {
		targets = append(targets, h.target(dir, path))
		if w.Glob {
			for _, match := range h.expand(dir, w) {
				targets = append(targets, h.target(dir, match))
			}
		}
		if w.Home || filepath.IsAbs(path) {
			break
		}
	}
	return targets
}

// known reports whether targets lists all that w may stand for.
func (h *lineJudge) known(w shell.Word) bool {
	return w.Literal() && (!h.lost || filepath.IsAbs(w.Value))
}
