package landlock

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sbx/internal/fspath"
	"sbx/internal/fsplan"
	"sbx/internal/linux/initd"
	"sbx/internal/rules"
	"sbx/profile"
)

// The gate opens every file that the command reads, but for a program, which the kernel opens. Landlock keeps hidden
// ones from being run. Its rules are fixed at the start, so nothing new can be run from a directory on the way to one.

// programPlaces returns the hidden paths from which nothing may be run, and the places to open whatever lies around them.
// A writable place is where new programs are made, so a hidden path in one counts only if it holds a program.
func programPlaces(policy *profile.Policy) (closed, opened []string) {
	for _, p := range policy.Files.Points {
		switch {
		case p.Access == rules.Writable || p.Access == rules.ReadOnly && p.Outer == rules.Hidden:
			opened = append(opened, p.Path)
		case p.Access != rules.Hidden || p.Kind == fspath.Absent && p.Setup != fsplan.SetupPrivate:
		case p.Outer != rules.Writable || p.Setup != fsplan.SetupPrivate && holdsProgram(p.Path):
			closed = append(closed, p.Path)
		}
	}
	return closed, opened
}

// holdsProgram errs on the side of yes.
func holdsProgram(top string) (holds bool) {
	const maxEntries = 10000
	seen := 0
	_ = filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error { // it ends with no error
		if seen++; seen > maxEntries || err != nil && !os.IsNotExist(err) || err == nil && e.Type().IsRegular() && isProgram(path) {
			holds = true
			return fs.SkipAll
		}
		return nil
	})
	return holds
}

func isProgram(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode()&0o111 == 0 {
		return false
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return true
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 4)) // what cannot be read cannot be run
	return string(start) == "\x7fELF" || strings.HasPrefix(string(start), "#!")
}

// programs has the inode of each file and directory that Landlock lets programs be run from, as far as a new one would be missed.
type programs map[string]uint64

func programsOf(spec initd.BareSpec, places profile.Places) programs {
	found, listed := programs{}, map[string]bool{}
	note := func(path string) {
		if info, err := os.Lstat(path); err == nil && (info.IsDir() || info.Mode().IsRegular() && info.Mode()&0o111 != 0) {
			found[path] = info.Sys().(*syscall.Stat_t).Ino
		}
	}
	for _, path := range spec.Opened {
		if isOnTheWay(spec.Closed, fspath.Parent(path)) {
			note(path)
		}
	}
	for _, path := range spec.Closed {
		// Directories such as /tmp never rest, and nor does Claude Code's.
		for dir := fspath.Parent(path); !listed[dir] && dir != "/"; dir = fspath.Parent(dir) {
			if listed[dir] = true; !fspath.Within(dir, places.Home) && !fspath.Within(dir, places.Workspace) || dir == places.ClaudeConfig {
				continue
			}
			entries, _ := fspath.ReadDir(dir) // it need not exist
			for _, e := range entries {
				note(fspath.Child(dir, e.Name()))
			}
		}
	}
	return found
}

// isOnTheWay reports whether dir is, or leads to, one of the closed paths.
func isOnTheWay(closed []string, dir string) bool {
	return slices.ContainsFunc(closed, func(path string) bool { return fspath.Within(path, dir) })
}

// added returns one that old lacks and that a command could miss, or "".
func (p programs) added(old programs, set *rules.RuleSet) string {
	for path, inode := range p {
		if old[path] == inode {
			continue
		} else if access := set.Access(path); access == rules.Writable || access == rules.ReadOnly && holdsProgram(path) {
			return path
		}
	}
	return ""
}
