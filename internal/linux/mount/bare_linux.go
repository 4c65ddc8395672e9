package mount

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/linux/confine"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A bare sandbox has no mounts. Its gate opens each file for the command, and so hides by name.

// IsInside reports whether this process runs in one of sbx's sandboxes. In a bare one, [OwnDir] is there only to be opened.
func IsInside() bool {
	fd, err := unix.Open(OwnDir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	}
	return err == nil || !errors.Is(err, unix.ENOENT) && fspath.Exists(OwnDir)
}

// Withholds reports whether a file that no rule hides is to be kept from a sandbox that began at that time, as a mirror
// would: it has taken the place of a link to a hidden path, or may be about to take that of a hidden file.
func (h Hiding) Withholds(fd int, path string, began time.Time, set *rules.RuleSet) bool {
	for at := path; at != "/"; at = fspath.Parent(at) {
		if _, wasLink := h.Links[at]; wasLink {
			return true
		}
		parent, name := split(at)
		if dir, ok := h.Dirs[parent]; ok && dir.namedAfterHidden(name) && !set.Granted(at) &&
			(!stays(unix.AT_FDCWD, at, began.Add(draftTimeAtStart)) || namedSince(at, began)) {
			return true
		}
	}
	parent, name := split(path)
	if _, ok := h.Dirs[parent]; !ok || set.Granted(path) {
		return false
	}
	if slices.Contains(h.Dirs[parent].Frozen, name) { // it has no copy, so it has appeared since the policy was loaded
		return true
	}
	st, err := statx(fd, "")
	return err != nil || st.kind == unix.S_IFREG &&
		(st.born.After(began) && looksTemporary(name, st.mode) && st.youngerThan(draftTime) || h.Dirs[parent].expects(path, set))
}

// namedSince reports whether what is at path was made or renamed after that time. An edit changes both of a file's times, and a rename only one.
func namedSince(path string, since time.Time) bool {
	var times unix.Stat_t
	st, err := statx(unix.AT_FDCWD, path)
	return err != nil || unix.Lstat(path, &times) != nil || st.born.After(since) || st.changed.After(since) && times.Ctim != times.Mtim
}

// GrantPrograms lets the command run any file but those in the closed paths: the kernel opens a program, and the gate
// cannot. Landlock has no deny, so each entry beside the way to one is granted by itself, and then each of opened.
func GrantPrograms(ruleset *confine.Ruleset, set *rules.RuleSet, closed, opened []string) {
	onTheWay := map[string]bool{}
	for _, path := range closed {
		for ; path != "/"; path = fspath.Parent(path) {
			onTheWay[fspath.Parent(path)] = true
		}
	}
	grant := func(dir int, name, path string) {
		if onTheWay[path] || set.Access(path) == rules.Hidden {
			return
		}
		if fd, err := nofollow.OpenPath(dir, name, unix.O_PATH); err == nil { // or it has gone, is a link, or is closed to the user
			ruleset.AllowRead(fd, path)
			unix.Close(fd)
		}
	}
	for path := range onTheWay {
		if set.Access(path) == rules.Hidden {
			continue
		}
		dir, err := fspath.OpenDir(path)
		if err != nil {
			continue
		}
		entries, _ := dir.ReadDir(-1) // what is not listed stays closed
		for _, e := range entries {
			if child := fspath.Child(path, e.Name()); e.IsDir() || e.Type().IsRegular() && mayBeRun(int(dir.Fd()), e.Name(), set.Granted(child)) {
				grant(int(dir.Fd()), e.Name(), child)
			}
		}
		dir.Close()
	}
	for _, path := range append(opened, "/") {
		grant(unix.AT_FDCWD, path, path)
	}
}

// mayBeRun reports whether a file is executable, or could be made so by the command. Asking costs far less than a rule does.
func mayBeRun(dir int, name string, writable bool) bool {
	return writable || unix.Faccessat(dir, name, unix.X_OK, 0) == nil
}
