package gate

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// locate resolves a name that a call is about to make or remove.
func (r *request) locate(n name) (e entry, miss answer, ok bool) {
	rt, err := r.route(n, 0)
	if err != nil {
		return e, pass, false
	}
	if e, err = r.entry(rt); err != nil {
		return e, r.lost(rt, err), false
	}
	return e, pass, true
}

// allowed reports whether a name may come or go. A link may not stand where
// it would give a protected path beneath it another meaning.
func (g *Gate) allowed(path string, kind profile.Kind) bool {
	_, isLock := g.configOfLock(path)
	return !isLock && g.Rules.Access(path) == profile.Writable && (kind != profile.Link || !g.Rules.LeadsThrough(path))
}

// writable is allowed, for a file that is to be made, written or given another name.
func (g *Gate) writable(path string, kind profile.Kind) bool {
	return g.allowed(path, kind) && !g.armsGit(path)
}

// admit is writable for a change that is about to be made, which it notes.
func (g *Gate) admit(path string, kind profile.Kind) bool {
	return g.writable(path, kind) && g.note(path)
}

func kindOf(st unix.Stat_t) profile.Kind {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return profile.Dir
	case unix.S_IFLNK:
		return profile.Link
	}
	return profile.File
}

// makeName runs create, which fails if the name is taken, where the rules allow.
func (r *request) makeName(n name, kind profile.Kind, create func(entry) error) answer {
	e, miss, ok := r.locate(n)
	switch {
	case !ok:
		return miss
	case r.isOpen(e.path):
		return pass
	case filepath.Base(e.path) == ".git" && e.exists(): // or it would pass for the command's own
		return result(unix.EEXIST)
	case r.admit(e.path, kind):
		return result(create(e))
	case e.exists():
		return pass
	}
	return r.refuseName(e.path)
}

func (r *request) mkdir(n name, mode uint32) answer {
	return r.makeName(n, profile.Dir, func(e entry) error {
		return r.making(e, func(dir int) error { return unix.Mkdirat(dir, e.name, mode) })
	})
}

func (r *request) mknod(n name, mode uint32, device int) answer {
	return r.makeName(n, profile.File, func(e entry) error {
		return r.making(e, func(dir int) error { return unix.Mknodat(dir, e.name, mode, device) })
	})
}

func (r *request) symlink(target uint64, n name) answer {
	text, err := r.text(target)
	if err != nil {
		return pass
	}
	return r.makeName(n, profile.Link, func(e entry) error { return unix.Symlinkat(text, e.dir, e.name) })
}

func (r *request) link(from, to name, flags int) answer {
	rt, err := r.route(from, 0)
	if err != nil || flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return pass
	}
	var f file
	if rt.text == "" && flags&unix.AT_EMPTY_PATH != 0 {
		f, err = r.describe(rt.from)
	} else {
		f, err = r.deepFile(rt, flags&unix.AT_SYMLINK_FOLLOW != 0)
	}
	if err != nil {
		return r.lost(rt, err)
	}
	return r.makeName(to, kindOf(f.Stat_t), func(e entry) error {
		// A second name for a protected file would be a way to write it. Tools copy on EXDEV.
		if !r.writable(f.path, profile.File) && !e.exists() {
			return unix.EXDEV
		}
		return unix.Linkat(r.ownFDs, f.reopen(), e.dir, e.name, unix.AT_SYMLINK_FOLLOW)
	})
}

func (r *request) unlink(n name, flags int) answer {
	if flags&unix.AT_REMOVEDIR != 0 {
		r.recent.drop()
	}
	e, miss, ok := r.locate(n)
	switch {
	case !ok:
		return miss
	case r.isOpen(e.path):
		return pass
	case r.locks[e.path] != nil:
		return result(r.unlockConfig(e.path))
	case r.allowed(e.path, profile.File) || r.Rules.Removable(e.path):
		err := unix.Unlinkat(e.dir, e.name, flags)
		wasRepo := filepath.Base(e.path) == ".git" || filepath.Base(profile.Parent(e.path)) == "worktrees"
		if err == nil && wasRepo {
			r.Rules.Forget(e.path) // a repository made here from now on is the command's own
		}
		return result(err)
	}
	if _, err := e.stat(); err != nil {
		return result(err)
	}
	return r.refuseName(e.path)
}
