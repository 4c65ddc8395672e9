package mount

import (
	"errors"
	"slices"
	"sync"

	"sbx/internal/fspath"
	"sbx/internal/linux/lazyclose"
	"sbx/internal/nofollow"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// layers are a sandbox's mounts of the workspace's private directories. An overlay comes
// ready made. A directory that the host lacks is mounted in its parent's mirror.
type layers struct {
	Layers
	// dir is a writable mount of Dir, which is put in the mirrors' store when it is first needed.
	dir     int
	inStore bool
	// own has the mount of each directory that the host lacks, by path.
	own map[string]uint64
	// isStore says of each mount, by its ID, whether it is a tool's. The gate reads it with no lock.
	isStore sync.Map
}

func (m *Mounter) holdLayers() (err error) {
	if path := m.layers.Dir.Path; path != "" {
		if m.layers.dir, err = m.clone(path); err == nil {
			lazyclose.InBackground(m.layers.dir)
			m.mirrors.events.add(fdPath(m.layers.dir), path, arrivals|departures)
		}
	}
	return err
}

// putLayer attaches a layer's mount, and closes it.
func (m *Mounter) putLayer(tree int, path string) error {
	id := nofollow.MountID(tree)
	if err := m.put(tree, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}, path); err != nil {
		return err
	}
	m.mirrors.fix(path)
	if id != 0 {
		m.layers.isStore.Store(id, !slices.Contains(m.layers.Temp, path))
	}
	return nil
}

// Layer implements [gate.Layers].
func (m *Mounter) Layer(fd int) (id uint64, isStore bool) {
	id = nofollow.MountID(fd)
	if store, ok := m.layers.isStore.Load(id); ok {
		return id, store.(bool)
	}
	return 0, false
}

// MakeOwn implements [gate.Layers].
func (m *Mounter) MakeOwn(path string, mode uint32) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	return m.showOwn(path, mode)
}

// RemoveOwn implements [gate.Layers].
func (m *Mounter) RemoveOwn(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.layers.own[path]; !ok {
		return unix.EBUSY
	} else if err := unix.Unlinkat(m.layers.dir, m.layers.Dir.Name(path), unix.AT_REMOVEDIR); err != nil {
		return err
	}
	return m.dropOwn(path)
}

// showOwn mounts the workspace's directory at path, and makes that first if need be.
func (m *Mounter) showOwn(path string, mode uint32) error {
	l, ms := &m.layers, m.mirrors
	parent, name := split(path)
	d := ms.byPath[parent]
	if d == nil || l.dir == 0 {
		return unix.EROFS
	} else if _, taken := d.shown[name]; taken {
		return unix.EEXIST
	}
	if !l.inStore { // since only an attached mount can be copied
		const place = "layers"
		if err := errors.Join(unix.Mkdirat(ms.store, place, 0), unix.MoveMount(l.dir, "", ms.store, place, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
			return err
		}
		l.inStore = true
	}
	if err := unix.Mkdirat(l.dir, l.Dir.Name(path), mode); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	tree, err := cloneTree(l.dir, l.Dir.Name(path))
	if err != nil {
		return err
	}
	id, node := nofollow.MountID(tree), fspath.Child(d.nodes, name)
	if err := unix.Mkdirat(ms.store, node, 0); err != nil {
		unix.Close(tree)
		return err
	}
	if err := m.putLayer(tree, path); err != nil {
		return errors.Join(err, unix.Unlinkat(ms.store, node, unix.AT_REMOVEDIR))
	}
	l.own[path] = id
	return nil
}

func (m *Mounter) dropOwn(path string) error {
	parent, name := split(path)
	m.layers.isStore.Delete(m.layers.own[path])
	delete(m.layers.own, path)
	d := m.mirrors.byPath[parent]
	if d == nil {
		return nil
	}
	d.shown[name] = shown{entry: entry{name: name, kind: unix.S_IFDIR}}
	return m.mirrors.open(d, func(o openMirror) error {
		o.remove(name)
		return o.update(name)
	})
}

// followOwn also protects what the rules name in the new directories.
func (w *Watcher) followOwn() error {
	if w.Mounts == nil {
		return nil
	}
	for _, dir := range w.Mounts.followOwn(w.Rules) {
		if err := w.checkBeneath(dir); err != nil {
			return err
		}
	}
	return nil
}

// checkLayers looks at the protected paths in overlays, which give no event for a change outside.
func (w *Watcher) checkLayers() error {
	for _, path := range w.paths {
		if w.Rules.Layered(fspath.Parent(path)) {
			if err := w.check(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// followOwn shows the directories that the workspace has and the rules allow, as its other sandboxes
// make them, and drops those that they remove. It returns the new ones.
func (m *Mounter) followOwn(set *rules.RuleSet) (added []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	l := &m.layers
	if l.dir == 0 {
		return nil
	}
	listing := nofollow.Dir{}
	var err error
	if listing.FD, err = unix.Openat(l.dir, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil
	}
	defer listing.Close()
	names, _ := listing.Names() // the next change brings another look
	for path := range l.own {
		if st, err := statx(unix.AT_FDCWD, path); err == nil && st.deleted {
			_ = m.dropOwn(path) // it stays, empty
		}
	}
	for _, name := range names {
		path := l.Dir.PathOf(name)
		// One that the host has, or that an overlay is mounted on, is in its parent's mirror already.
		if set.Layered(path) && set.Access(path) == rules.Writable && m.showOwn(path, 0o700) == nil {
			added = append(added, path)
		}
	}
	return added
}
