package gate

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// A file is something that exists, held by a descriptor.
type file struct {
	fd int
	// entry has only its path, unless the verdict depends on the directory.
	// The path is "" for what has none, such as a pipe.
	Entry
	unix.Stat_t
	// shutIn is set if the verdict does depend on the directory, and a closed one above keeps init from that.
	shutIn bool
}

func (f file) is(kind uint32) bool { return f.Mode&unix.S_IFMT == kind }

// reopen is the name, in ownFDs, by which exactly this file is opened.
func (f file) reopen() string { return strconv.Itoa(f.fd) }

// exactly is reopen as a path, for calls that take no directory.
func (f file) exactly() string { return HandleOf(f.fd) }

// unlinked ends the path of a file that has lost the name by which it was opened.
const unlinked = " (deleted)"

// file returns what a route leads to. An empty one leads to where it starts, if that is allowed.
func (r *request) file(rt route, followLast, mayBeEmpty bool) (f file, err error) {
	if f.fd, f.dir = rt.from, -1; rt.text != "" || !mayBeEmpty {
		if f.fd, err = r.open(rt, followLast); err != nil {
			return f, err
		}
	}
	// In this order, a file with one link that still has this path has no other.
	if err := unix.Fstat(f.fd, &f.Stat_t); err != nil {
		return f, err
	}
	if f.path, err = r.pathOf(f.fd); err != nil || strings.HasSuffix(f.path, unlinked) {
		_ = unix.Fstat(f.fd, &f.Stat_t) // it may have lost its last link since
	}
	switch {
	case errors.Is(err, errNoPath), err != nil && f.Nlink == 0:
		f.path = ""
	case f.Nlink == 0: // as are the files that bubblewrap hides others with
		f.path = strings.TrimSuffix(f.path, unlinked)
	case err != nil || r.Judge.Concerns(f.path) && !strings.HasSuffix(f.path, unlinked):
		return f, r.findEntry(&f, rt)
	}
	return f, nil
}

// findEntry finds the name by which rt led to f. That also serves for a file whose path is too long to be read back.
func (r *request) findEntry(f *file, rt route) error {
	others := r.waysTo(*f)
	for range maxLinks + 1 {
		e, err := r.entry(rt)
		// A descriptor, "dir/.", a link in the /proc of an undumpable process, or a closed directory on the way.
		switch blocked := errors.Is(err, unix.EACCES); {
		case (blocked || errors.Is(err, errNoEntry)) && len(others) > 0:
			rt, others = others[0], others[1:]
			continue
		case blocked && f.path != "":
			f.shutIn = true
			return nil
		case errors.Is(err, errNoEntry):
			return unix.ENAMETOOLONG // nothing tells what a descriptor's file is called, so it cannot be judged
		case err != nil:
			return err
		}
		if r.isAt(*f, e) {
			f.Entry = e
			return nil
		}
		target, err := r.readLink(e.dir, strings.TrimRight(e.name, "/"))
		if errors.Is(err, unix.ENAMETOOLONG) {
			return err
		} else if errors.Is(err, unix.EACCES) && len(others) > 0 {
			rt, others = others[0], others[1:]
			continue
		} else if err != nil {
			break
		}
		rt = route{from: e.dir, text: target}
	}
	r.again = unix.EBUSY // it has just been renamed
	return errInTheWay
}

// waysTo returns the routes that end in f's own name. A directory's parent is found however deep or closed the way from the root is.
func (r *request) waysTo(f file) (ways []route) {
	if f.path == "" {
		return nil
	} else if f.is(unix.S_IFDIR) {
		ways = append(ways, route{from: f.fd, text: "../" + filepath.Base(f.path)})
	}
	return append(ways, route{from: r.root, text: f.path})
}

// isAt reports whether e is a name of f's.
func (r *request) isAt(f file, e Entry) bool {
	st, err := e.Stat()
	if errors.Is(err, unix.EACCES) { // no name in a closed directory can be looked up
		path, _ := r.pathOf(f.fd)
		return path == e.path
	}
	return err == nil && nofollow.IDOf(st) == nofollow.IDOf(f.Stat_t)
}

// isBeyondRules reports whether f is no file that a rule could be about: it has no name, or it is a device or the kernel's.
func (r *request) isBeyondRules(f file) bool {
	return f.path == "" || f.Nlink == 0 && r.Rules.Access(f.path) != rules.Hidden ||
		f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK) || fspath.Within(f.path, "/proc")
}

// isOutput reports whether the caller has f open for writing already, on one of the descriptors that
// a shell can name. It gains nothing by opening that again, as in "> /dev/stdout", wherever it is.
func (r *request) isOutput(f file) bool {
	if r.Bare != nil {
		return r.hasOpen(f, unix.O_WRONLY)
	}
	for fd := range 10 {
		ours, err := r.borrow(fd)
		if err != nil {
			continue
		}
		id, _ := nofollow.IDOfFD(ours) // it is open
		flags, _ := unix.FcntlInt(uintptr(ours), unix.F_GETFL, 0)
		if access := flags & unix.O_ACCMODE; id == nofollow.IDOf(f.Stat_t) && (access == unix.O_WRONLY || access == unix.O_RDWR) {
			return true
		}
	}
	return false
}

func (r *request) mayWriteFile(f file) bool {
	if f.shutIn || f.path != "" && (r.isHosts(f.fd, f.path) || r.lacksApproval(f.path)) {
		return false
	} else if f.dir < 0 {
		return f.path != "" && r.Rules.Access(f.path) == rules.Writable
	}
	return r.mayWrite(f.Entry, KindOf(f.Stat_t))
}

func (r *request) refuseFile(f file) answer {
	if f.shutIn {
		return r.refuseFor(f.path, "a directory above it is closed, so sbx cannot tell whether it is a repository's")
	}
	return r.refuse(f.path)
}

// changeFile runs a call that writes f, if that is allowed and the kernel would not do it for the command.
func (r *request) changeFile(f file, call func() answer) answer {
	switch allowed := r.mayWriteFile(f); {
	case allowed && r.isOpen(f.path), !allowed && r.isBeyondRules(f):
		return pass
	case !allowed && !r.isOutput(f):
		return r.refuseFile(f)
	case !allowed:
		return call()
	}
	alone := func() answer { return r.unshared(f, call) }
	if f.dir < 0 {
		return alone()
	}
	return r.change(f.Entry, alone)
}

func (r *request) truncate(n name, length int64) answer {
	rt, err := r.route(n)
	if err != nil || length < 0 {
		return pass
	}
	f, err := r.file(rt, true, false)
	if err != nil {
		return r.lost(rt, err)
	} else if !f.is(unix.S_IFREG) {
		return pass // an error
	}
	return r.changeFile(f, func() answer {
		if r.exceedsSize(f, length) {
			return result(unix.EFBIG)
		}
		return r.block(func() answer { return result(unix.Truncate(f.exactly(), length)) }, f.fd) // for a lease
	})
}
