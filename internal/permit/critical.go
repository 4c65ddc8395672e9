package permit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
	"sbx/internal/shell"
	"sbx/profile"
)

// nearMounts are the paths at and just below the places where drives are mounted.
const nearMounts = "/Volumes/* /Volumes/*/* /System/Volumes /System/Volumes/* /System/Volumes/*/* /media/* /media/*/* /media/*/*/* " +
	"/run/media /run/media/* /run/media/*/* /run/media/*/*/* /mnt/* /mnt/?/*"

// criticalRemoval is the breaker: no rule and no mode approves what it finds.
func (h *lineJudge) criticalRemoval() (Decision, bool) {
	for _, c := range h.line.Commands {
		if c.Name() != "rm" && c.Name() != "rmdir" {
			continue
		}
		recursive := shell.HasOption(c.Args(), "-r -R --recursive")
		for _, w := range shell.Operands(c.Words[1:], "") {
			if h.isCritical(w, recursive) {
				return builtin(profile.Ask, "it may remove a critical path", c.String()), true
			}
		}
	}
	return Decision{}, false
}

func (h *lineJudge) isCritical(w shell.Word, recursive bool) bool {
	// The danger is a variable that turns out empty.
	path := w.Least
	dir, last := filepath.Split(path)
	switch {
	case path == "":
		return w.Output && recursive
	case strings.Trim(path, `\`) == "", isOthersHome(w) && !strings.Contains(strings.TrimRight(path, "/*"), "/"):
		return true
	case w.Glob && recursive && hasWildcard(filepath.Dir(w.LeastPattern)) && strings.Trim(last, "*") == "":
		return true // it goes through links to directories
	case w.Glob && recursive && last == "*" && !filepath.IsAbs(path) && (len(h.dirs) > 1 || h.lost):
		return true
	}
	if w.Dynamic && !w.Glob && isNothingAtRoot(path) {
		return false // "$TMPDIR/build"
	}
	everything := w.Glob && strings.Contains(last, "*") && strings.Trim(last, ".*") == ""
	if everything {
		path = dir + "."
	}
	return slices.ContainsFunc(h.targets(shell.Word{Value: path, Pattern: w.LeastPattern, Home: w.Home, Glob: w.Glob && !everything}), func(t target) bool {
		paths := []string{t.given(), filepath.Join(fspath.RealPath(fspath.Parent(t.given())), filepath.Base(t.given()))}
		if everything || last == "" {
			paths = append(paths, t.real())
		}
		return slices.ContainsFunc(paths, func(path string) bool { return h.isCriticalPath(path, recursive, everything) })
	})
}

// isNothingAtRoot reports whether path is a name in "/" that neither this machine nor the usual ones have.
func isNothingAtRoot(path string) bool {
	const usual = "bin boot dev etc home lib lib64 media mnt opt proc root run sbin srv sys tmp usr var Applications Library System Users Volumes private"
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	_, err := os.Lstat(path)
	return dir == "/" && errors.Is(err, fs.ErrNotExist) && !shell.OneOf(name, usual)
}

// isCriticalPath judges the removal of path, or with contents of all that it holds.
func (h *lineJudge) isCriticalPath(path string, recursive, contents bool) bool {
	places := h.Policy.Places
	kept := []string{places.Home, places.Workspace, places.Dir}
	if contents {
		kept = append(h.workingDirs(), places.Home, fspath.Parent(places.Dir))
	}
	atRoot := fspath.Parent(path) == "/" && !strings.Contains(path, shell.Something)
	if atRoot || slices.ContainsFunc(kept, func(dir string) bool { return fspath.Within(dir, path) }) {
		return true
	}
	return (recursive || contents) && !fspath.Within(path, places.Workspace) && slices.ContainsFunc(strings.Fields(nearMounts), func(glob string) bool { return rules.MatchPath(glob, path) })
}
