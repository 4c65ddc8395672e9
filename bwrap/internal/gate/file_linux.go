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
		} else if f.is(unix.S_IFDIR) || r.mayWrite(f.path, false) {
			return pass, true
		}
		return r.refuseName(f.path), false
	case f.Nlink == 0 && r.Rules.Access(f.path) != profile.Hidden || f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK) || profile.Within(f.path, "/proc") || r.isStream(f):
		return pass, false
	}
	return r.refuse(f.path), false
}

// isStream reports whether f is where the command's output goes, as in "> /dev/stdout".
func (g *Gate) isStream(f file) bool {
	return slices.ContainsFunc(g.Streams, func(st unix.Stat_t) bool { return idOf(st) == idOf(f.Stat_t) })
}

func (r *request) truncate(n name, length int64) answer {
	return r.changeFile(n, func(f file) answer { return result(unix.Truncate("/proc/self/fd/"+f.reopen(), length)) })
}

// chmod is no business of Landlock's, so there is only a refusal to explain.
func (r *request) chmod(n name) answer {
	r.recent.drop()
	return r.changeFile(n, nil)
}

func (r *request) changeFile(n name, change func(file) answer) answer {
	rt, err := r.route(n, 0)
	if err != nil {
		return pass
	}
	f, err := r.deepFile(rt, true)
	if err != nil {
		return r.lost(rt, err, false)
	}
	if change == nil && r.locks[f.path] != nil {
		return pass // git gives its lock the old file's mode
	}
	if _, isConfig := r.configOfLock(f.path + ".lock"); change == nil && isConfig {
		r.probed.tid, r.probed.path = r.tid, f.path
		return result(unix.EACCES)
	}
	if a, ok := r.mayChange(f); !ok || change == nil {
		return a
	}
	return change(f)
}
