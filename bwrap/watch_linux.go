package bwrap

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sbx/profile"
)

// A watcher keeps the protections in place while files change outside. A mount
// stands on a file, not on a name: when an editor or git replaces the file, the
// kernel drops the mount, and a file that appears later never had one.
type watcher struct {
	*initProcess
	// mounted are the plan's paths, and paths those and all the others that a deny names.
	mounted map[string]bool
	// vital are the mounts that alone keep the command from making their names.
	vital map[string]bool
	paths []string
	// inotify is -1 if the user's limit on it has been reached.
	inotify int
	events  uint32
	dirs    map[int32]string
	watched map[string]bool
}

// pollEvery is how often the paths are looked at without inotify.
const pollEvery = 10 * time.Millisecond

func (in *initProcess) watch() error {
	w := &watcher{initProcess: in, mounted: map[string]bool{}, dirs: map[int32]string{}, watched: map[string]bool{}, vital: map[string]bool{}}
	w.events = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
	if !in.Gate {
		w.events |= unix.IN_DELETE | unix.IN_MOVED_FROM
	}
	for _, m := range in.Plan.Mounts {
		if m.Access != profile.Writable && m.Outer != profile.Hidden && !profile.Within(m.Path, "/proc") {
			w.mounted[m.Path] = true
			w.vital[m.Path] = !in.Gate && !m.Fleeting && m.Outer == profile.Writable && (m.Access == profile.ReadOnly || m.Vacant)
		}
	}
	paths := maps.Clone(w.mounted)
	for _, r := range in.Rules {
		if len(r.Glob) == 0 && !r.Effect.Grants() && w.needsMount(r.Base) {
			paths[r.Base] = true
		}
	}
	w.paths = slices.SortedFunc(maps.Keys(paths), profile.ComparePaths)
	var err error
	if w.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC); err != nil {
		w.inotify = -1
	} else {
		closeInBackground(w.inotify)
	}
	// Also for what has changed since the launcher looked.
	if err := w.checkBeneath("/"); err != nil {
		return initError{failRaced, err}
	}
	go func() {
		err := w.follow()
		in.lost.Store(&err)
		in.killAll()
	}()
	return nil
}

// needsMount reports whether a file at path would be more open than the rules allow.
func (w *watcher) needsMount(path string) bool {
	access, outer := w.rules.Access(path), w.rules.Access(profile.Parent(path))
	switch {
	case access == outer || access == profile.Writable || outer == profile.Hidden || profile.Within(path, "/dev") || profile.Within(path, "/proc"):
		return false
	case w.Gate:
		return access == profile.Hidden || w.mounts != nil && !w.rules.Removable(path) // the gate refuses writes by name
	}
	// With no gate, what appears in a writable place may be the command's own work.
	return w.mounted[path] || outer != profile.Writable
}

func (w *watcher) follow() error {
	var buf [16 << 10]byte
	for w.inotify >= 0 {
		n, err := unix.Read(w.inotify, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			break
		}
		for data := buf[:n]; len(data) > 0; {
			event := (*unix.InotifyEvent)(unsafe.Pointer(&data[0]))
			end := unix.SizeofInotifyEvent + int(event.Len)
			name, _, _ := bytes.Cut(data[unix.SizeofInotifyEvent:end], []byte{0})
			if err := w.handle(event, string(name)); err != nil {
				return err
			}
			data = data[end:]
		}
	}
	for {
		time.Sleep(pollEvery)
		if err := w.checkBeneath("/"); err != nil {
			return err
		}
	}
}

func (w *watcher) handle(event *unix.InotifyEvent, name string) error {
	if name == "" { // events were lost, or a directory has gone
		clear(w.watched)
		return w.checkBeneath("/")
	}
	path := filepath.Join(w.dirs[event.Wd], name)
	if err := w.check(path); err != nil || event.Mask&unix.IN_ISDIR == 0 {
		return err
	}
	maps.DeleteFunc(w.watched, func(dir string, _ bool) bool { return profile.Within(dir, path) })
	return w.checkBeneath(path)
}

func (w *watcher) checkBeneath(dir string) error {
	start, _ := slices.BinarySearchFunc(w.paths, dir, profile.ComparePaths)
	for _, path := range w.paths[start:] {
		if !profile.Within(path, dir) {
			break
		}
		w.watchAbove(path)
		if err := w.check(path); err != nil {
			return err
		}
	}
	return nil
}

// watchAbove watches the nearest directory above path that exists.
func (w *watcher) watchAbove(path string) {
	for dir := profile.Parent(path); w.inotify >= 0 && !w.watched[dir]; dir = profile.Parent(dir) {
		w.watched[dir] = true
		id, err := unix.InotifyAddWatch(w.inotify, dir, w.events)
		switch {
		case err == nil:
			w.dirs[int32(id)] = dir
			return
		case errors.Is(err, unix.ENOSPC):
			w.inotify = -1
		}
	}
}

// check protects what is at path now, if it needs that and has no mount.
func (w *watcher) check(path string) error {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &st)
	if errors.Is(err, unix.ENOENT) && w.vital[path] {
		return fmt.Errorf("%s was removed from outside, so nothing keeps the command from making it", path)
	}
	if err != nil || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || !w.needsMount(path) {
		return nil
	}
	kind := st.Mode & unix.S_IFMT
	if w.mounts == nil {
		if kind == unix.S_IFLNK && w.Gate {
			return nil
		}
		return fmt.Errorf("%s was changed from outside, and this host gives sbx no capability to protect it again", path)
	}
	mount := Mount{Path: path, Access: w.rules.Access(path), Kind: profile.File}
	switch kind {
	case unix.S_IFDIR:
		mount.Kind = profile.Dir
	case unix.S_IFLNK:
		mount.Access = profile.ReadOnly
	}
	w.mounts.mu.Lock()
	defer w.mounts.mu.Unlock()
	defer w.mounts.forget()
	// If it has gone again, or lies behind a link now, it is not what the rule names.
	if err := w.mounts.mount(mount, 0); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ELOOP) {
		return fmt.Errorf("%s was changed from outside, and could not be protected again: %w", path, err)
	}
	return nil
}
