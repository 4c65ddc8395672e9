package gate

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
	refused, err := r.arrival(source, dest)
	if err == nil && refused == "" && flags&unix.RENAME_EXCHANGE != 0 {
		refused, err = r.arrival(dest, source)
	}
	switch {
	case err != nil:
		return result(err)
	case refused != "":
		return r.refuseName(refused)
	case r.isOpen(source.path) || r.isOpen(dest.path):
		return result(unix.EXDEV) // as between any two mounts
	}
	return result(unix.Renameat2(source.dir, source.name, dest.dir, dest.name, flags))
}

// arrival returns the path, if any, that forbids moving source to dest.
func (r *request) arrival(source, dest entry) (refused string, err error) {
	st, err := source.stat()
	switch kind := st.Mode & unix.S_IFMT; {
	case err != nil:
		return "", err
	case !r.allowed(source.path, false) || r.armsGit(source.path) || kind == unix.S_IFDIR && r.holdsProtected(source.path):
		return source.path, nil
	case r.armsGit(dest.path+"/config") && dest.exists(): // a ".git", which noting it would make the command's own
		return dest.path, nil
	case !r.mayWrite(dest.path, kind == unix.S_IFLNK):
		return dest.path, nil
	case kind != unix.S_IFDIR:
		return "", nil
	}
	r.noteMove(source.path, dest.path)
	return r.carries("/proc/self/fd/"+strconv.Itoa(source.dir)+"/"+strings.TrimRight(source.name, "/"), source.path, dest.path), nil
}

func (g *Gate) holdsProtected(dir string) bool {
	return g.Pinned[dir] || g.armsGit(dir+"/config") || slices.ContainsFunc(g.Rules.All(), func(r *profile.FileRule) bool {
		return !r.Effect.Grants() && len(r.Glob) == 0 && profile.Within(r.Base, dir) && entry{dir: g.root, name: r.Base}.exists()
	})
}

// carries returns a protected path that something in dir would come to have, if it moved from one path to the other.
func (g *Gate) carries(dir, from, to string) string {
	if !g.Rules.StricterBeneath(to, from) {
		return ""
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return to
	}
	for _, e := range entries {
		name := "/" + e.Name()
		if !g.allowed(to+name, e.Type() == fs.ModeSymlink) {
			return to + name
		}
		if e.IsDir() {
			if refused := g.carries(dir+name, from+name, to+name); refused != "" {
				return refused
			}
		}
	}
	return ""
}
