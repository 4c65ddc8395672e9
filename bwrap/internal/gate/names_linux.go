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
		return e, r.lost(rt, err, false), false
	}
	return e, pass, true
}

// allowed reports whether a name may come or go. A link may not stand where
// it would give a protected path beneath it another meaning.
func (g *Gate) allowed(path string, isLink bool) bool {
	_, isLock := g.configOfLock(path)
	return !isLock && g.Rules.Access(path) == profile.Writable && (!isLink || !g.Rules.LeadsThrough(path))
}

// mayWrite is allowed, for a name that is about to be made or written.
func (g *Gate) mayWrite(path string, isLink bool) bool {
	return g.allowed(path, isLink) && !g.armsGit(path) && g.note(path)
}

func (g *Gate) refuseName(path string) answer {
	if g.Rules.Access(path) != profile.Writable {
		return g.refuse(path)
	}
	why := "it holds, or would lead to, a protected path"
	if g.armsGit(path) {
		why = "a repository's hooks and configuration are protected"
	}
	g.report(Refusal{Path: path, Why: why})
	return result(unix.EACCES)
}

// makeName runs create, which fails if the name is taken, where the rules allow.
func (r *request) makeName(n name, isLink bool, create func(entry) error) answer {
	e, miss, ok := r.locate(n)
	switch {
	case !ok:
		return miss
	case r.isOpen(e.path):
		return pass
	case filepath.Base(e.path) == ".git" && e.exists(): // or it would pass for the command's own
		return result(unix.EEXIST)
	case r.mayWrite(e.path, isLink):
		return result(create(e))
	case e.exists():
		return pass
	}
	return r.refuseName(e.path)
}

func (r *request) mkdir(n name, mode uint32) answer {
	return r.makeName(n, false, func(e entry) error {
		return r.making(e, func(dir int) error { return unix.Mkdirat(dir, e.name, mode) })
	})
}

func (r *request) mknod(n name, mode uint32, device int) answer {
	return r.makeName(n, false, func(e entry) error {
		return r.making(e, func(dir int) error { return unix.Mknodat(dir, e.name, mode, device) })
	})
}

func (r *request) symlink(target uint64, n name) answer {
	text, err := r.text(target)
	if err != nil {
		return pass
	}
	return r.makeName(n, true, func(e entry) error { return unix.Symlinkat(text, e.dir, e.name) })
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
		return r.lost(rt, err, false)
	}
	return r.makeName(to, f.is(unix.S_IFLNK), func(e entry) error {
		// A second name for a protected file would be a way to write it. Tools copy on EXDEV.
		if (!r.allowed(f.path, false) || r.armsGit(f.path)) && !e.exists() {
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
	case r.allowed(e.path, false) || r.Rules.Removable(e.path):
		err := unix.Unlinkat(e.dir, e.name, flags)
		if parent := profile.Parent(e.path); err == nil && (filepath.Base(e.path) == ".git" || filepath.Base(parent) == "worktrees") {
			r.Rules.Forget(e.path) // a repository made here from now on is the command's own
		}
		return result(err)
	}
	if _, err := e.stat(); err != nil {
		return result(err)
	}
	return r.refuseName(e.path)
}
