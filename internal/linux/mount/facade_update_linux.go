package mount

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// How a facade follows the real directory. The unexported methods need the Watcher's lock.

// Follow is told of a name that may have been made, replaced or removed. That matters only in a front.
func (f *Facade) Follow(path string) {
	if f.isFront(fspath.Parent(path)) {
		f.Mend(path)
	}
}

// Mend brings the whole way to path up to date.
func (f *Facade) Mend(path string) {
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	f.follow(path)
}

// CatchUp deals with every change that has been made outside so far.
func (f *Facade) CatchUp() {
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	f.refresh()
}

func (f *Facade) follow(path string) {
	if f == nil || !f.isUp || path == f.top || !fspath.Within(path, f.top) {
		return
	}
	if f.follow(fspath.Parent(path)); f.isFront(fspath.Parent(path)) {
		f.fail(path, f.update(path))
	}
}

func (f *Facade) refresh() {
	if f.isUp {
		f.fail(f.top, f.fill(f.top))
	}
}

func (f *Facade) fail(path string, err error) {
	if err != nil {
		f.lost(fmt.Errorf("%s has changed, and could not be shown: %w", path, err))
	}
}

// followOutside runs for as long as init does.
func (f *Facade) followOutside() {
	for {
		f.w.mu.Lock()
		fd := f.events.fd
		if fd < 0 {
			f.refresh()
		}
		for _, e := range f.events.next() {
			if e.name == "" {
				f.refresh()
			} else if path := fspath.Child(e.dir, e.name); f.isFront(e.dir) {
				f.follow(path)
				f.poke(path)
			}
		}
		f.w.mu.Unlock()
		if fd < 0 {
			time.Sleep(refreshEvery)
		} else if !await(fd, 0) {
			time.Sleep(time.Millisecond) // so that the writes to a busy log come as one event
			await(fd, time.Hour)
		}
	}
}

// poke tells a program that watches a front of a change to a file in it, of which only the real directory has heard.
func (f *Facade) poke(path string) {
	if st, err := statx(f.nodes, f.rel(path)); err != nil || st.kind != unix.S_IFREG {
		return
	} else if fd, err := nofollow.OpenPath(f.nodes, f.rel(path), unix.O_WRONLY|unix.O_TRUNC); err == nil {
		unix.Close(fd)
	}
}

func (f *Facade) rel(path string) string { return "." + path[len(f.top):] }

// holders returns the directory that has path's node, in each face, and the node's name.
func (f *Facade) holders(path string) (dirs []int, name string) {
	dir, name := split(path)
	return f.inFaces[dir], name
}

// shown returns the status of what the commands see at path.
func (f *Facade) shown(path string) (status, error) {
	dirs, name := f.holders(path)
	return statx(dirs[0], name)
}

func (f *Facade) forget(dir string) {
	for _, fd := range f.inFaces[dir] {
		unix.Close(fd)
	}
	delete(f.inFaces, dir)
}

// fill makes the directory of nodes at dir a front, and updates each name in it.
func (f *Facade) fill(dir string) error {
	real, err1 := statx(unix.AT_FDCWD, dir)
	own, err2 := statx(f.nodes, f.rel(dir))
	if err := errors.Join(err1, err2); err != nil {
		return unlessChanged(err)
	} else if own.mode != real.mode|0o700 {
		_ = unix.Fchmodat(f.nodes, f.rel(dir), uint32(real.mode|0o700), 0) // it is only for show
	}
	f.standsFor.Store(own.id, real.id)
	f.fronts.Store(dir, real)
	f.events.add(dir, dir, arrivals|departures|unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_DONT_FOLLOW)
	paths := slices.Concat(pathsIn(dir, nofollow.Route(dir)), f.shownIn(dir), slices.Collect(maps.Keys(*f.overrides.Load())))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if fspath.Parent(path) != dir {
			continue
		}
		wasFront := f.isFront(path)
		err := f.update(path)
		if err == nil && wasFront && f.isFront(path) {
			err = f.fill(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pathsIn lists the directory that route leads to, and calls it dir.
func pathsIn(dir, route string) (paths []string) {
	entries, _ := fspath.List(route) // what cannot be listed stays out of sight
	for _, e := range entries {
		paths = append(paths, fspath.Child(dir, e.Name))
	}
	return paths
}

func (f *Facade) shownIn(front string) []string {
	return pathsIn(front, fdPath(f.nodes)+"/"+f.rel(front))
}

// source opens what is to be shown at path. It fails with ENOENT if that is nothing.
func (f *Facade) source(path string) (int, error) {
	if override, ok := (*f.overrides.Load())[path]; ok && override == Absent {
		return -1, unix.ENOENT
	} else if ok {
		return nofollow.OpenPath(f.state, string(override), unix.O_PATH|unix.O_NOFOLLOW)
	}
	return nofollow.OpenPath(unix.AT_FDCWD, path, unix.O_PATH|unix.O_NOFOLLOW)
}

// update brings one name of a front into line.
func (f *Facade) update(path string) error {
	for range replaceAttempts {
		if err := f.tryUpdate(path); !isChanged(err) {
			return err
		}
	}
	return f.remove(path) // its event is still to come
}

func (f *Facade) tryUpdate(path string) error {
	source, err := f.source(path)
	if err != nil {
		return f.remove(path)
	}
	defer unix.Close(source)
	st, _ := statx(source, "") // one that cannot be asked, such as another user's FUSE mount, is shown all the same
	leadsToOverride := func(other string) bool { return other != path && fspath.Within(other, path) }
	toBeFront := st.kind == unix.S_IFDIR && !st.isMountRoot && slices.ContainsFunc(slices.Collect(maps.Keys(*f.overrides.Load())), leadsToOverride)
	shown, _ := f.shown(path) // there may be nothing
	if real, ok := f.fronts.Load(path); ok && real.(status).is(st) || shown.id == st.id && shown.isMountRoot && !toBeFront {
		return nil
	} else if shown.id == st.id && toBeFront { // the front is made beneath the mount, so that the directory is never missing
		return cmp.Or(f.fill(path), f.unmount(path))
	}
	// The Watcher may not have heard of it yet, and a hidden file must not be in sight until it has.
	if err := f.protect(path); err != nil {
		return err
	} else if now, err := statx(unix.AT_FDCWD, path); !f.Overrides(path) && (err != nil || now.id != st.id || !st.isMountRoot && f.w.access(path) == rules.Hidden) {
		return unix.ENOENT
	}
	if shown.kind == st.kind && st.kind != unix.S_IFDIR && !f.Overrides(path) && f.swap(source, path, st.id) {
		return nil
	} else if err := f.remove(path); err != nil {
		return err
	} else if err := f.makeNode(path, st, readLink(source, "")); err != nil {
		return err
	} else if toBeFront {
		return f.fill(path)
	}
	var attr *unix.MountAttr
	if f.Overrides(path) {
		attr = writable
	}
	dirs, name := f.holders(path)
	for _, dir := range dirs {
		if err := graft(source, "", attr, dir, name); err != nil {
			return errors.Join(err, f.remove(path))
		}
	}
	return nil
}

func (f *Facade) protect(path string) error {
	if err := errors.Join(f.w.check(path), f.w.checkBeneath(path)); err != nil {
		return errors.New(err.Error()) // and not a change, which would be tried again
	}
	return nil
}

// makeNode makes one of the entry's own kind, since that is what a listing gives. target is for a link.
func (f *Facade) makeNode(path string, entry status, target string) error {
	defer func() { // a command can reach the node itself before the entry is mounted, and what it writes must not end there
		if node, err := statx(f.nodes, f.rel(path)); err == nil {
			f.standsFor.Store(node.id, entry.id)
		}
	}()
	switch entry.kind {
	case unix.S_IFDIR:
	case unix.S_IFLNK:
		return unix.Symlinkat(target, f.nodes, f.rel(path))
	case unix.S_IFSOCK, unix.S_IFIFO:
		return unix.Mknodat(f.nodes, f.rel(path), entry.kind, 0)
	default:
		return unix.Mknodat(f.nodes, f.rel(path), unix.S_IFREG|0o200, 0) // to be poked, and never read
	}
	if err := unix.Mkdirat(f.nodes, f.rel(path), 0o700); err != nil {
		return err
	}
	dirs, name := f.holders(path)
	for _, dir := range dirs {
		fd, err := nofollow.OpenPath(dir, name, unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		f.inFaces[path] = append(f.inFaces[path], fd)
	}
	return nil
}

// swap replaces a file with no moment at which there is none, and reports whether the kernel could.
func (f *Facade) swap(source int, path string, id fileID) bool {
	dirs, name := f.holders(path)
	for _, dir := range dirs {
		tree, err := cloneTree(source, "")
		if err != nil {
			return false
		}
		if unix.MoveMount(tree, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH|moveMountBeneath) == nil {
			_ = unix.Unmount(fdPath(dir)+"/"+name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // the look says if it has stayed
		}
		unix.Close(tree)
		if st, err := statx(dir, name); err != nil || st.id != id {
			return false
		}
	}
	return true
}

// remove takes a name out of its front.
func (f *Facade) remove(path string) error {
	node, err := statx(f.nodes, f.rel(path))
	if err != nil {
		return nil
	}
	if f.isFront(path) {
		for _, child := range f.shownIn(path) {
			if err := f.remove(child); err != nil {
				return err
			}
		}
		f.fronts.Delete(path)
	}
	f.standsFor.Delete(node.id)
	if err := cmp.Or(f.followRename(path), f.unmount(path)); err != nil {
		return err
	} else if node.kind != unix.S_IFDIR {
		return unix.Unlinkat(f.nodes, f.rel(path), 0)
	}
	f.forget(path)
	return unix.Unlinkat(f.nodes, f.rel(path), unix.AT_REMOVEDIR)
}

// followRename moves the mounts of a directory that has another name in its front now, with whoever is in there.
func (f *Facade) followRename(from string) error {
	shown, err := f.shown(from)
	if err != nil || !shown.isMountRoot || shown.kind != unix.S_IFDIR || shown.deleted {
		return nil
	}
	paths := pathsIn(fspath.Parent(from), nofollow.Route(fspath.Parent(from)))
	i := slices.IndexFunc(paths, func(path string) bool {
		st, _ := statx(unix.AT_FDCWD, path) // what has gone is not it
		return st.id == shown.id && !st.isMountRoot && path != from && f.w.access(path) != rules.Hidden && !f.Overrides(path) && !f.isFront(path)
	})
	if i < 0 {
		return nil
	}
	to := paths[i]
	if err := cmp.Or(f.protect(to), f.unmount(to)); err != nil { // it may have been shown there already
		return err
	} else if f.inFaces[to] == nil && f.makeNode(to, shown, "") != nil {
		return nil // a file's node is in the way until that name is updated
	}
	dirs, name := f.holders(from)
	for _, dir := range dirs {
		if err := unix.MoveMount(dir, name, dir, filepath.Base(to), 0); err != nil {
			return err
		}
	}
	return nil
}

// unmount takes all mounts off a node.
func (f *Facade) unmount(path string) error {
	dirs, name := f.holders(path)
	for _, dir := range dirs {
		for st, _ := statx(dir, name); st.isMountRoot; st, _ = statx(dir, name) {
			flags := unix.UMOUNT_NOFOLLOW
			if st.kind != unix.S_IFDIR || st.deleted {
				flags |= unix.MNT_DETACH
			}
			err := unix.Unmount(fdPath(dir)+"/"+name, flags)
			if errors.Is(err, unix.EBUSY) {
				err = f.park(dir, name)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// park moves a directory that may be in use backstage, where it keeps its masks. It becomes read-only, since Landlock lets commands write in /dev.
func (f *Facade) park(dir int, name string) error {
	f.parked++
	place := strconv.Itoa(f.parked)
	if err := errors.Join(unix.Mkdirat(f.backstage, place, 0), unix.MountSetattr(dir, name, unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW, readOnly)); err != nil {
		return err
	}
	return unix.MoveMount(dir, name, f.backstage, place, 0)
}
