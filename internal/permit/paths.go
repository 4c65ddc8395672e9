package permit

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"
)

// foldsCase is set where file systems usually ignore case, so that a refusal must too.
const foldsCase = runtime.GOOS == "darwin"

const maxRespellings = 8

// A target is a path under all its names: as given, then each link on the way, and last where it leads, as the disk spells that.
type target []string

func (j *Judge) target(dir, path string) target {
	path = j.spelled(dir, path)
	t := append(target{filepath.Clean(path)}, fspath.Route(path)...)
	// Each respelling can bring a link into sight, and each link another spelling.
	for range maxRespellings {
		spelt, _ := j.onDisk(t.real())
		if spelt == t.real() {
			break
		}
		t = append(append(t, spelt), fspath.Route(spelt)...)
	}
	return t
}

func (t target) given() string { return t[0] }
func (t target) real() string  { return t[len(t)-1] }

func (j *Judge) workingDirs() []string {
	dirs := []string{j.Policy.Places.Workspace}
	for _, r := range j.Policy.Files.WorkingDirs {
		dirs = append(dirs, fspath.RealPath(r.Base))
	}
	return dirs
}

func (j *Judge) inWorkingDirs(t target) bool {
	return slices.ContainsFunc(j.workingDirs(), func(dir string) bool { return fspath.Within(t.real(), dir) })
}

func (j *Judge) isProtected(t target) bool {
	return slices.ContainsFunc(t, func(path string) bool {
		if slices.ContainsFunc(j.Policy.Files.SettingsFiles, func(file string) bool { return path == file || path == fspath.RealPath(file) }) {
			return true
		}
		// A workspace may itself lie in such a directory.
		if fspath.Within(path, j.Policy.Places.Workspace) {
			path = path[len(j.Policy.Places.Workspace):]
		}
		path = strings.ReplaceAll(strings.ToLower(path), "/.claude/worktrees/", "/")
		return slices.ContainsFunc(rules.Names(rules.ByApproval), func(name string) bool { return strings.Contains(path+"/", "/"+name+"/") })
	})
}

// spelled makes a path absolute, and changes nothing else.
func (j *Judge) spelled(dir, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return j.Policy.Places.Home + path[1:]
	} else if !filepath.IsAbs(path) {
		return dir + "/" + path // not Join, which would drop "link/.."
	}
	return path
}
