package permit

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/pattern"

	"sbx/internal/shell"
)

const (
	// maxMatches is how many of the files that a glob names are looked at.
	maxMatches = 1000
	// maxWildLevels keeps a glob from being a walk of the whole disk.
	maxWildLevels = 2
)

func hasWildcard(glob string) bool {
	_, wild := shell.Unescape(glob)
	return wild
}

// expand returns the files that a shell in dir would find for a glob.
func (h *lineJudge) expand(dir string, w shell.Word) []string {
	glob := w.Pattern
	if rest, ok := strings.CutPrefix(glob, "~/"); ok && w.Home {
		dir, glob = h.Policy.Places.Home, rest
	} else if filepath.IsAbs(glob) {
		dir = "/"
	}
	levels := strings.Split(filepath.Clean(glob), "/")
	if len(slices.DeleteFunc(slices.Clone(levels), func(level string) bool { return !hasWildcard(level) })) > maxWildLevels {
		return nil
	}
	matches := []string{dir}
	for _, level := range levels {
		matches = matchIn(matches, level)
	}
	if last, _ := shell.Unescape(levels[len(levels)-1]); !strings.HasPrefix(last, ".") {
		matches = slices.DeleteFunc(matches, func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") })
	}
	return matches[:min(len(matches), maxMatches)]
}

// matchIn returns what one level of a glob matches in the directories.
func matchIn(dirs []string, level string) (matches []string) {
	name, wild := shell.Unescape(level)
	var matcher *regexp.Regexp
	if wild && len(dirs) > 0 {
		if expr, err := pattern.Regexp(level, pattern.EntireString); err == nil {
			matcher, _ = regexp.Compile(expr) // a bad pattern is only a name
		}
	}
	for _, dir := range dirs {
		if matcher == nil {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				matches = append(matches, filepath.Join(dir, name))
			}
			continue
		}
		entries, _ := os.ReadDir(dir) // the shell passes over it too
		for _, e := range entries {
			if matcher.MatchString(e.Name()) {
				matches = append(matches, filepath.Join(dir, e.Name()))
			}
		}
	}
	return matches
}
