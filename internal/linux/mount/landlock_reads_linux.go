package mount

import (
	"sbx/internal/fspath"
	"sbx/internal/linux/confine"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// ReadGrants keep hidden paths closed where init cannot mount. Landlock has no deny, so each
// entry beside the way from the root to a hidden path is granted by itself. A grant belongs to a
// file, not to its name, so nothing that later comes to those directories can be read.
type ReadGrants struct {
	*hider
	ruleset *confine.Ruleset
	// onTheWay are the directories whose entries are granted one by one.
	onTheWay map[string]bool
	granted  map[fileID]bool
}

// GrantReads opens all but the plan's hidden paths, in a ruleset that limits reads.
func GrantReads(ruleset *confine.Ruleset, plan Plan) *ReadGrants {
	g := &ReadGrants{hider: newHider(plan.Hiding), ruleset: ruleset, onTheWay: map[string]bool{}, granted: map[fileID]bool{}}
	for dir := range g.Dirs {
		for ; !g.onTheWay[dir]; dir = fspath.Parent(dir) {
			g.onTheWay[dir] = true
		}
	}
	// The command reads what it writes, so a writable place is granted whole.
	for _, dir := range plan.Writable() {
		delete(g.onTheWay, dir)
	}
	g.grant(unix.AT_FDCWD, "/", "/")
	for _, m := range plan.Mounts { // those that the walk does not come to
		if m.Access == rules.Writable || m.Shown != "" || m.Access == rules.ReadOnly && m.Outer == rules.Hidden {
			g.grant(unix.AT_FDCWD, m.Path, m.Path)
		}
	}
	for path, file := range plan.Frozen {
		if st, err := statx(unix.AT_FDCWD, path); !file.Absent && err == nil && st.isMountRoot { // or the copy has fallen off already
			g.grant(unix.AT_FDCWD, path, path)
		}
	}
	return g
}

// grant makes an entry readable, but for the hidden paths beneath it.
func (g *ReadGrants) grant(dir int, name, path string) {
	fd, err := nofollow.OpenPath(dir, name, unix.O_PATH)
	if err != nil { // it has gone, is a link, or is closed to the user
		return
	}
	defer unix.Close(fd)
	if g.onTheWay[path] {
		if g.hides(path, "") {
			return
		}
		if entries, ok := g.listAtStart(fd, path); ok {
			for _, e := range entries {
				if !e.hidden && !e.draft && e.kind != unix.S_IFLNK {
					g.grant(fd, e.name, fspath.Child(path, e.name))
				}
			}
			return
		}
	}
	if st, err := statx(fd, ""); err == nil {
		g.granted[st.id] = true
	}
	g.ruleset.AllowRead(fd, path)
}

// refuses reports whether Landlock keeps the command from reading what is at path now.
// It does not if that, or a directory above it, was granted, be it under another name.
func (g *ReadGrants) refuses(path string) bool {
	if g == nil {
		return false
	}
	for ; ; path = fspath.Parent(path) {
		if st, err := statx(unix.AT_FDCWD, path); err == nil && g.granted[st.id] {
			return false
		}
		if path == "/" {
			return true
		}
	}
}
