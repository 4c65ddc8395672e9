package gate

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
)

func (r *request) bind() answer {
	addr, err := r.address()
	if err != nil || addr.path() == "" || len(addr) > unix.SizeofSockaddrUnix {
		return pass
	}
	socket, err := r.borrow(r.int(0))
	if err != nil {
		return result(err)
	}
	own, err := unix.Getsockname(socket)
	ownAddr, isUnix := own.(*unix.SockaddrUnix)
	if err != nil || !isUnix {
		return pass // an error
	}
	rt, err := r.routeOf(unix.AT_FDCWD, addr.path(), 0)
	var e Entry
	if err == nil {
		e, err = r.entry(rt)
	}
	switch {
	case err != nil:
		return r.lost(rt, err)
	case r.Repeats && (ownAddr.Name == rt.text || ownAddr.Name == e.name):
		return result(nil)
	case r.isOpen(e.path) && !r.Broker:
		return pass
	case e.Exists():
		return result(unix.EADDRINUSE)
	case !r.isOpen(e.path) && !r.mayWrite(e, fspath.File):
		return r.refuse(e.path)
	}
	bind := func() answer {
		began := time.Now()
		err := r.bindAt(socket, addr, rt, e)
		if err == nil && r.Broker {
			r.bound.add(e, began)
		}
		return result(err)
	}
	if r.isOpen(e.path) {
		return bind()
	}
	return r.change(e, bind)
}

// bindAt makes the socket's file at e, where rt led. A socket remembers the path that it was
// given, and servers use that to remove it. So the kernel is given the caller's, if it can safely be.
func (r *request) bindAt(socket int, addr address, rt route, e Entry) error {
	if err := r.takeUmask(); err != nil {
		return err
	}
	if rt.text != e.name {
		w, err := r.retrace(rt, e)
		if err != nil {
			return err
		}
		if !w.unsafe {
			// The path may lead the child nowhere, as /proc/self/task/TID would, or there may be no room for a child.
			r.forks.Add(1)
			err := bindInChild(socket, addr, w.cwd, w.own)
			r.forks.Add(-1)
			if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.EAGAIN) {
				return err
			}
		}
		addr = unixAddress(e.name)
	}
	if err := unix.Fchdir(e.dir); err != nil {
		return err
	}
	return addr.call(unix.SYS_BIND, socket)
}

// A way is what another process needs to resolve a path as the caller would.
type way struct {
	// cwd and own are what the path finds by way of /proc/self: the working directory, and descriptors by their numbers.
	cwd int
	own map[int]int
	// unsafe is set if the command could bend the path to where its last name is protected.
	unsafe bool
}

// retrace follows rt to e again. If a rule mentions e's name, it freezes each directory on the way.
func (r *request) retrace(rt route, e Entry) (way, error) {
	w := way{cwd: rt.from, own: map[int]int{}}
	guarded := !r.isOpen(e.path) && (r.Rules.Mentions(e.name) || r.Judge.Concerns("/"+e.name))
	frozen, viaSelf := map[nofollow.FileID]bool{}, false
	visit := func(dir int, component string) error {
		path, _ := r.pathOf(dir) // one that has none is not in /proc, nor open
		switch {
		case path == "/proc":
			viaSelf = viaSelf || strings.HasSuffix(component, "self")
		case fspath.Within(path, "/proc"):
			self, _ := r.ownProcDir("self")
			w.unsafe = w.unsafe || guarded && (!viaSelf || !fspath.Within(path, "/proc/"+self))
			if number, err := strconv.Atoi(component); err == nil && filepath.Base(path) == "fd" {
				w.own[number], err = r.jump(path, dir, component)
				return err
			} else if component == "cwd" && rt.from == r.root {
				w.cwd, err = r.jump(path, dir, component)
				return err
			}
		case guarded && r.isOpen(path):
			w.unsafe = true // no gate sees what changes there
		case guarded:
			id, err := nofollow.IDOfFD(dir)
			if err != nil || frozen[id] {
				return err
			}
			frozen[id] = true
			return r.freeze(id)
		}
		return nil
	}
	// ".." depends on a directory that is frozen only afterwards, so the last round must find nothing new.
	for before := -1; before < len(frozen); {
		before, viaSelf = len(frozen), false
		dir, err := r.walk(route{from: rt.from, text: strings.TrimSuffix(rt.text, e.name)}, true, visit)
		if err != nil {
			return w, err
		} else if id, _ := nofollow.IDOfFD(dir); id != e.id {
			r.again = unix.EBUSY
			return w, errInTheWay
		}
	}
	return w, nil
}
