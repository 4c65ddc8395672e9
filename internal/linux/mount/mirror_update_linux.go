package mount

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"

	"golang.org/x/sys/unix"
)

// How mirrors follow the host. The caller holds the mounter's lock.

// moveMountBeneath is MOVE_MOUNT_BENEATH, from Linux 6.5.
const moveMountBeneath = 0x200

// refresh updates each mirror whose directory may have changed with no event, as
// on a network file system, and those in which a draft is waiting to be shown.
func (ms *mirrors) refresh() error {
	for _, d := range slices.Collect(maps.Values(ms.byPath)) {
		if st, err := statx(ms.store, d.host); err == nil && !st.changed.Equal(d.listed) && ms.byPath[d.path] == d {
			if err := ms.updateAll(d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (ms *mirrors) updateAll(d *mirror) error {
	return unlessChanged(ms.open(d, func(o openMirror) error {
		ms.events.watchMirror(o.hostFD, d.path)
		// Times are coarse, so a recent one may also be that of a change yet to come.
		if st, err := statx(o.hostFD, ""); err == nil && time.Since(st.changed).Abs() > 2*time.Second {
			d.listed = st.changed
		}
		entries, _ := ms.list(o.hostFD, d.path) // what cannot be listed stays out of sight
		names := slices.Collect(maps.Keys(d.shown))
		for _, e := range entries {
			if _, ok := d.shown[e.name]; !ok {
				names = append(names, e.name)
			}
		}
		for _, name := range names {
			if err := o.update(name); err != nil {
				return err
			}
		}
		return nil
	}))
}

// update brings one name of a mirror into line with the host's directory.
func (ms *mirrors) update(dir, name string) error {
	d := ms.byPath[dir]
	if d == nil {
		return nil
	}
	return unlessChanged(ms.open(d, func(o openMirror) error { return o.update(name) }))
}

// unlessChanged drops the error of an entry that changed meanwhile: its event is still to come.
func unlessChanged(err error) error {
	if isChanged(err) || errors.Is(err, unix.EACCES) {
		return nil
	}
	return err
}

func (o openMirror) update(name string) error {
	old, isShown := o.shown[name]
	st, err := statx(o.hostFD, name)
	if old.fixed || err != nil {
		if isGone(err) {
			o.remove(name)
		}
		return nil
	}
	e, child := o.describe(o.hostFD, o.path, name, st.kind), o.child(name)
	_, leadsToHidden := o.Dirs[child.path]
	switch {
	case e.hidden && old.hidden, isShown && e == old.entry && (e.kind == unix.S_IFLNK || st.id == old.id):
		return nil
	case leadsToHidden && !e.hidden && e.kind == unix.S_IFDIR:
		err = o.showMirror(e, child)
	case !e.hidden && o.withholds(e, st):
		o.remove(name)
	case isShown && e == old.entry && e.kind != unix.S_IFDIR:
		err = o.swap(e, st)
	case old.kind == unix.S_IFLNK && e.kind == unix.S_IFLNK && !old.hidden && !e.hidden:
		err = o.relink(e)
	default:
		o.remove(name)
		if o.byPath[child.path] == nil {
			err = o.show(e)
		}
	}
	if err := unlessChanged(err); err != nil {
		return fmt.Errorf("%s was changed from outside, and could not be shown: %w", child.path, err)
	}
	return nil
}

// withholds reports whether a new file may be a hidden one's next version, or its last, or may hold a token.
func (o openMirror) withholds(e entry, st status) bool {
	dir, isNewFile := o.Dirs[o.path], e.kind == unix.S_IFREG && o.shown[e.name].kind != unix.S_IFREG
	if dir.namedAfterHidden(e.name) || isNewFile && dir.expects(o.child(e.name).path, o.rules) {
		return true
	}
	if _, isShown := o.shown[e.name]; isShown || !looksTemporary(e.name, st.mode) || !st.youngerThan(draftTime) {
		return false
	}
	o.listed = time.Time{} // for refresh to look again
	return true
}

func (o openMirror) showMirror(e entry, child *mirror) error {
	if known := o.byPath[child.path]; known != nil {
		return o.updateAll(known)
	}
	if o.remove(e.name); o.shown[e.name].name != "" {
		return nil
	}
	host, err := nofollow.OpenPath(o.hostFD, e.name, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(host)
	if err := o.makeDir(child, host); err != nil {
		return err
	}
	o.shown[e.name] = shown{entry: e}
	return o.updateAll(child)
}

// swap puts the host's new file in place of the old. Where the kernel can, there is no moment
// with neither. Elsewhere the bare node shows for one, so a read fails and the file never seems absent.
func (o openMirror) swap(e entry, st status) error {
	old, err := unix.Openat(o.viewFD, e.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(old)
	if o.mount(e, moveMountBeneath) == nil {
		// By descriptor: if the new file is replaced in its turn, the kernel takes the old one off it.
		_ = unix.Unmount(fdPath(old), unix.MNT_DETACH)
		return nil
	}
	if now, err := statx(o.hostFD, e.name); err != nil || !now.is(st) {
		return nil // the old one stays until the event for the latest
	}
	o.unmount(e.name)
	return o.mount(e, 0)
}

// relink points a link elsewhere, with no moment at which there is none.
func (o openMirror) relink(e entry) error {
	const next = "link"
	if err := errors.Join(unix.Symlinkat(e.target, o.store, next), unix.Renameat(o.store, next, o.nodesFD, e.name)); err != nil {
		return err
	}
	o.shown[e.name] = shown{entry: e}
	return nil
}

// unmount takes the mounts off a name. It leaves a directory that was moved while it is in
// use or has mounts in it: detaching would take those off, beneath whoever is in there.
func (o openMirror) unmount(name string) {
	for {
		st, err := statx(o.viewFD, name)
		flags := unix.UMOUNT_NOFOLLOW
		if err != nil || st.kind != unix.S_IFDIR || st.deleted {
			flags |= unix.MNT_DETACH
		}
		if unix.Unmount(fspath.Child(o.path, name), flags) != nil {
			return
		}
	}
}

// remove takes a name out of the mirror, unless it has a mask or a mount that must stay.
func (o openMirror) remove(name string) {
	old, ok := o.shown[name]
	if !ok || old.fixed {
		return
	}
	path := fspath.Child(o.path, name)
	if child := o.byPath[path]; child != nil {
		o.empty(child)
	}
	if !old.hidden {
		o.unmount(name)
	}
	flags := 0
	if old.kind == unix.S_IFDIR {
		flags = unix.AT_REMOVEDIR
	}
	if unix.Unlinkat(o.nodesFD, name, flags) == nil {
		delete(o.shown, name)
		o.forgetBeneath(path)
	}
}

// empty removes what it can from a mirror whose directory has gone from the host.
func (ms *mirrors) empty(d *mirror) {
	nodes, err1 := nofollow.OpenPath(ms.store, d.nodes, unix.O_PATH)
	defer unix.Close(nodes)
	view, err2 := nofollow.OpenPath(*ms.root, "."+d.path, unix.O_PATH)
	defer unix.Close(view)
	if err1 == nil && err2 == nil {
		for name := range d.shown {
			openMirror{ms, d, -1, nodes, view}.remove(name)
		}
	}
}
