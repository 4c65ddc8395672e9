package mount

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"sbx/internal/fspath"
	"sbx/profile"

	"golang.org/x/sys/unix"
)

// A frozen file is a copy that is mounted where the host's file would be. In a mirror it stands on the node of
// a hidden entry, and in a layer on the overlay's own, so it stays there when the host's file is replaced.

// Refreeze gives the frozen files what a later policy has found in them. A command that has one open keeps the old copy.
func (w *Watcher) Refreeze(files profile.Frozen) error {
	if w.Mounts == nil {
		return nil
	} else if err := w.CatchUp(); err != nil { // so that the mirrors have the directories of new ones
		return err
	}
	return w.inMirrors(func(*mirrors) error { return w.Mounts.freeze(files) })
}

// freeze leaves the copy of a file that is no longer among them, since that may have come to hold a secret.
func (m *Mounter) freeze(files profile.Frozen) error {
	defer m.forget()
	for path, file := range files {
		old, isShown := m.frozen[path]
		var err error
		switch {
		case file.Absent && isShown:
			delete(m.frozen, path)
			err = m.dropCopy(path)
		case !file.Absent && (!isShown || old != file):
			if err = m.showCopy(path, file); err == nil {
				m.frozen[path] = file
			}
		}
		if unlessChanged(err) != nil { // one that is not there has been deleted in a layer, or since the policy was loaded
			return fmt.Errorf("showing a copy of %s: %w", path, err)
		}
	}
	return nil
}

// showCopy covers any earlier copy, so that there is no moment with neither.
func (m *Mounter) showCopy(path string, file profile.FrozenFile) error {
	if err := m.mirrors.holdNode(path); err != nil {
		return err
	}
	own, err := Writable(m.own, "")
	if err != nil {
		return err
	}
	defer unix.Close(own)
	m.made++
	name := strconv.Itoa(m.made)
	at := fdPath(own) + "/" + name
	if err := errors.Join(os.WriteFile(at, []byte(file.Content), 0o600), os.Chmod(at, file.Mode)); err != nil {
		return err
	}
	return m.bindOwn(name, path)
}

// holdNode has the mirror that path is in, if there is one, keep a hidden entry's node there in place of the host's file.
func (ms *mirrors) holdNode(path string) error {
	dir, name := split(path)
	d := ms.byPath[dir]
	if d == nil {
		return nil
	}
	if known := ms.Dirs[dir]; !slices.Contains(known.Frozen, name) {
		known.Frozen = append(known.Frozen, name)
		ms.Dirs[dir] = known
	}
	if old := d.shown[name]; old.hidden && old.kind == unix.S_IFREG {
		return nil
	}
	return ms.open(d, func(o openMirror) error {
		o.remove(name)
		return o.show(entry{name: name, kind: unix.S_IFREG, hidden: true})
	})
}

// dropCopy is for a file that has been deleted.
func (m *Mounter) dropCopy(path string) error {
	dir, name, err := m.parent(path)
	if err != nil {
		return unlessChanged(err)
	}
	Strip(dir, name)
	return m.mirrors.update(fspath.Parent(path), name)
}
