package permit

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/profile"
)

// maxWithout bounds what one search is told to leave out.
const maxWithout = 500

// narrowSearch keeps a search from the hidden paths on its way down, or else refuses it. d is the decision about its top.
func (j *Judge) narrowSearch(c Call, t target, d Decision) Decision {
	narrows := j.NarrowsGrep && c.Tool == "Grep" && !c.implied && j.inWorkingDirs(t)
	for _, path := range j.Policy.HiddenIn(t.real()) {
		// Glob gives only names, and an empty directory may be a running sandbox's placeholder.
		if names, err := os.ReadDir(path); len(names) == 0 && (c.Tool == "Glob" || !errors.Is(err, syscall.ENOTDIR)) {
			continue
		}
		closed := j.Policy.CheckRead(path)
		// A credential store is not left to the agent's own matching.
		if j.Skips != nil && c.Tool == "Grep" && closed.Rule.Scope != profile.ScopeBuiltin && j.Skips(path) {
			continue
		} else if narrows && closed.Rule.Scope != profile.ScopeBuiltin && len(d.Without) < maxWithout {
			spelt, _ := j.onDisk(path)
			d.Hidden = append(d.Hidden, spelt)
			if glob := j.excluding(spelt, t.real()); !slices.Contains(d.Without, glob) {
				d.Without = append(d.Without, glob)
			}
			continue
		}
		d = Decision{Decision: closed, Part: "the search would reach " + path, Hidden: []string{path}}
		d.Verdict, d.Hint = profile.Deny, "search a narrower path, or run grep or find in the shell, where the sandbox hides it"
		break
	}
	return d
}

// excluding returns a glob for a path in a search of top. Ripgrep matches it from its own directory, which may be the agent's or
// the project's, so it has only what follows the deepest of them. The agent cuts globs at spaces and commas, so "*" stands for such.
func (j *Judge) excluding(path, top string) string {
	for _, dir := range []string{j.Policy.Places.Workspace, j.Policy.Places.Dir} {
		if len(dir) > len(top) && dir != path && fspath.Within(path, dir) {
			top = dir
		}
	}
	glob := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("/._-", r) {
			return r
		}
		return '*'
	}, strings.TrimPrefix(path[len(top):], "/"))
	for strings.Contains(glob, "**") {
		glob = strings.ReplaceAll(glob, "**", "*")
	}
	return "**/" + glob
}
