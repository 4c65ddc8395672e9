package gate

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// openFileHow serves openat2.
func (r *request) openFileHow() answer {
	var buf [unix.SizeofOpenHow]byte
	if data, err := r.read(r.args[2], buf[:]); err != nil || len(data) < len(buf) || r.args[3] < unix.SizeofOpenHow {
		return pass
	}
	word := func(i int) uint64 { return binary.NativeEndian.Uint64(buf[8*i:]) }
	how := unix.OpenHow{Flags: word(0), Mode: word(1), Resolve: word(2)}
	// This call is strict about its arguments, and judges them before the descriptor.
	if _, err := unix.Openat2(-1, "x", &how); !errors.Is(err, unix.EBADF) {
		return pass
	}
	return r.openFile(r.at(0), int(how.Flags), uint32(how.Mode), how.Resolve)
}

func (r *request) openFile(n name, flags int, mode uint32, how uint64) answer {
	if flags&unix.O_PATH != 0 {
		return pass
	}
	text, err := r.text(n.address)
	if err != nil || text == "/dev/null" || strings.HasSuffix(text, "/") && flags&unix.O_CREAT != 0 {
		return pass
	}
	if flags&unix.O_CREAT != 0 && how == 0 { // the usual case, a new file
		e, miss, ok := r.newEntry(n, text)
		if !ok {
			return miss
		}
		// ENOENT may be about a directory that has just been replaced from outside.
		if a := r.create(e, flags, mode); a.errno != unix.ENOENT && (a.errno != unix.EEXIST || flags&unix.O_EXCL != 0) {
			return a
		}
	}
	rt, err := r.routeOf(n.at, text, how)
	switch {
	case err != nil:
		return pass
	case flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) == unix.O_RDONLY: // only seen when tracing
		return r.traceRead(rt)
	case flags&unix.O_CREAT == 0:
		a, _ := r.openExisting(rt, flags, mode)
		return a
	}
	for range maxLinks {
		if flags&unix.O_EXCL == 0 {
			if a, found := r.openExisting(rt, flags, mode); found {
				return a
			}
		}
		e, err := r.entry(rt)
		if err != nil {
			return r.lost(rt, err)
		}
		if a := r.create(e, flags, mode); a.errno != unix.EEXIST || flags&unix.O_EXCL != 0 {
			return a
		}
		// A dangling link has its target created. Anything else has only just appeared.
		if target, err := r.readLink(e.dir, e.name); err == nil {
			if strings.HasSuffix(target, "/") || how != 0 {
				return pass
			}
			rt = route{from: e.dir, text: target}
		}
	}
	return result(unix.ELOOP)
}

// create makes a new file. It answers EEXIST if the name is taken, even by a link.
func (r *request) create(e entry, flags int, mode uint32) answer {
	if config, ok := r.configOfLock(e.path); ok {
		return r.lockConfig(e, config, flags, mode)
	}
	if writable := r.Rules.Access(e.path) == profile.Writable; !writable || r.isOpen(e.path) {
		st, err := e.stat()
		switch {
		case writable && (err != nil || st.Mode&unix.S_IFMT != unix.S_IFLNK):
			return pass
		case err == nil:
			return result(unix.EEXIST)
		case profile.Within(e.path, "/proc"):
			return result(unix.EEXIST) // an undumpable process's descriptors cannot be listed
		}
		return r.refuse(e.path)
	}
	if slices.Contains(gitParts, e.name) && e.exists() { // which is not to be noted as new
		return result(unix.EEXIST)
	}
	if !r.admit(e.path, profile.File) {
		return r.refuseName(e.path)
	}
	var fd int
	err := r.making(e, func(dir int) (err error) {
		fd, err = unix.Openat(dir, e.name, flags|unix.O_EXCL|unix.O_CLOEXEC, mode)
		return err
	})
	a := descriptor(fd, err, flags)
	a.atOnce = mode&0o111 == 0
	return a
}

// making runs a call that creates e. If a rule grants e but did not exist to be
// mounted at the start, its parent is read-only, and it gets a mount now.
func (r *request) making(e entry, create func(dir int) error) error {
	if err := r.takeUmask(); err != nil {
		return err
	}
	err := create(e.dir)
	if errors.Is(err, unix.EROFS) && r.Mounts != nil && r.Rules.Access(profile.Parent(e.path)) == profile.ReadOnly {
		if e.exists() {
			return unix.EEXIST
		}
		return r.Mounts.Widen(e.dir, strings.TrimRight(e.name, "/"), e.path, create)
	}
	return err
}

func (r *request) openExisting(rt route, flags int, mode uint32) (a answer, found bool) {
	f, err := r.deepFile(rt, flags&unix.O_NOFOLLOW == 0)
	if err != nil {
		return r.lost(rt, err), !errors.Is(err, unix.ENOENT)
	}
	unnamed := flags&unix.O_TMPFILE == unix.O_TMPFILE
	if f.is(unix.S_IFDIR) != unnamed || f.is(unix.S_IFLNK) {
		return pass, true // an error
	}
	// Only reading. Init still opens a lock file, which might be gone when the kernel looked.
	if flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY && (!f.is(unix.S_IFREG) || !r.writable(f.path, profile.File)) {
		return pass, true
	}
	if unnamed && r.Temp != "" && (f.path == "/tmp" || f.path == "/var/tmp") && r.Rules.Access(f.path) == profile.ReadOnly {
		// tmpfile(3) ignores $TMPDIR. The file has no name, so nobody can tell where it is.
		if f, err = r.file(route{from: r.root, text: r.Temp}, true); err != nil {
			return pass, true
		}
	} else if a, ok := r.mayChange(f); !ok {
		return a, true
	}
	again := flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_CLOEXEC
	switch {
	case unnamed:
		if err := r.takeUmask(); err != nil {
			return result(err), true
		}
	case f.is(unix.S_IFIFO) && flags&unix.O_NONBLOCK == 0:
		return r.openSlowly(f, again, flags), true
	case !f.is(unix.S_IFREG) && !f.is(unix.S_IFIFO):
		return pass, true
	}
	// Not blocking, because the command could hold a lease on the file.
	fd, err := unix.Openat(r.ownFDs, f.reopen(), again|unix.O_NONBLOCK, mode)
	if flags&unix.O_NONBLOCK == 0 {
		if errors.Is(err, unix.EWOULDBLOCK) {
			return r.openSlowly(f, again, flags), true
		} else if err == nil {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // they were accepted a moment ago
		}
	}
	return descriptor(fd, err, flags), true
}
