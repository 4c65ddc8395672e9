package gate

import (
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// What a directory's move does to the repositories in it.

// maxUnvendored bounds the descriptors that init holds. Any more repositories cannot move back.
const maxUnvendored = 1024

// noteUnvendored remembers the repositories that a move takes from among
// packages. They are open to the command already, so it gains nothing by
// moving them back. Each is held open, or its inode number could pass to one of the user's.
func (r *request) noteUnvendored(m move) {
	if !r.WatchRepos || !r.Rules.Vendored(m.from) || r.Rules.Vendored(m.to) {
		return
	}
	entries, _ := os.ReadDir(m.handle) // what is missed is guarded like any other
	for _, e := range entries {
		if e.Type() != fs.ModeDir {
			continue
		}
		sub := m.child(e.Name())
		if e.Name() == ".git" && !r.touched[sub.from] && len(r.unvendored) < maxUnvendored {
			r.holdUnvendored(sub)
		}
		r.noteUnvendored(sub)
	}
}

func (r *request) holdUnvendored(dotGit move) {
	fd, err := unix.Open(dotGit.handle, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	// Its real path is judged, since another sandbox may have put a link in the way.
	if f, err := r.describe(fd); err == nil && r.Rules.Vendored(f.path) && !r.unvendored[idOf(f.Stat_t)] {
		r.unvendored[idOf(f.Stat_t)] = true
	} else {
		unix.Close(fd)
	}
}

func (g *Gate) wasVendored(dotGit move) bool {
	var st unix.Stat_t
	return unix.Lstat(dotGit.handle, &st) == nil && g.unvendored[idOf(st)]
}

// exposedByMove says how the move might open a guarded repository to the
// command, or have it swept as its own. Otherwise it returns "".
func (g *Gate) exposedByMove(m move) string {
	liftsThere := slices.ContainsFunc(g.Lifted, func(p profile.Pattern) bool {
		return profile.Within(p.Base, m.to) || profile.Within(m.to, p.Base)
	})
	if !g.WatchRepos || g.Rules.Vendored(m.from) || !liftsThere && !g.Rules.Vendored(m.to) && g.notesBeneath(m.to) == nil {
		return "" // the usual case, which needs no search
	}
	return g.findExposed(m)
}

func (g *Gate) findExposed(m move) (why string) {
	entries, err := os.ReadDir(m.handle)
	if err != nil {
		return unlisted(m.from)
	}
	for _, e := range entries {
		sub := m.child(e.Name())
		if e.Type() != fs.ModeDir || g.Rules.Vendored(sub.from) {
			continue
		}
		if e.Name() == ".git" && g.exposes(sub) && !g.wasVendored(sub) {
			return "the repository " + m.from + " would lose its protection there"
		}
		if why := g.findExposed(sub); why != "" {
			return why
		}
	}
	return ""
}

func (g *Gate) exposes(dotGit move) bool {
	return slices.ContainsFunc(armingParts, func(name string) bool {
		part := dotGit.child(name)
		liftsInside := slices.ContainsFunc(g.Lifted, func(p profile.Pattern) bool { return profile.Within(p.Base, part.to) })
		return g.armsGit(part.from) && (!g.armsGit(part.to) || liftsInside || g.toSweep[dotGit.to])
	})
}
