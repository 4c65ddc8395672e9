package mount

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// An IncapableError means that init lacks the capabilities to mount.
type IncapableError struct{ error }

// A ChangedError means that a file changed just as it was to be mounted on, so a new Plan may succeed.
type ChangedError struct{ error }

// Attach builds the plan. overlays are the detached mounts of its layers, in their order. The Mounter stays of use while commands run.
func Attach(plan Plan, overlays []int) (*Mounter, error) {
	m := &Mounter{layers: layers{Layers: plan.Layers, own: map[string]uint64{}}}
	m.mirrors = &mirrors{hider: newHider(plan.Hiding), byPath: map[string]*mirror{}, root: &m.root, events: newInotify(), copies: plan.Frozen.Present()}
	defer m.forget()
	err := m.build(plan, overlays)
	if _, incapable := errors.AsType[IncapableError](err); !incapable && isChanged(err) {
		err = ChangedError{err}
	}
	return m, err
}

func (m *Mounter) build(plan Plan, overlays []int) (err error) {
	if m.root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	// A call that changes nothing, to see whether init may mount at all.
	if err := unix.MountSetattr(m.root, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}); err != nil {
		return IncapableError{fmt.Errorf("init cannot mount: %w", err)}
	}
	// Take hold of whatever is about to be covered, while it is still writable.
	all := append([]Mount{plan.Root}, plan.Mounts...)
	held := make([]int, len(all))
	for i, mount := range all {
		if mount.Source != "" && (!mount.Layer || len(overlays) == 0) { // a linked layer comes ready made too, if any does
			if held[i], err = m.clone(mount.Source); err != nil {
				return fmt.Errorf("opening %s: %w", mount.Source, err)
			}
		} else if mount.Layer && len(overlays) == 0 {
			return fmt.Errorf("opening the layer on %s: %w", mount.Path, unix.EMFILE)
		} else if mount.Layer {
			held[i], overlays = overlays[0], overlays[1:]
		} else if mount.Access == rules.Writable || mount.Access == rules.ReadOnly && (mount.Outer == rules.Hidden || mount.InLayer) {
			if held[i], err = m.clone(mount.Path); isGone(err) && mount.Optional {
				held[i] = gone
			} else if err != nil {
				return fmt.Errorf("opening %s: %w", mount.Path, err)
			}
		}
	}
	if err := m.holdLayers(); err != nil {
		return fmt.Errorf("opening %s: %w", plan.Layers.Dir.Path, err)
	}
	if err := unix.MountSetattr(m.root, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, readOnly); err != nil {
		return fmt.Errorf("making the file system read-only: %w", err)
	}
	if !plan.HostProc {
		if err := unix.MountSetattr(m.root, "proc", 0, writable); err != nil {
			return fmt.Errorf("opening /proc: %w", err)
		}
	}
	for _, pin := range slices.Backward(plan.Pins) { // children first, or each would be cloned again
		if err := m.bind(pin.Path, nil); err != nil && !isGone(err) {
			return fmt.Errorf("pinning %s: %w", pin.Path, err)
		}
	}
	if err := m.makeDev(plan.Devices); err != nil {
		return IncapableError{fmt.Errorf("making /dev: %w", err)}
	}
	for name, content := range plan.Files {
		if err := errors.Join(os.MkdirAll(FilesDir, 0o755), os.WriteFile(FilesDir+"/"+name, []byte(content), backend.FileMode(content))); err != nil {
			return err
		}
	}
	if plan.Root.Access != rules.ReadOnly {
		if err := m.changeRoot(plan.Root, held[0]); err != nil {
			return fmt.Errorf("mounting the root: %w", err)
		}
	}
	if plan.SealProc && !plan.HostProc {
		if err := m.sealProc(); err != nil {
			return fmt.Errorf("making /proc read-only: %w", err)
		}
	}
	if err := m.mountAll(plan, held[1:]); err != nil {
		return err
	}
	for _, path := range plan.Layers.Own {
		// If the host has come to have it, or its parent has no mirror, the command finds it read-only.
		_ = m.showOwn(path, 0o700)
	}
	if err := m.mountCopies(); err != nil {
		return err
	}
	for _, file := range append(plan.Replace, File{"/etc/resolv.conf", "nameserver 127.0.0.1\n"}) {
		if err := m.replaceFile(file.Path, file.Content); err != nil {
			return fmt.Errorf("replacing %s: %w", file.Path, err)
		}
	}
	return unix.MountSetattr(unix.AT_FDCWD, "/dev", 0, readOnly)
}

var (
	readOnly = &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	writable = &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
)

// gone stands for the descriptor of a path that was not there to be held.
const gone = -1

// mountAll makes the mounts and the mirrors, parents first.
func (m *Mounter) mountAll(plan Plan, held []int) error {
	dirs := slices.SortedFunc(maps.Keys(plan.Hiding.Dirs), fspath.Compare)
	mirrorWhile := func(due func(dir string) bool) error {
		for ; len(dirs) > 0 && due(dirs[0]); dirs = dirs[1:] {
			if err := m.mirror(dirs[0]); err != nil {
				return fmt.Errorf("mirroring %s: %w", dirs[0], err)
			}
		}
		return nil
	}
	for i, mount := range plan.Mounts {
		if err := mirrorWhile(func(dir string) bool { return fspath.Compare(dir, mount.Path) < 0 }); err != nil {
			return err
		}
		// If what has gone comes back, the watcher sees to it, and first looks before the command starts.
		if err := m.mount(mount, held[i]); err != nil && (!isGone(err) || !mount.Optional) {
			return fmt.Errorf("mounting %s: %w", mount.Path, err)
		}
	}
	return mirrorWhile(func(string) bool { return true })
}

func (m *Mounter) mount(mount Mount, held int) error {
	switch {
	case held == gone:
		return nil
	case held == 0:
		return m.protect(mount)
	case mount.Layer:
		return m.putLayer(held, mount.Path)
	case mount.Access != rules.Writable:
		return m.put(held, readOnly, mount.Path)
	case mount.Outer == rules.ReadOnly && fspath.Within(mount.Path, "/dev/shm"):
		if err := os.MkdirAll(mount.Path, 0o755); err != nil {
			return err
		}
	}
	return m.put(held, nil, mount.Path)
}

// protect hides what is at mount.Path, or makes it read-only. That may be of another kind than was planned for.
func (m *Mounter) protect(mount Mount) error {
	return m.mountOn(mount.Path, func(target int) error {
		st, err := statx(target, "")
		if err != nil {
			return err
		}
		now := mount
		if (st.kind == unix.S_IFDIR) != (mount.Kind == fspath.Dir) {
			now = Mount{Kind: fspath.File}
			if st.kind == unix.S_IFDIR {
				now.Kind = fspath.Dir
			}
		}
		wasLinkToHidden := mount.Kind == fspath.Link && st.kind != unix.S_IFLNK && m.mirrors.hides(mount.Path, "")
		if mount.Access != rules.Hidden && !wasLinkToHidden {
			return graft(target, "", readOnly, target, "")
		}
		if m.mirrors.holds(st) && st.mode == 0 && now.Shown == "" && len(now.Skeleton) == 0 {
			return nil // the mirror's node is a mask already
		}
		name, err := m.mask(now)
		if err != nil {
			return err
		}
		return graft(m.own, name, readOnly, target, "")
	})
}

// mask returns the name, in OwnDir, of what a hidden path is covered with.
func (m *Mounter) mask(mount Mount) (string, error) {
	switch {
	case mount.Kind != fspath.Dir && mount.Shown != "":
		return m.makeFile(mount.Shown, 0o400)
	case mount.Kind != fspath.Dir:
		return "file", nil
	case mount.Placeholder:
		return "vacant", nil
	case len(mount.Skeleton) == 0:
		return "denied", nil
	}
	m.made++
	top := strconv.Itoa(m.made)
	return top, makeSkeleton(m.own, top, mount)
}

// changeRoot covers the host's root, which is read-only and holds the pins.
func (m *Mounter) changeRoot(root Mount, tree int) error {
	dev, err1 := m.clone("/dev")
	proc, err2 := m.clone("/proc")
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if root.Access == rules.Hidden {
		name, err := m.mask(root)
		if err != nil {
			return err
		}
		if tree, err = cloneTree(m.own, name); err != nil {
			return err
		}
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, readOnly); err != nil {
			return err
		}
	}
	m.forget()
	unix.Close(m.root) // nothing may lead back to what it shows
	m.root = tree
	return errors.Join(
		unix.MoveMount(tree, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH),
		m.put(dev, nil, "/dev"), m.put(proc, nil, "/proc"),
		unix.Fchdir(tree), unix.Chroot("."),
	)
}

// replaceFile covers a file, or a link, that the command can read.
func (m *Mounter) replaceFile(path, content string) error {
	path = filepath.Join(fspath.RealPath(fspath.Parent(path)), filepath.Base(path))
	if info, err := os.Lstat(path); err != nil || info.Mode().Perm() == 0 {
		return nil
	}
	name, err := m.makeFile(content, 0o444)
	if err != nil {
		return err
	}
	m.mirrors.fix(path)
	return m.bindOwn(name, path)
}
