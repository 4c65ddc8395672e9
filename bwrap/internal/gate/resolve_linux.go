package gate

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A name is a path as a call gives it, relative to one of the caller's descriptors.
type name struct {
	at      int
	address uint64
}

// A route is a name that has been read, with the directory that it starts from.
type route struct {
	from int
	text string
	// how holds openat2's RESOLVE flags.
	how uint64
}

func (r *request) route(n name, how uint64) (route, error) {
	text, err := r.text(n.address)
	if err != nil {
		return route{}, err
	}
	return r.routeOf(n.at, text, how)
}

func (r *request) routeOf(at int, text string, how uint64) (route, error) {
	if strings.HasPrefix(text, "/") && how == 0 {
		return route{from: r.root, text: text}, nil
	}
	from, err := r.follow(at)
	return route{from, text, how}, err
}

// An entry is a name in a directory, which may not exist.
type entry struct {
	dir int
	// name keeps its trailing slashes, which mean something to most calls.
	name string
	path string
}

var errNoEntry = errors.New("the path ends in no name")

// entry resolves all but the last component.
func (r *request) entry(rt route) (entry, error) {
	trimmed := strings.TrimRight(rt.text, "/")
	start := strings.LastIndexByte(trimmed, '/') + 1
	last := trimmed[start:]
	if last == "" || last == "." || last == ".." {
		return entry{}, errNoEntry
	}
	e := entry{dir: rt.from, name: rt.text[start:]}
	if start > 0 {
		var err error
		if e.dir, err = r.open(route{rt.from, rt.text[:start], rt.how}, true); err != nil {
			return entry{}, err
		}
	}
	dir, err := r.pathOf(e.dir)
	e.path = strings.TrimSuffix(dir, "/") + "/" + last
	return e, err
}

func (e entry) stat() (st unix.Stat_t, err error) {
	return st, unix.Fstatat(e.dir, strings.TrimRight(e.name, "/"), &st, unix.AT_SYMLINK_NOFOLLOW)
}

func (e entry) exists() bool {
	_, err := e.stat()
	return err == nil
}

func (w *worker) readLink(dir int, name string) (string, error) {
	buf := w.buf[:unix.PathMax]
	n, err := unix.Readlinkat(dir, name, buf)
	return string(buf[:max(n, 0)]), err
}

// pathOf returns the real path of a descriptor of init's.
func (r *request) pathOf(fd int) (string, error) {
	path, err := r.readLink(r.ownFDs, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		// A directory too deep to have a name is judged as if it lay just in the nearest that has.
		var parent int
		if parent, err = unix.Openat(fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(parent)
			return r.pathOf(parent)
		}
	}
	if err == nil && !filepath.IsAbs(path) {
		err = unix.ENOTDIR // a pipe or the like
	}
	return path, err
}

// open returns an O_PATH descriptor of what the route leads to for the caller.
func (r *request) open(rt route, followLast bool) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: rt.how | unix.RESOLVE_NO_MAGICLINKS}
	if rt.how == 0 {
		how.Resolve = unix.RESOLVE_NO_SYMLINKS
	}
	if !followLast {
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := r.keep(unix.Openat2(rt.from, rt.text, &how))
	if errors.Is(err, unix.ELOOP) && rt.how == 0 {
		return r.walk(rt, followLast)
	}
	return fd, err
}

const maxLinks = 40

// walk follows links one by one, since those in /proc lead elsewhere for init than for the caller.
func (r *request) walk(rt route, followLast bool) (at int, err error) {
	at, r.walked = rt.from, true
	for rest, links := rt.text, 0; rest != ""; {
		if rest[0] == '/' {
			at, rest = r.root, strings.TrimLeft(rest, "/")
			continue
		}
		component, tail, isDir := strings.Cut(rest, "/")
		rest = strings.TrimLeft(tail, "/")
		if isDir && rest == "" {
			rest = "." // a trailing slash has a link followed, and asks for a directory
		}
		target, err := r.readLink(at, component)
		isLink := err == nil || errors.Is(err, unix.EACCES) // as those in /proc may answer
		if !isLink || rest == "" && !followLast {
			if at, err = r.keep(unix.Openat(at, component, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)); err != nil {
				return 0, err
			}
			continue
		}
		if links++; links > maxLinks {
			return 0, unix.ELOOP
		}
		dir, _ := r.pathOf(at) // "" is not in /proc
		switch {
		case dir == "/proc" && (component == "self" || component == "thread-self"):
			target, err = strconv.Itoa(int(r.tid)), nil
		case dir != "/proc" && profile.Within(dir, "/proc"):
			if at, err = r.jump(dir, at, component); err != nil {
				return 0, err
			}
			continue
		}
		if err != nil {
			return 0, err
		}
		if rest != "" {
			target += "/" + rest
		}
		rest = target
	}
	return at, nil
}

// jump follows a link such as /proc/7/fd/3, which leads to a file and not to a path.
func (r *request) jump(dir string, at int, component string) (int, error) {
	owner, inside, _ := strings.Cut(strings.TrimPrefix(dir, "/proc/"), "/")
	if unix.Faccessat(r.root, "proc/1/task/"+owner, unix.F_OK, 0) == nil {
		return 0, unix.EACCES // init's own are not for the command
	}
	if fd, err := strconv.Atoi(component); err == nil && inside == "fd" && owner == strconv.Itoa(int(r.tid)) {
		return r.follow(fd)
	}
	return r.keep(unix.Openat(at, component, unix.O_PATH|unix.O_CLOEXEC, 0))
}
