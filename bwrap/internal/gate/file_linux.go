package gate

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A file is something that exists, held by an O_PATH descriptor.
type file struct {
	fd   int
	path string
	unix.Stat_t
}

type fileID struct{ dev, ino uint64 }

func idOf(st unix.Stat_t) fileID { return fileID{st.Dev, st.Ino} }

func (f file) is(kind uint32) bool { return f.Mode&unix.S_IFMT == kind }

// reopen is the name, in ownFDs, by which exactly this file is opened.
func (f file) reopen() string { return strconv.Itoa(f.fd) }

func (r *request) file(rt route, followLast bool) (f file, err error) {
	if f.fd, err = r.open(rt, followLast); err != nil {
		return f, err
	}
	return r.describe(f.fd)
}

func (r *request) describe(fd int) (f file, err error) {
	f.fd = fd
	if f.path, err = r.pathOf(fd); err == nil {
		err = unix.Fstat(fd, &f.Stat_t)
	}
	if f.Nlink == 0 { // as are the files that bubblewrap hides others with
		f.path = strings.TrimSuffix(f.path, " (deleted)")
	}
	return f, err
}

// deepFile is file, but also for one whose path is too long to be read back.
func (r *request) deepFile(rt route, followLast bool) (file, error) {
	f, err := r.file(rt, followLast)
	if f.fd > 0 && errors.Is(err, unix.ENOTDIR) {
		if e, entryErr := r.entry(rt); entryErr == nil {
			if st, statErr := e.stat(); statErr == nil && unix.Fstat(f.fd, &f.Stat_t) == nil && idOf(st) == idOf(f.Stat_t) {
				f.path, err = e.path, nil
			}
		}
	}
	return f, err
}

// mayChange reports whether init is to change f, and if not, what to answer.
func (r *request) mayChange(f file) (answer, bool) {
	if _, isLock := r.configOfLock(f.path); isLock {
		return result(unix.EACCES), false
	}
	switch {
	case r.Rules.Access(f.path) == profile.Writable:
		if r.isOpen(f.path) {
			return pass, false
		} else if f.is(unix.S_IFDIR) || r.admit(f.path, profile.File) {
			return pass, true
		}
		return r.refuseName(f.path), false
	case f.Nlink == 0 && r.Rules.Access(f.path) != profile.Hidden:
		return pass, false // it has no name for a rule to be about
	case f.is(unix.S_IFCHR), f.is(unix.S_IFBLK), profile.Within(f.path, "/proc"), r.isStream(f):
		return pass, false
	}
	return r.refuse(f.path), false
}

// isStream reports whether f is where the command's output goes, as in "> /dev/stdout".
func (g *Gate) isStream(f file) bool {
	return slices.ContainsFunc(g.Streams, func(st unix.Stat_t) bool { return idOf(st) == idOf(f.Stat_t) })
}

// locateFile resolves a name whose file a call is about to change.
func (r *request) locateFile(n name) (f file, miss answer, ok bool) {
	rt, err := r.route(n, 0)
	if err != nil {
		return f, pass, false
	}
	if f, err = r.deepFile(rt, true); err != nil {
		return f, r.lost(rt, err), false
	}
	return f, pass, true
}

func (r *request) truncate(n name, length int64) answer {
	f, miss, ok := r.locateFile(n)
	if !ok {
		return miss
	}
	if a, ok := r.mayChange(f); !ok {
		return a
	}
	return result(unix.Truncate("/proc/self/fd/"+f.reopen(), length))
}

// chmod is no business of Landlock's, so init either refuses it or leaves it to the kernel.
func (r *request) chmod(n name) answer {
	r.recent.drop()
	f, miss, ok := r.locateFile(n)
	if !ok {
		return miss
	}
	if r.locks[f.path] != nil {
		return pass // git gives its lock the old file's mode
	}
	if _, isConfig := r.configOfLock(f.path + ".lock"); isConfig {
		r.probed.tid, r.probed.path = r.tid, f.path
		return result(unix.EACCES)
	}
	a, _ := r.mayChange(f)
	return a
}
