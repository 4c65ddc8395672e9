package gate

import (
	"errors"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// locate resolves a name that a call is about to make or remove. nameless is
// the answer if the path ends in no name, as "dir/." does.
func (r *request) locate(n name, nameless answer) (e Entry, miss answer, ok bool) {
	rt, err := r.route(n)
	if err == nil {
		e, err = r.entry(rt)
	}
	if errors.Is(err, errNoEntry) {
		if _, err = r.open(rt, true); err == nil {
			return e, nameless, false
		}
	}
	if err != nil {
		return e, r.lost(rt, err), false
	}
	return e, pass, true
}

// makeName runs create, which fails if the name is taken, where the rules allow.
func (r *request) makeName(n name, kind fspath.Kind, create func(Entry) error) answer {
	e, miss, ok := r.locate(n, result(unix.EEXIST))
	if !ok {
		return miss
	}
	return r.makeEntry(e, kind, create)
}

func (r *request) makeEntry(e Entry, kind fspath.Kind, create func(Entry) error) answer {
	switch {
	case kind == fspath.Link && r.isInOpen(e):
		return result(create(e))
	case r.isOpen(e.path):
		return pass
	case kind != fspath.File && r.reserve(e) != nil:
		return result(unix.EBUSY)
	case r.mayWrite(e, kind):
		return r.change(e, func() answer { return result(create(e)) })
	case e.Exists():
		return result(unix.EEXIST)
	}
	return r.refuseEntry(e, kind)
}

// making runs a call that creates e. If a rule grants e but did not exist to be
// mounted at the start, its parent is read-only, and it gets a mount now.
func (r *request) making(e Entry, create func(dir int) error) error {
	if err := r.takeUmask(); err != nil {
		return err
	}
	err := create(e.dir)
	if errors.Is(err, unix.EROFS) && r.Mounts != nil && r.Rules.Access(fspath.Parent(e.path)) == rules.ReadOnly {
		if e.Exists() {
			return unix.EEXIST
		}
		return r.Mounts.Widen(e.dir, strings.TrimRight(e.name, "/"), e.path, create)
	}
	return err
}

func (r *request) mkdir(n name, mode uint32) answer {
	e, miss, ok := r.locate(n, result(unix.EEXIST))
	if !ok {
		return miss
	} else if r.copiesUp(e) {
		return pass
	} else if r.isLayerTop(e) {
		return r.makeOwn(e, mode)
	} else if a, held := r.holdAt(e, Change{Op: OpMkdir, Mode: mode}); held {
		return a
	}
	return r.makeEntry(e, fspath.Dir, func(e Entry) error {
		if e.Exists() { // "mkdir -p" mostly finds that, and looking costs far less than reading the umask
			return unix.EEXIST
		}
		return r.making(e, func(dir int) error { return unix.Mkdirat(dir, e.name, mode) })
	})
}

func (r *request) mknod(n name, mode uint32, device int) answer {
	// The kernel judges the type before the path.
	if err := unix.Mknodat(-1, "x", mode, device); !errors.Is(err, unix.EBADF) {
		return result(err)
	}
	return r.makeName(n, fspath.File, func(e Entry) error {
		return r.making(e, func(dir int) error { return unix.Mknodat(dir, e.name, mode, device) })
	})
}

func (r *request) symlink(target uint64, n name) answer {
	defer r.relinking()()
	text, err := r.text(target)
	if err != nil || text == "" {
		return pass
	}
	e, miss, ok := r.locate(n, result(unix.EEXIST))
	if !ok {
		return miss
	}
	if l, known := r.unalias(text); l != nil {
		return r.linkToBorrowed(l, known, e)
	}
	if a, held := r.holdAt(e, Change{Op: OpSymlink, Target: text}); held {
		return a
	}
	kind := fspath.Link
	if r.Judge.ObjectsToLink(e.path, text) == "" && !r.isOpen(e.path) {
		kind = fspath.File
	}
	return r.makeEntry(e, kind, func(e Entry) error { return r.makeSymlink(text, e) })
}

func (r *request) link(from, to name, flags int) answer {
	rt, err := r.route(from)
	if err != nil || flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return pass
	} else if flags&unix.AT_EMPTY_PATH != 0 && errors.Is(unix.Linkat(-1, "x", -1, "x", flags), unix.ENOENT) {
		return result(unix.ENOENT) // before Linux 6.10, that flag needs a capability
	}
	f, err := r.file(rt, flags&unix.AT_SYMLINK_FOLLOW != 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil {
		return r.lost(rt, err)
	} else if f.is(unix.S_IFLNK) && r.copiesUp(Entry{dir: f.fd, path: f.path}) { // with no name, it reads the link itself
		return pass
	} else if a, ok := r.changeMounted(f.path); ok {
		return a
	}
	if f.is(unix.S_IFLNK) {
		defer r.relinking()()
	}
	link := func() answer {
		return r.makeName(to, KindOf(f.Stat_t), func(e Entry) error {
			// A second name for a protected file would be a way to write it. Tools copy on EXDEV.
			failsAnyway := f.is(unix.S_IFDIR) || fspath.Within(f.path, "/proc") || strings.HasSuffix(e.name, "/")
			if f.Nlink > 0 && !failsAnyway && !r.mayWriteFile(f) && !e.Exists() {
				return unix.EXDEV
			}
			if r.linking(f); failsAnyway || !f.is(unix.S_IFLNK) {
				return r.linkOrCopy(f, e)
			}
			target, err := r.readLink(f.fd, "")
			if err != nil {
				return err
			}
			return r.putLink(e, target, func() error { return r.linkOrCopy(f, e) })
		})
	}
	if f.dir >= 0 && !f.is(unix.S_IFDIR) && !r.isOpen(f.path) && r.mayWriteFile(f) {
		return r.change(f.Entry, link)
	}
	a := link()
	if a == pass && rt.text == "" && r.refusal != nil && !fspath.Within(r.refusal.Path, "/proc") {
		return result(unix.EACCES) // the kernel would say ENOENT of a file that init has opened
	}
	return a
}

func (r *request) unlink(n name, flags int) answer {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return pass
	}
	e, miss, ok := r.locate(n, pass)
	if !ok {
		return miss
	} else if flags == unix.AT_REMOVEDIR && r.isInOpen(e) { // Landlock withholds that right, since it also lets a directory be moved
		return result(unix.Unlinkat(e.dir, e.name, flags))
	} else if r.isOpen(e.path) {
		return pass
	}
	if edit := r.drafts.take(e); edit != nil {
		return result(edit.discard())
	}
	removal := Change{Op: OpUnlink}
	if flags == unix.AT_REMOVEDIR {
		removal.Op = OpRmdir
	}
	if a, held := r.holdAt(e, removal); held {
		return a
	}
	if flags == unix.AT_REMOVEDIR && r.isLayerTop(e) && e.Exists() && r.Mounts != nil {
		return result(r.Mounts.RemoveOwn(e.path))
	}
	if r.Rules.Removable(e.path) && !r.isHosts(e.dir, e.path) && !r.Judge.Drafts(e) { // a lock that is no draft is held from outside
		return r.remove(e, func() answer { return result(r.unlinkEntry(e, flags)) })
	}
	if _, err := e.Stat(); err != nil {
		return result(err)
	}
	return r.refuse(e.path)
}
