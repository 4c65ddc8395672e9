package gate

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// openFileHow serves openat2.
func (r *request) openFileHow() answer {
	size := r.args[3]
	if size < unix.SizeofOpenHow || size > uint64(os.Getpagesize()) {
		return pass
	}
	data, _ := r.read(r.args[2], make([]byte, size)) // a short read is the error
	if uint64(len(data)) < size || slices.ContainsFunc(data[unix.SizeofOpenHow:], func(b byte) bool { return b != 0 }) {
		return pass
	}
	word := func(i int) uint64 { return binary.NativeEndian.Uint64(data[8*i:]) }
	how := unix.OpenHow{Flags: word(0), Mode: word(1), Resolve: word(2)}
	// This call is strict about its arguments, and judges them before the descriptor.
	if _, err := unix.Openat2(-1, "x", &how); !errors.Is(err, unix.EBADF) {
		return pass
	} else if setsID(uint32(how.Mode)) {
		return result(unix.EPERM)
	}
	return r.openFile(r.at(0), int(how.Flags), uint32(how.Mode), how.Resolve)
}

func (r *request) openFile(n name, flags int, mode uint32, how uint64) answer {
	if flags&unix.O_PATH != 0 || !validFlags(flags) {
		return pass
	}
	text, err := r.text(n.address)
	if err != nil || text == "" || strings.HasSuffix(text, "/") && flags&unix.O_CREAT != 0 {
		return pass
	} else if text == "/dev/null" {
		return r.openNull()
	}
	rt, err := r.routeOf(n.at, text, how)
	var a answer
	switch {
	case err != nil:
		a = r.lost(rt, err)
	case flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) == unix.O_RDONLY: // only seen when tracing, and from openat2
		return r.traceRead(rt)
	case flags&unix.O_CREAT == 0:
		a, _ = r.openExisting(rt, flags, mode)
	default:
		a = r.openOrCreate(rt, flags, mode)
	}
	if a.errno != 0 && r.outOfDescriptors() {
		return result(unix.EMFILE)
	}
	return a
}

// validFlags is false for the combinations that the kernel may refuse before it looks at the path.
func validFlags(flags int) bool {
	const unnamed = unix.O_TMPFILE &^ unix.O_DIRECTORY
	if flags&unnamed != 0 {
		return flags&(unix.O_TMPFILE|unix.O_CREAT) == unix.O_TMPFILE && flags&unix.O_ACCMODE != unix.O_RDONLY
	}
	return flags&(unix.O_CREAT|unix.O_DIRECTORY) != unix.O_CREAT|unix.O_DIRECTORY
}

func (r *request) openOrCreate(rt route, flags int, mode uint32) answer {
	for range maxLinks + 1 {
		e, err := r.entry(rt)
		if errors.Is(err, unix.EACCES) && flags&unix.O_EXCL == 0 { // as an undumpable process's /dev/fd gives, whose entries can still be followed
			a, _ := r.openExisting(rt, flags, mode)
			return a
		} else if err != nil {
			return r.lost(rt, err)
		} else if rt.how != 0 && fspath.Within(e.path, "/proc") {
			return pass // "self" has led to init
		}
		if a, held := r.holdAt(e, Change{Op: OpOpen, Flags: flags, Mode: mode}); held {
			return a
		}
		if a := r.create(e, flags, mode); a.errno != unix.EEXIST || flags&unix.O_EXCL != 0 {
			return a
		}
		if a, found := r.openExisting(rt, flags, mode); a.errno == unix.ELOOP || a.errno == unix.ENOTDIR {
			return pass // for a link that ends in a slash, the kernel has another error
		} else if found {
			return a
		}
		// A dangling link has its target created. Anything else has only just gone.
		target, err := r.readLink(e.dir, e.name)
		switch {
		case err != nil:
			r.again = unix.ENOENT
			return pass
		case strings.HasSuffix(target, "/"):
			return pass
		case rt.how == 0:
			rt = route{from: e.dir, text: target}
		case strings.HasPrefix(target, "/"): // from the same start, which openat2's limits are about
			rt.text = target
		default:
			rt.text = strings.TrimSuffix(rt.text, e.name) + target
		}
	}
	return result(unix.ELOOP)
}

// create makes a new file. It answers EEXIST if the name is taken, even by a link.
func (r *request) create(e Entry, flags int, mode uint32) answer {
	isLock, writable := r.Judge.Drafts(e), r.mayWrite(e, fspath.File)
	if !isLock && (!writable || r.isOpen(e.path)) {
		st, err := e.Stat()
		switch {
		case writable && (err != nil || KindOf(st) != fspath.Link):
			return pass
		case err == nil:
			return result(unix.EEXIST)
		case fspath.Within(e.path, "/proc") && errors.Is(err, unix.EACCES):
			return result(unix.EEXIST) // an undumpable process's descriptors cannot be listed
		case fspath.Within(e.path, "/proc"):
			return pass
		}
		return r.refuse(e.path)
	}
	if err := r.takeUmask(); err != nil {
		return result(err)
	} else if r.outOfDescriptors() {
		return result(unix.EMFILE)
	} else if isLock {
		return r.beginDraft(e, flags, mode)
	}
	var fd int
	a := r.change(e, func() answer {
		return result(r.making(e, func(dir int) (err error) {
			fd, err = r.keep(unix.Openat(dir, e.name, flags|unix.O_EXCL|unix.O_CLOEXEC, mode))
			return err
		}))
	})
	if a != result(nil) {
		return a
	}
	if a = r.listener.hand(r.id, fd, flags); a.errno == unix.EMFILE { // another thread has just taken the last one
		_ = unix.Unlinkat(e.dir, e.name, 0)
	}
	return a
}

func (r *request) openExisting(rt route, flags int, mode uint32) (a answer, found bool) {
	f, err := r.file(rt, flags&unix.O_NOFOLLOW == 0, false)
	if err != nil {
		return r.lost(rt, err), !errors.Is(err, unix.ENOENT)
	}
	unnamed := flags&unix.O_TMPFILE == unix.O_TMPFILE
	switch {
	case f.is(unix.S_IFDIR) != unnamed || f.is(unix.S_IFLNK) || flags&unix.O_DIRECTORY != 0 && !unnamed:
		return pass, true // an error
	case flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY && (!f.is(unix.S_IFREG) || !r.mayWriteFile(f)):
		return pass, true // only reading; init still opens a lock file, which might be gone when the kernel looked
	case unnamed && r.Temp != "" && (f.path == "/tmp" || f.path == "/var/tmp") && r.Rules.Access(f.path) == rules.ReadOnly:
		// tmpfile(3) ignores $TMPDIR. The file has no name, so nobody can tell where it is.
		if f, err = r.file(route{from: r.root, text: r.Temp}, true, false); err != nil {
			return pass, true
		}
		return r.reopen(f, rt, flags, mode), true
	case unnamed || flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY:
		if r.mayWriteFile(f) && !r.isOpen(f.path) { // which changes no name, so it is not noted
			return r.reopen(f, rt, flags, mode), true
		}
	}
	if f.is(unix.S_IFREG) {
		if a, held := r.holdIn(f, Change{Op: OpOpen, Flags: flags &^ unix.O_CREAT}); held {
			return a, true
		}
	}
	return r.changeFile(f, func() answer { return r.reopen(f, rt, flags, mode) }), true
}

// reopen opens a file that has been judged, and hands it to the caller.
func (r *request) reopen(f file, rt route, flags int, mode uint32) answer {
	access := flags & unix.O_ACCMODE
	if f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK) || f.is(unix.S_IFIFO) && access == unix.O_RDONLY {
		return pass
	} else if err := r.takeUmask(); err != nil {
		return result(err)
	} else if r.outOfDescriptors() {
		return result(unix.EMFILE)
	}
	dir, name, fds := r.ownFDs, f.reopen(), []int{f.fd}
	ours := flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_CLOEXEC
	// F_GETFL shows O_NOFOLLOW, with which only the file's own name can be opened.
	byName := false
	if flags&unix.O_NOFOLLOW != 0 && f.is(unix.S_IFDIR) {
		dir, name, ours = f.fd, ".", ours|unix.O_NOFOLLOW
	} else if flags&unix.O_NOFOLLOW != 0 {
		f.Ino, byName = inodeOf(f.fd), true // it may hold a copy by now
		if judged := f.path; f.dir < 0 && (r.findEntry(&f, rt) != nil || f.shutIn || f.path != judged) {
			r.again = unix.EBUSY
			return pass
		}
		dir, name, ours, fds = f.dir, f.name, ours|unix.O_NOFOLLOW, []int{f.dir}
	}
	// The file is emptied only once the caller is sure to have it.
	empties := flags&unix.O_TRUNC != 0 && f.is(unix.S_IFREG) && (access == unix.O_WRONLY || access == unix.O_RDWR)
	// With no descriptor to write by, a second open does it, once that is known to be the file that was judged.
	emptiesBlind := flags&unix.O_TRUNC != 0 && f.is(unix.S_IFREG) && !empties && byName
	if empties || emptiesBlind {
		ours &^= unix.O_TRUNC
	}
	listener, id := r.listener, r.id
	open := func(extra int) answer {
		fd, err := unix.Openat(dir, name, ours|extra, mode)
		if err != nil {
			return result(err)
		}
		defer unix.Close(fd)
		if byName && inodeOf(fd) != f.Ino { // another file has just taken the name, and it may be a hard link
			return result(unix.ESTALE)
		} else if emptiesBlind {
			second, err := unix.Open(HandleOf(fd), ours&^unix.O_NOFOLLOW|unix.O_TRUNC|extra, 0)
			if err != nil {
				return result(err)
			}
			unix.Close(second)
		}
		if extra&^flags != 0 {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // they were accepted a moment ago
		}
		a := listener.hand(id, fd, flags)
		if a.errno == 0 && empties {
			a.errno = result(unix.Ftruncate(fd, 0)).errno
		}
		return a
	}
	// A FIFO waits for a reader, and a file for the holder of a lease.
	a := open(unix.O_NONBLOCK)
	if byName && a.errno == unix.ESTALE {
		r.again = unix.EBUSY
	}
	if flags&unix.O_NONBLOCK == 0 && (a.errno == unix.EWOULDBLOCK || a.errno == unix.ENXIO && f.is(unix.S_IFIFO)) {
		return r.block(func() answer { return open(0) }, fds...)
	}
	return a
}

func inodeOf(fd int) uint64 {
	id, _ := nofollow.IDOfFD(fd) // it is open
	return id.Ino
}
