package bwrap

import (
	"fmt"

	"sbx/internal/fspath"
	"sbx/internal/rules"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// readGrants keep hidden paths closed where init cannot mount. Landlock has no deny, so each
// entry beside the way from the root to a hidden path is granted by itself. A grant belongs to a
// file, not to its name, so nothing that later comes to those directories can be read.
type readGrants struct {
	*hider
	ruleset *ruleset
	// onTheWay are the directories whose entries are granted one by one.
	onTheWay map[string]bool
	granted  map[fileID]bool
}

// landlockReads takes init's one readGrants, or nil, to its watcher, which starts beside the making of them.
var landlockReads = make(chan *readGrants, 1)

func grantReads(set *ruleset, plan Plan, streams []int) *readGrants {
	g := &readGrants{hider: newHider(plan.Hiding), ruleset: set, onTheWay: map[string]bool{}, granted: map[fileID]bool{}}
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
	for _, dir := range []string{"/dev", "/proc"} { // even under a hidden root
		set.allowPath(dir, ll.AccessFSReadFile)
	}
	for _, stream := range streams {
		// For "< /dev/stdin", wherever that leads. Pipes take no rule and need none.
		if flags, err := unix.FcntlInt(uintptr(stream), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_WRONLY {
			_ = g.allow(stream)
		}
	}
	return g
}

// grant makes an entry readable, but for the hidden paths beneath it.
func (g *readGrants) grant(dir int, name, path string) {
	fd, err := openNoLinks(dir, name, unix.O_PATH)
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
					g.grant(fd, e.name, join(path, e.name))
				}
			}
			return
		}
	}
	if err := g.allow(fd); err != nil && err != unix.EBADFD { //nolint:errorlint // a bare errno, for a file that takes no rule and needs none
		g.ruleset.err = fmt.Errorf("%s: %w", path, err)
	}
}

func (g *readGrants) allow(fd int) error {
	if st, err := lookAt(fd, ""); err == nil {
		g.granted[st.id] = true
	}
	return g.ruleset.allow(fd, ll.AccessFSReadFile)
}

// refuses reports whether Landlock keeps the command from reading what is at path now.
// It does not if that, or a directory above it, was granted, be it under another name.
func (g *readGrants) refuses(path string) bool {
	if g == nil {
		return false
	}
	for ; ; path = fspath.Parent(path) {
		if st, err := lookAt(unix.AT_FDCWD, path); err == nil && g.granted[st.id] {
			return false
		}
		if path == "/" {
			return true
		}
	}
}
