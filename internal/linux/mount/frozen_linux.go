package mount

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"sbx/profile"

	"golang.org/x/sys/unix"
)

// In a mirror, a frozen file is a hidden entry whose node has the content, which costs less than mounting the host's file would.
// Elsewhere a copy is mounted on it. In a layer that stands on the overlay's own entry, so it stays when the host's file is replaced.

// Refreeze gives the frozen files what a later policy has found in them. A command that has one open keeps the old copy.
func (w *Watcher) Refreeze(files profile.Frozen) error {
	if w.Mounts == nil {
		return nil
	} else if err := w.CatchUp(); err != nil { // so that the mirrors have the directories of new ones
		return err
	}
	return w.inMirrors(func(ms *mirrors) error {
		m := w.Mounts
		defer m.forget()
		own, err := Writable(m.own, "")
		if err != nil {
			return err
		}
		defer unix.Close(own)
		// One that is no longer among the files keeps its copy, since it may have come to hold a secret.
		for path, file := range files {
			if old, isShown := ms.copies[path]; file.Absent && isShown {
				err = m.dropCopy(path)
			} else if !file.Absent && (!isShown || old != file) {
				ms.copies[path] = file
				if dir, name := split(path); ms.byPath[dir] != nil {
					err = ms.open(ms.byPath[dir], func(o openMirror) error { return o.renewCopy(name) })
				} else {
					err = m.mountCopy(own, path)
				}
			}
			if unlessChanged(err) != nil {
				return fmt.Errorf("showing a copy of %s: %w", path, err)
			}
		}
		return nil
	})
}

// mountCopies comes once the mirrors have made theirs.
func (m *Mounter) mountCopies() error {
	for path := range m.mirrors.copies {
		if dir, _ := split(path); m.mirrors.byPath[dir] != nil {
			continue
		} else if err := unlessChanged(m.mountCopy(m.own, path)); err != nil { // it may have been deleted in a layer
			return fmt.Errorf("showing a copy of %s: %w", path, err)
		}
	}
	return nil
}

// mountCopy covers any earlier copy, so that there is no moment with neither. own is a writable view of OwnDir.
func (m *Mounter) mountCopy(own int, path string) error {
	m.made++
	name := strconv.Itoa(m.made)
	if err := writeCopy(own, name, m.mirrors.copies[path]); err != nil {
		return err
	}
	return m.bindOwn(name, path)
}

// dropCopy is for a file that has been deleted. A mirror has seen to its node already.
func (m *Mounter) dropCopy(path string) error {
	delete(m.mirrors.copies, path)
	dir, name, err := m.parent(path)
	if err == nil {
		Strip(dir, name)
	}
	return err
}

// renewCopy also takes a file that was an ordinary entry until now.
func (o openMirror) renewCopy(name string) error {
	if dir := o.Dirs[o.path]; !slices.Contains(dir.Frozen, name) {
		dir.Frozen = append(dir.Frozen, name)
		o.Dirs[o.path] = dir
	}
	if old := o.shown[name]; !old.hidden || old.kind == unix.S_IFDIR {
		o.remove(name)
	}
	err := o.putCopy(name)
	if err == nil {
		o.shown[name] = shown{entry: entry{name: name, kind: unix.S_IFREG, hidden: true}}
	} else if errors.Is(err, unix.EBUSY) { // a mount that must stay
		return nil
	}
	return err
}

func (o openMirror) hasCopy(name string) bool {
	_, has := o.copies[o.child(name).path]
	return has
}

// putCopy makes an entry's node, or replaces it in one step.
func (o openMirror) putCopy(name string) error {
	const next = "copy"
	_ = unix.Unlinkat(o.store, next, 0) // one that could not be moved
	if err := writeCopy(o.store, next, o.copies[o.child(name).path]); err != nil {
		return err
	}
	return unix.Renameat(o.store, next, o.nodesFD, name)
}

func writeCopy(dir int, name string, file profile.FrozenFile) error {
	fd, err := unix.Openat(dir, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	_, err = f.WriteString(file.Content)
	return errors.Join(err, f.Chmod(file.Mode)) // whatever the umask
}
