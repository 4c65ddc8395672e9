package mount

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/profile"

	"golang.org/x/sys/unix"
)

// A mirror stands in for one of [Hiding.Dirs]. It is a directory in memory, with each ordinary
// entry of the host's directory mounted in it, and an inaccessible node for each hidden one. No
// change outside reaches the command until init has judged it: see [mirrors.update].
type mirror struct {
	path string
	// host is the host's directory and nodes the mirror's own, writable, both by their names in the store.
	host, nodes string
	shown       map[string]shown
	// listed is the change time of the host's directory when the mirror last agreed with it, or zero.
	listed time.Time
}

// A shown is what a mirror has under one name.
type shown struct {
	entry
	// id is that of the file or directory that is mounted there, if one is.
	id fileID
	// fixed is set if sbx has put a file of its own in the host's place.
	fixed bool
}

// mirrors are all of a sandbox's. A mirror inside another is a subdirectory of it.
type mirrors struct {
	*hider
	byPath map[string]*mirror
	// store is a tmpfs that holds the mirrors' nodes, and mounts of the host's
	// directories. It is covered, so that only this descriptor leads to it.
	store int
	dev   uint64
	// tops are the paths of the mirrors that are mounts.
	tops []string
	// root is the mounter's.
	root   *int
	events *inotify
	// copies are the frozen files that are not absent.
	copies profile.Frozen
}

// An openMirror has descriptors of the host's directory, of the nodes, and of the mirror
// as the command sees it. They are not kept, since growing init's table of them is slow.
type openMirror struct {
	*mirrors
	*mirror
	hostFD, nodesFD, viewFD int
}

func (ms *mirrors) open(d *mirror, use func(openMirror) error) error {
	var fds [3]int
	for i, at := range []struct {
		dir  int
		name string
	}{{ms.store, d.host}, {ms.store, d.nodes}, {*ms.root, "." + d.path}} {
		fd, err := nofollow.OpenPath(at.dir, at.name, unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		fds[i] = fd
	}
	return use(openMirror{ms, d, fds[0], fds[1], fds[2]})
}

func (m *Mounter) makeStore() (err error) {
	const path = OwnDir + "/mirrors"
	ms := m.mirrors
	if err := errors.Join(unix.Mkdir(path, 0), unix.Mount("sbx", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700")); err != nil {
		return err
	}
	if ms.store, err = unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	st, err := statx(ms.store, "")
	ms.dev = st.id.dev
	return errors.Join(err, m.bindOwn("denied", path))
}

// mirror covers the directory at path with a mirror, unless it is absent, has one, or cannot have one.
func (m *Mounter) mirror(path string) error {
	ms := m.mirrors
	if ms.byPath[path] != nil {
		return nil
	}
	if _, ok := ms.Dirs[path]; !ok { // its parent's mirror found it past the bounds
		return nil
	}
	if ms.lacks(path) {
		return nil
	}
	host, err := nofollow.OpenPath(m.root, "."+path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	defer unix.Close(host)
	name := strconv.Itoa(len(ms.tops))
	d := &mirror{path: path, host: name + ".host", nodes: name}
	ms.events.watchMirror(host, path)
	entries, ok := ms.listAtStart(host, path)
	if !ok {
		return nil
	}
	if ms.store == 0 {
		if err := m.makeStore(); err != nil {
			return err
		}
	}
	if err := errors.Join(unix.Mkdirat(ms.store, d.host, 0), ms.makeDir(d, host)); err != nil {
		return err
	}
	ms.tops = append(ms.tops, path)
	if err := graft(host, "", readOnly, ms.store, d.host); err != nil {
		return err
	}
	if err := graft(ms.store, d.nodes, readOnly, host, ""); err != nil {
		return err
	}
	m.forget()
	return ms.fill(d, entries)
}

// makeDir makes d's directory of nodes, with the mode of the host's but open to init.
func (ms *mirrors) makeDir(d *mirror, host int) error {
	st, err := statx(host, "")
	if err != nil {
		return err
	}
	if err := unix.Mkdirat(ms.store, d.nodes, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	if d.shown == nil {
		d.shown = map[string]shown{}
	}
	ms.byPath[d.path] = d
	return unix.Fchmodat(ms.store, d.nodes, uint32(st.mode|0o700), 0)
}

func (d *mirror) child(name string) *mirror {
	return &mirror{path: fspath.Child(d.path, name), host: fspath.Child(d.host, name), nodes: fspath.Child(d.nodes, name)}
}

// fill shows the entries that a new mirror starts with.
func (ms *mirrors) fill(d *mirror, entries []entry) error {
	return ms.open(d, func(o openMirror) error {
		for _, e := range entries {
			var err error
			if e.draft {
				continue
			} else if child, entries := o.childAtStart(e); child != nil {
				err = ms.fill(child, entries)
			} else {
				err = o.show(e)
			}
			// The watcher sees to what has changed. What cannot even be looked at, as on a Windows drive, stays closed.
			if unlessChanged(err) != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
		return nil
	})
}

// childAtStart makes an empty mirror for e, if that is to have one, and returns what it should hold.
func (o openMirror) childAtStart(e entry) (*mirror, []entry) {
	child := o.child(e.name)
	if _, ok := o.Dirs[child.path]; !ok || e.hidden {
		return nil, nil
	}
	host, err := nofollow.OpenPath(o.hostFD, e.name, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, nil
	}
	defer unix.Close(host)
	o.events.watchMirror(host, child.path)
	entries, ok := o.listAtStart(host, child.path)
	if !ok || o.makeDir(child, host) != nil {
		delete(o.Dirs, child.path)
		return nil, nil
	}
	o.shown[e.name] = shown{entry: e}
	return child, entries
}

// show makes a node for e, and mounts the host's entry on it unless that is hidden or a link.
func (o openMirror) show(e entry) (err error) {
	switch {
	case e.kind == unix.S_IFDIR:
		err = unix.Mkdirat(o.nodesFD, e.name, 0)
	case e.hidden && o.hasCopy(e.name):
		err = o.putCopy(e.name)
	case e.kind == unix.S_IFLNK && !e.hidden:
		err = unix.Symlinkat(e.target, o.nodesFD, e.name)
	case e.kind == unix.S_IFSOCK || e.kind == unix.S_IFIFO: // a listing has the node's kind, not the mount's
		err = unix.Mknodat(o.nodesFD, e.name, e.kind, 0)
	default:
		err = unix.Mknodat(o.nodesFD, e.name, unix.S_IFREG, 0)
	}
	if errors.Is(err, unix.EEXIST) { // what could not be removed stays, and only another directory can cover it
		if e.kind != unix.S_IFDIR || e.hidden || o.shown[e.name].kind != unix.S_IFDIR {
			return nil
		}
	} else if err != nil {
		return err
	}
	o.shown[e.name] = shown{entry: e}
	if e.hidden || e.kind == unix.S_IFLNK {
		return nil
	}
	return o.mount(e, 0)
}

func (o openMirror) mount(e entry, flags int) error {
	tree, err := cloneTree(o.hostFD, e.name)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	// One that cannot be asked, such as another user's FUSE mount, is shown all the same.
	st, _ := statx(tree, "")
	if err := unix.MoveMount(tree, "", o.viewFD, e.name, unix.MOVE_MOUNT_F_EMPTY_PATH|flags); err != nil {
		return err
	}
	o.shown[e.name] = shown{entry: e, id: st.id}
	return nil
}

// lacks reports whether the nearest mirror above path has no entry that leads there.
func (ms *mirrors) lacks(path string) bool {
	for dir, name := split(path); dir != "/"; dir, name = split(dir) {
		if d := ms.byPath[dir]; d != nil {
			_, isShown := d.shown[name]
			return !isShown
		}
	}
	return false
}

// keepsHidden reports whether the mirrors alone close path, now and if it appears. It then needs
// neither a look nor a watch, which would cost every start two system calls for each credential store.
func (ms *mirrors) keepsHidden(path string) bool {
	dir, name := split(path)
	if d := ms.byPath[dir]; d != nil && d.shown[name].hidden {
		return true
	}
	return ms.Dirs[dir].Names[name] && ms.lacks(path)
}

// holds reports whether a file is one of a mirror's own nodes.
func (ms *mirrors) holds(st status) bool { return ms.store != 0 && st.id.dev == ms.dev }

// fix keeps what is at path now, whatever becomes of the host's file.
func (ms *mirrors) fix(path string) {
	dir, name := split(path)
	if d := ms.byPath[dir]; d != nil {
		d.shown[name] = shown{fixed: true}
	}
}

// forgetBeneath drops the mirrors at and beneath path.
func (ms *mirrors) forgetBeneath(path string) {
	for other := range ms.byPath {
		if fspath.Within(other, path) {
			delete(ms.byPath, other)
		}
	}
}
