package mount

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// Reveal shows paths that were hidden, once [Watcher.Update] has the rules and the mounts of the policy that opens them,
// whose Hiding this is. Each is shown whole, so nothing beneath it may be hidden. After an error, which is a [ChangedError], some are not shown.
func (w *Watcher) Reveal(hiding Hiding, paths []string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	_ = w.inMirrors(func(ms *mirrors) error { // it cannot fail
		defer w.Mounts.forget()
		ms.rules, ms.Links, w.Plan.Hiding.Links = rules.NewRuleSet(hiding.Rules...), hiding.Links, hiding.Links
		for dir := range ms.Dirs { // a mirror stays, even with nothing left to hide
			ms.Dirs[dir] = hiding.Dirs[dir]
		}
		for _, path := range paths {
			if cause := w.reveal(path); cause != nil {
				err = ChangedError{fmt.Errorf("%s could not be opened: %w", path, cause)}
				break
			}
		}
		return nil
	})
	// What has come into sight may be read-only. Until it has its mount, the gate keeps it so.
	return cmp.Or(w.protect(w.Protections), err)
}

func (w *Watcher) reveal(path string) error {
	m := w.Mounts
	if w.Rules.Access(fspath.Parent(path)) != rules.Hidden {
		return m.unmask(path)
	}
	var top Mount
	shown := false
	for _, mount := range w.Plan.Mounts { // parents first
		if mount.Access == rules.Hidden && fspath.Within(path, mount.Path) {
			top = mount
		}
		shown = shown || mount.Path == path
	}
	if !slices.ContainsFunc(top.Skeleton, func(n Node) bool { return n.Path == path }) {
		return nil // it does not exist
	} else if err := m.extend(top); err != nil || !shown { // a link is only a node
		return err
	}
	tree, err := m.cloneHidden(top.Path, path)
	if err != nil {
		return err
	} else if w.Rules.Access(path) == rules.Writable { // as the mount beneath the mask is
		return m.put(tree, nil, path)
	}
	return m.put(tree, readOnly, path)
}

// unmask shows what is at path, in a directory that is in sight.
func (m *Mounter) unmask(path string) error {
	dir, name, err := m.parent(path)
	if err != nil {
		return unlessChanged(err)
	}
	d := m.mirrors.byPath[fspath.Parent(path)]
	if d != nil && !d.shown[name].hidden {
		return m.mirrors.update(d.path, name)
	} else if Strip(dir, name); d == nil {
		return nil
	}
	return m.mirrors.open(d, func(o openMirror) error {
		o.remove(name)
		st, err := statx(o.hostFD, name)
		if err != nil {
			return unlessChanged(err)
		}
		return o.show(o.describe(o.hostFD, d.path, name, st.kind))
	})
}

// extend gives a hidden directory its whole skeleton. A mask that has one keeps it, along with the mounts that stand on that.
func (m *Mounter) extend(top Mount) error {
	visible, err := statx(unix.AT_FDCWD, top.Path)
	if err != nil {
		return err
	}
	own, err := Writable(m.own, "")
	if err != nil {
		return err
	}
	defer unix.Close(own)
	for n := 1; n <= m.made; n++ {
		if st, err := statx(own, strconv.Itoa(n)); err == nil && st.id == visible.id {
			return makeSkeleton(own, strconv.Itoa(n), top)
		}
	}
	m.made++
	if err := makeSkeleton(own, strconv.Itoa(m.made), top); err != nil {
		return err
	}
	return m.bindOwn(strconv.Itoa(m.made), top.Path)
}

// makeSkeleton makes a hidden directory's mask under a name in dir, or adds to the one that is there.
func makeSkeleton(dir int, top string, mount Mount) error {
	for _, n := range append([]Node{{Path: mount.Path, Kind: fspath.Dir}}, mount.Skeleton...) {
		name := filepath.Join(top, n.Path[len(mount.Path):])
		err := n.make(dir, name)
		if errors.Is(err, unix.EEXIST) && !slices.Contains([]string{"", n.Target}, readLink(dir, name)) { // a decoy is in the way
			err = cmp.Or(unix.Unlinkat(dir, name, 0), n.make(dir, name))
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return nil
}

func (n Node) make(dir int, name string) error {
	switch n.Kind {
	case fspath.Dir:
		return unix.Mkdirat(dir, name, 0o311)
	case fspath.Link:
		return unix.Symlinkat(n.Target, dir, name)
	}
	return unix.Mknodat(dir, name, unix.S_IFREG, 0)
}

// cloneHidden returns a detached copy of what the host has at path, beneath the mask at top.
func (m *Mounter) cloneHidden(top, path string) (int, error) {
	ms := m.mirrors
	dir, name := split(top)
	var host string
	if d := ms.byPath[dir]; d != nil {
		host = d.host
	} else if ms.store == 0 {
		return 0, errors.ErrUnsupported
	} else {
		// The mask comes off a copy of the directory above, in the store, where no command can see it.
		host = "unmasked"
		_ = unix.Mkdirat(ms.store, host, 0) // it may be there from last time
		above, _, err := m.parent(top)
		if err == nil {
			err = graft(above, "", nil, ms.store, host)
		}
		if err != nil {
			return 0, err
		}
		defer Strip(ms.store, host)
		Strip(ms.store, host+"/"+name)
	}
	source, err := nofollow.OpenPath(ms.store, host+"/"+name+path[len(top):], unix.O_PATH)
	if err != nil {
		return 0, err
	}
	defer unix.Close(source)
	return cloneTree(source, "")
}
