package gate

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A move is what a rename does to a directory, or to something in it.
type move struct {
	from, to string
	// handle leads init to it through the descriptor that was checked.
	handle string
}

func (m move) child(name string) move {
	return move{from: m.from + "/" + name, to: m.to + "/" + name, handle: m.handle + "/" + name}
}

func (r *request) rename(from, to name, flags uint) answer {
	r.recent.drop()
	source, miss, ok := r.locate(from)
	if !ok {
		return miss
	}
	dest, miss, ok := r.locate(to)
	if !ok {
		return miss
	}
	if r.isOpen(source.path) && r.isOpen(dest.path) {
		return pass
	}
	if lock := r.locks[source.path]; lock != nil && lock.config == dest.path && flags == 0 {
		return result(r.commitConfig(source.path))
	}
	journeys := []struct{ source, dest entry }{{source, dest}, {dest, source}}
	if flags&unix.RENAME_EXCHANGE == 0 {
		journeys = journeys[:1]
	}
	var dirs []move
	for _, j := range journeys {
		st, err := j.source.stat()
		if err != nil {
			return result(err)
		}
		kind := kindOf(st)
		if refused := r.forbiddenName(j.source, j.dest, kind); refused != "" {
			return r.refuseName(refused)
		}
		if kind != profile.Dir {
			continue
		}
		if flags == unix.RENAME_NOREPLACE && dest.exists() {
			return result(unix.EEXIST) // mv tries this before it moves into the directory, and one report is enough
		}
		handle := "/proc/self/fd/" + strconv.Itoa(j.source.dir) + "/" + strings.TrimRight(j.source.name, "/")
		m := move{from: j.source.path, to: j.dest.path, handle: handle}
		// The destination is reported: the launcher is silent on a path that cannot be written outside either.
		if why := r.forbiddenContent(m); why != "" {
			return r.refuseFor(m.to, why)
		}
		switch refused, err := r.carries(m); {
		case err != nil:
			return r.refuseFor(m.to, unlisted(refused))
		case refused != "":
			return r.refuseName(refused)
		}
		dirs = append(dirs, m)
	}
	if r.isOpen(source.path) || r.isOpen(dest.path) {
		return result(unix.EXDEV) // as between any two mounts
	}
	for _, m := range dirs {
		r.noteUnvendored(m)
	}
	if err := unix.Renameat2(source.dir, source.name, dest.dir, dest.name, flags); err != nil {
		return result(err)
	}
	for _, m := range dirs { // only now, or a failed rename would claim what lies at its destination
		r.noteMove(m.from, m.to)
	}
	return result(nil)
}

// forbiddenName returns the one of the two paths that a file of this kind may not leave or take, or "".
func (g *Gate) forbiddenName(source, dest entry, kind profile.Kind) string {
	if !g.writable(source.path, profile.File) || kind == profile.Dir && g.holdsProtected(source.path) {
		return source.path
	}
	if g.armsGit(dest.path+"/config") && dest.exists() { // a ".git", which noting it would make the command's own
		return dest.path
	}
	// Switching branches arms nothing, and noting it would have the user's worktree swept.
	switchesBranch := filepath.Base(dest.path) == "HEAD" && dest.exists()
	if !g.writable(dest.path, kind) || !switchesBranch && !g.note(dest.path) {
		return dest.path
	}
	return ""
}

func (g *Gate) holdsProtected(dir string) bool {
	return g.Pinned[dir] || g.armsGit(dir+"/config") || g.protectedIn(dir) != ""
}

// protectedIn returns a path in dir that exists and that a deny names, or "".
func (g *Gate) protectedIn(dir string) string {
	for _, r := range g.Rules.All() {
		if !r.Effect.Grants() && len(r.Glob) == 0 && profile.Within(r.Base, dir) && (entry{dir: g.root, name: r.Base}).exists() {
			return r.Base
		}
	}
	return ""
}

// forbiddenContent says why the repositories in a directory forbid its move, or returns "".
func (g *Gate) forbiddenContent(m move) string {
	if len(g.touched) >= maxTouched && g.notesBeneath(m.from) != nil {
		return tooManyNotes // there is no room for them to follow
	}
	return g.exposedByMove(m)
}

// carries returns a protected path that something in a directory would come to have, or "".
// With an error, the path is the directory that could not be listed.
func (g *Gate) carries(m move) (string, error) {
	if !g.Rules.StricterBeneath(m.to, m.from) {
		return "", nil
	}
	entries, err := os.ReadDir(m.handle)
	if err != nil {
		return m.from, err
	}
	for _, e := range entries {
		sub := m.child(e.Name())
		kind := profile.File
		if e.Type() == fs.ModeSymlink {
			kind = profile.Link
		}
		if !g.allowed(sub.to, kind) {
			return sub.to, nil
		}
		if e.IsDir() {
			if refused, err := g.carries(sub); refused != "" {
				return refused, err
			}
		}
	}
	return "", nil
}
