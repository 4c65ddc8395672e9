package gate

import (
	"errors"
	"os"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// Landlock does not govern modes, so a call that went back to the kernel could
// be turned on another file. Init makes each one, and gives each error itself.

// setsID reports whether a file of root's with this mode would give root's rights to whoever runs it outside.
func setsID(mode uint32) bool {
	const setsGroup = unix.S_ISGID | unix.S_IXGRP
	return (mode&unix.S_ISUID != 0 || mode&setsGroup == setsGroup) && os.Getuid() == 0
}

// A modeCall changes a file's mode: to mode, unless that is nil, as it is for an ACL.
type modeCall struct {
	mode *uint32
	// attribute is set if it is about an extended attribute, which may be an ACL.
	attribute bool
	// withholds has the rights to list and to search that it takes from a directory's owner.
	withholds uint32
	make      func(file) error
}

// changeMode runs call on the file that a name leads to, where the rules allow.
func (r *request) changeMode(n name, flags int, call modeCall) answer {
	rt, err := r.route(n)
	if errors.Is(err, unix.EBADF) && flags&unix.AT_EMPTY_PATH != 0 {
		return result(unix.EBADF)
	} else if err != nil {
		return result(err)
	}
	f, err := r.file(rt, flags&unix.AT_SYMLINK_NOFOLLOW == 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil {
		r.lost(rt, err) // for its report
		return result(err)
	}
	return r.changeModeOf(f, call)
}

// changeModeHere is changeMode for the working directory. Unlike ".", that needs no right to search it.
func (r *request) changeModeHere(call modeCall) answer {
	dir, err := r.follow(unix.AT_FDCWD)
	if err != nil {
		return result(err)
	}
	f, err := r.file(route{from: dir}, true, true)
	if err != nil {
		return result(err)
	}
	return r.changeModeOf(f, call)
}

// changeModeAt is changeMode for one of the caller's descriptors.
func (r *request) changeModeAt(fd int, call modeCall) answer {
	ours, err := r.borrow(fd)
	if err != nil {
		return result(err)
	}
	f := file{fd: ours}
	flags, err := unix.FcntlInt(uintptr(ours), unix.F_GETFL, 0)
	if access := flags & unix.O_ACCMODE; err != nil || access == unix.O_WRONLY || access == unix.O_RDWR || flags&unix.O_PATH != 0 {
		// It was judged when it was opened for writing. With O_PATH the call fails.
		return result(errors.Join(err, unix.Fstat(ours, &f.Stat_t), call.make(f)))
	}
	if f, err = r.file(route{from: ours}, true, true); err != nil {
		return result(err)
	}
	return r.changeModeOf(f, call)
}

func (r *request) changeModeOf(f file, call modeCall) answer {
	if r.isMachines(f) {
		return result(unix.EROFS)
	}
	if call.mode != nil {
		if a, held := r.holdIn(f, Change{Op: OpChmod, Mode: *call.mode}); held {
			return a
		}
	}
	if call.withholds != 0 && f.is(unix.S_IFDIR) {
		if a, refused := r.refuseClosing(f, call.withholds); refused {
			return a
		}
		defer r.relinking()() // it may hide one from a search that is under way
	}
	lock := f.Entry
	lock.name, lock.path = f.name+".lock", f.path+".lock"
	switch {
	case r.mayWriteFile(f) && (call.attribute || call.mode != nil && *call.mode&0o7777 != f.Mode&0o7777):
		return r.unshared(f, func() answer { return result(call.make(f)) })
	case r.mayWriteFile(f) || r.isBeyondRules(f) || r.drafts.has(f.Entry) || r.isOutput(f): // a lock is given the old file's mode
		return result(call.make(f))
	case f.dir >= 0 && r.Judge.Drafts(lock):
		r.Judge.ModeRefused(r.tid, f.Entry)
		return result(unix.EACCES)
	case r.refuseFile(f) == pass:
		return result(unix.EROFS)
	}
	return result(unix.EACCES)
}

const listable = unix.S_IRUSR | unix.S_IXUSR

// refuseClosing keeps a directory open while what is in it decides what is protected.
func (r *request) refuseClosing(dir file, withholds uint32) (_ answer, refused bool) {
	if r.Rules.Access(dir.path) != rules.Writable || r.Rules.Layered(dir.path) {
		return pass, false
	} else if r.protectedIn(dir.path) != "" {
		return r.refuseHolder(dir.path), true // the next command would not learn what a link or a repository in it leads to
	} else if withholds&unix.S_IXUSR == 0 || r.isOpen(dir.path) {
		return pass, false
	}
	// A process that is already beneath it could go on changing things there.
	id := nofollow.IDOf(dir.Stat_t)
	if err := r.freeze(id); err != nil {
		r.again = unix.EBUSY
		return result(err), true
	} else if why := r.Judge.ObjectsToClosing(Entry{dir: dir.fd, id: id, name: ".", path: dir.path}); why != "" {
		return r.refuseFor(dir.path, why), true
	}
	return pass, false
}

func withMode(mode uint32, set func(file) error) modeCall {
	return modeCall{mode: &mode, withholds: listable &^ mode, make: func(f file) error {
		if setsID(mode) && KindOf(f.Stat_t) != fspath.Dir {
			return unix.EPERM
		}
		return set(f)
	}}
}

func (r *request) chmod(n name, mode uint32) answer {
	return r.changeMode(n, 0, withMode(mode, func(f file) error { return unix.Chmod(f.exactly(), mode) }))
}

func (r *request) fchmod(fd int, mode uint32) answer {
	return r.changeModeAt(fd, withMode(mode, func(f file) error { return unix.Fchmod(f.fd, mode) }))
}

func (r *request) fchmodat2(n name, mode uint32, flags int) answer {
	call := func(fd, flags int) error {
		empty, _ := unix.BytePtrFromString("") // it holds no NUL
		return rawCall(unix.SYS_FCHMODAT2, fd, empty, uintptr(mode), uintptr(flags))
	}
	// The kernel may lack the call, and judges the flags before the descriptor.
	if err := call(-1, flags); errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EINVAL) {
		return result(err)
	}
	return r.changeMode(n, flags, withMode(mode, func(f file) error { return call(f.fd, unix.AT_EMPTY_PATH) }))
}
