package gate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// A name is a path as a call gives it, relative to one of the caller's descriptors.
type name struct {
	at      int
	address uint64
	// text, if set, is a path of init's own choosing, in place of those.
	text string
}

// A route is a name that has been read, with the directory that it starts from.
type route struct {
	from int
	text string
	// how holds openat2's RESOLVE flags.
	how uint64
}

func (r *request) route(n name) (route, error) {
	if n.text != "" {
		return r.routeOf(n.at, n.text, 0)
	}
	text, err := r.text(n.address)
	if err != nil {
		return route{}, err
	}
	return r.routeOf(n.at, text, 0)
}

func (r *request) routeOf(at int, text string, how uint64) (route, error) {
	if strings.HasPrefix(text, "/") && how&unix.RESOLVE_IN_ROOT == 0 {
		return r.toOutput(route{r.root, r.sharedMemory(text), how}), nil
	}
	from, err := r.follow(at)
	if errors.Is(err, unix.EBADF) && text == "" {
		err = errors.Join(unix.ENOENT, err) // the first, unless the call may take an empty path
	} else if err == nil {
		return r.toOutput(route{from, text, how}), nil
	}
	return route{from, text, how}, err
}

var errNoEntry = errors.New("the path ends in no name")

// entry resolves all but the last component, and claims that directory.
func (r *request) entry(rt route) (Entry, error) {
	trimmed := strings.TrimRight(rt.text, "/")
	start := strings.LastIndexByte(trimmed, '/') + 1
	last := trimmed[start:]
	if last == "" || last == "." || last == ".." {
		return Entry{}, errNoEntry
	}
	e := Entry{dir: rt.from, name: rt.text[start:], Thread: int(r.tid)}
	var err error
	if start > 0 {
		if e.dir, err = r.open(route{rt.from, rt.text[:start], rt.how}, true); err != nil {
			return Entry{}, err
		}
	}
	var st unix.Stat_t
	if err := unix.Fstat(e.dir, &st); err != nil {
		return Entry{}, err
	} else if KindOf(st) != fspath.Dir {
		return Entry{}, unix.ENOTDIR
	}
	e.id = nofollow.IDOf(st)
	if err := r.claim(e.dir, e.id); err != nil {
		return Entry{}, err
	}
	dir, err := r.pathOf(e.dir)
	e.path = strings.TrimSuffix(dir, "/") + "/" + last
	if err == nil && r.lacksApproval(e.path) {
		err = errInTheWay
	}
	return e, err
}

func (w *worker) readLink(dir int, name string) (string, error) {
	buf := w.buf[:]
	n, err := unix.Readlinkat(dir, name, buf)
	return string(buf[:max(n, 0)]), err
}

var errNoPath = errors.New("it is a pipe or the like")

// pathOf returns the real path of a descriptor of init's. That of a file may be too long to be read back.
func (w *worker) pathOf(fd int) (string, error) {
	path, err := w.readLink(w.ownFDs, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		if path, deepErr := w.deepPathOf(fd); !errors.Is(deepErr, unix.ENOTDIR) {
			return path, deepErr
		}
	} else if err == nil && !filepath.IsAbs(path) {
		err = errNoPath
	}
	return path, err
}

// deepPathOf finds a directory's name in its parent, and so on up to one whose path can be read.
func (w *worker) deepPathOf(dir int) (string, error) {
	var path string
	id, err := nofollow.IDOfFD(dir)
	if err != nil {
		return "", err
	}
	for own := false; err == nil; own = true {
		var parent int
		parent, err = unix.Openat(dir, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if own {
			unix.Close(dir)
		}
		if dir = parent; err != nil {
			return "", err
		}
		var name string
		if name, err = nameIn(dir, id); err != nil {
			break
		}
		path = "/" + name + path
		if above, linkErr := w.readLink(w.ownFDs, strconv.Itoa(dir)); !errors.Is(linkErr, unix.ENAMETOOLONG) {
			path, err = above+path, linkErr
			break
		}
		id, err = nofollow.IDOfFD(dir)
	}
	unix.Close(dir)
	return path, err
}

func nameIn(dir int, id nofollow.FileID) (string, error) {
	entries, err := os.ReadDir(HandleOf(dir))
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		if st, err := (Entry{dir: dir, name: e.Name()}).Stat(); err == nil && nofollow.IDOf(st) == id {
			return e.Name(), nil
		}
	}
	return "", cmp.Or(err, error(unix.ENOENT))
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
		return r.walk(rt, followLast, nil)
	}
	return fd, err
}

const maxLinks = 40

// walk follows links one by one, since those in /proc lead elsewhere for init than for the caller.
// visit, if not nil, comes before each look-up.
func (r *request) walk(rt route, followLast bool, visit func(dir int, component string) error) (at int, err error) {
	at = rt.from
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
		if visit != nil {
			if err := visit(at, component); err != nil {
				return 0, err
			}
		}
		target, err := r.readLink(at, component)
		isLink := err == nil || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENAMETOOLONG) // as those in /proc may answer
		if !isLink || rest == "" && !followLast {
			if at, err = r.keep(unix.Openat(at, component, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)); err != nil {
				return 0, err
			}
			continue
		}
		if links++; links > maxLinks {
			return 0, unix.ELOOP
		}
		dir, _ := r.readLink(r.ownFDs, strconv.Itoa(at)) // what is too deep to be read is not in /proc
		switch {
		case r.Bare != nil && strings.HasPrefix(dir, "/") && r.Rules.Access(fspath.Child(dir, component)) == rules.Hidden:
			return 0, unix.EACCES
		case dir == "/proc" && (component == "self" || component == "thread-self"):
			target, err = r.ownProcDir(component)
		case dir != "/proc" && fspath.Within(dir, "/proc"):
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

// ownProcDir returns where /proc/self or /proc/thread-self leads for the caller.
func (r *request) ownProcDir(link string) (string, error) {
	status, err := r.readStatus()
	if err != nil {
		return "", err
	} else if link == "self" {
		return strconv.Itoa(status.process), nil
	}
	return fmt.Sprint(status.process, "/task/", r.tid), nil
}

// jump follows a link such as /proc/7/fd/3, which leads to a file and not to a path.
func (r *request) jump(dir string, at int, component string) (int, error) {
	owner, inside, _ := strings.Cut(strings.TrimPrefix(dir, "/proc/"), "/")
	if unix.Faccessat(r.root, "proc/self/task/"+owner, unix.F_OK, 0) == nil {
		return 0, unix.EACCES // init's own are not for the command
	}
	if r.forks.Load() > 0 {
		if self, _ := r.ownProcDir("self"); owner != self {
			r.again = unix.EACCES
			return 0, errInTheWay
		}
	}
	found, err := r.keep(unix.Openat(at, component, unix.O_PATH|unix.O_CLOEXEC, 0))
	// An undumpable process's "fd" directory is root's, though the process itself may use it.
	if fd, notNumber := strconv.Atoi(component); errors.Is(err, unix.EACCES) && notNumber == nil && filepath.Base(inside) == "fd" {
		if self, _ := r.ownProcDir("self"); owner == self {
			if found, err = r.borrow(fd); errors.Is(err, unix.EBADF) {
				err = unix.ENOENT
			}
		}
	}
	return found, err
}
