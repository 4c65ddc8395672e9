package mount

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/fspath"
	"sbx/internal/rules"

	"golang.org/x/sys/unix"
)

// Protections are what [Watch] keeps in place, and the means that it has.
type Protections struct {
	Plan  Plan
	Rules *rules.RuleSet
	// Gated is set if the gate refuses writes by name, so that they need no mount.
	Gated bool
	// Mounts is nil if init has no capabilities. Reads is set if Landlock keeps hidden paths closed instead.
	Mounts *Mounter
	Reads  *ReadGrants
	// Beneath holds the host's directory under each layer, by path, if its sockets are to be mounted.
	Beneath map[string]int
}

// A Watcher keeps the protections in place while files change outside. A mount
// stands on a file, not on a name: when an editor or git replaces the file, the
// kernel drops the mount, and a file that appears later never had one. It also
// keeps the mirrors up to date.
type Watcher struct {
	// mu is held to look at events, and to change the Protections.
	mu sync.Mutex
	Protections
	*inotify
	// mounted are the plan's paths, and paths those and all the others that a deny names.
	mounted map[string]bool
	// vital are the mounts that alone keep the command from making their names.
	vital   map[string]bool
	paths   []string
	watched map[string]bool
	sockets map[string]shownSocket
	hidden  atomic.Pointer[[]string]
}

const (
	// pollEvery is how often the paths are looked at without inotify.
	pollEvery = 10 * time.Millisecond
	// refreshEvery is how often the mirrors are looked at with it.
	refreshEvery = 250 * time.Millisecond
)

// Watch checks the protections, and then follows changes from outside in the
// background. It calls lost if one cannot be kept, after which no command may go on.
func Watch(p Protections, lost func(error)) (*Watcher, error) {
	w := &Watcher{sockets: map[string]shownSocket{}}
	if p.Mounts == nil {
		w.inotify = newInotify()
		// Bubblewrap follows links, and another sandbox can put one in a layer at any time.
		for _, m := range p.Plan.Mounts {
			if !m.InLayer || m.Skipped {
				continue
			} else if st, err := statx(unix.AT_FDCWD, m.Path); err != nil || !st.isMountRoot {
				return nil, ChangedError{fmt.Errorf("%s was changed just as it was mounted", m.Path)}
			}
		}
	} else {
		w.inotify = p.Mounts.mirrors.events
		p.Mounts.followOwn(p.Rules)
	}
	// Also for what has changed since the launcher looked.
	if err := w.protect(p); err != nil {
		return nil, ChangedError{err}
	}
	go func() { lost(w.follow()) }()
	if p.Gated { // otherwise a match may be the command's own work
		go w.followGlobs(p.Rules, lost)
	}
	return w, nil
}

// protect takes on p, and mounts what it lacks.
func (w *Watcher) protect(p Protections) error {
	w.Protections, w.mounted, w.watched, w.vital = p, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, m := range p.Plan.Mounts {
		if m.Access != rules.Writable && m.Outer != rules.Hidden && !fspath.Within(m.Path, "/proc") {
			w.mounted[m.Path] = true
			w.vital[m.Path] = !p.Gated && !m.Optional && m.Outer == rules.Writable && (m.Access == rules.ReadOnly || m.Placeholder)
		}
	}
	w.noteHidden(p.Plan.Mounts...)
	paths := maps.Clone(w.mounted)
	mirrored := map[string]bool{}
	_ = w.inMirrors(func(ms *mirrors) error { // it cannot fail
		for _, r := range p.Rules.All() {
			if len(r.Glob) == 0 && r.Effect.Hides() && ms.keepsHidden(r.Base) {
				paths[r.Base], mirrored[r.Base] = true, true
			}
		}
		return nil
	})
	for _, r := range p.Rules.All() {
		if len(r.Glob) == 0 && !r.Effect.Grants() && !paths[r.Base] && w.needsMount(r.Base) {
			paths[r.Base] = true
		}
	}
	if p.Mounts != nil {
		for _, path := range p.Mounts.mirrors.tops { // a mirror is lost with the directory that it covers
			paths[path] = true
		}
	}
	w.paths = slices.SortedFunc(maps.Keys(paths), fspath.Compare)
	for _, path := range w.paths {
		if mirrored[path] { // until an event says that its mirror may be lost
			continue
		}
		w.watchAbove(path)
		if err := w.check(path); err != nil {
			return err
		}
	}
	return nil
}

// Update moves a gated sandbox to other rules, and the mounts that go with them. opened are the paths that
// become writable, parents first. After a [ChangedError] some are not. After any other error no command may go on.
func (w *Watcher) Update(set *rules.RuleSet, mounts []Mount, opened []string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.Protections
	p.Rules, p.Plan.Mounts = set, mounts
	var openErr error
	for _, path := range opened {
		if openErr = w.Mounts.open(path); openErr != nil {
			openErr = ChangedError{fmt.Errorf("%s could not be opened: %w", path, openErr)}
			break
		}
	}
	return cmp.Or(w.protect(p), openErr)
}

// open makes path writable: by taking off the mounts that protect it, or else with one of its own.
func (m *Mounter) open(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	dir, name, err := m.parent(path)
	if err != nil {
		return err
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(dir, &fs); err != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return cmp.Or(err, m.widen(dir, name, path, func(dir int) error { return unix.Faccessat(dir, name, unix.F_OK, 0) }))
	}
	for unix.Unmount(fdPath(dir)+"/"+name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
	}
	return nil
}

// CatchUp deals with every change that has been made outside so far. After an error no command may go on.
func (w *Watcher) CatchUp() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A directory that never rests must not hold up a start. The kernel's queue is shorter than this.
	for range 64 {
		if w.fd < 0 {
			return cmp.Or(w.inMirrors((*mirrors).refresh), w.followOwn(), w.checkBeneath("/"))
		}
		events := w.next()
		for _, e := range events {
			if err := w.handle(e); err != nil {
				return err
			}
		}
		if len(events) == 0 {
			break
		}
	}
	return nil
}

// access is the rules' answer, but Hidden for what has taken the place of a link to a hidden path.
func (w *Watcher) access(path string) rules.Access {
	if _, ok := w.Plan.Hiding.Links[path]; ok && readLink(unix.AT_FDCWD, path) == "" {
		return rules.Hidden
	}
	return w.Rules.Access(path)
}

// needsMount reports whether a file at path would be more open than the rules allow.
func (w *Watcher) needsMount(path string) bool {
	access, outer := w.access(path), w.Rules.Access(fspath.Parent(path))
	switch {
	case access == outer || access == rules.Writable || outer == rules.Hidden || fspath.Within(path, "/dev") || fspath.Within(path, "/proc"):
		return false
	case w.Gated:
		return access == rules.Hidden || w.Mounts != nil && !w.Rules.Removable(path) // the gate refuses writes by name
	}
	// With no gate, what appears in a writable place may be the command's own work.
	return w.mounted[path] || outer != rules.Writable
}

// follow returns only when the command must not go on.
func (w *Watcher) follow() error {
	for refreshed := time.Now(); ; {
		var err error
		w.mu.Lock()
		fd := w.fd
		if time.Since(refreshed) >= refreshEvery {
			refreshed, err = time.Now(), cmp.Or(w.inMirrors((*mirrors).refresh), w.checkLayers())
			w.showSockets()
		}
		w.mu.Unlock()
		if fd < 0 {
			time.Sleep(pollEvery)
		} else {
			await(fd, refreshEvery)
		}
		if err = cmp.Or(err, w.CatchUp()); err != nil {
			return err
		}
	}
}

// inMirrors runs change under the mounter's lock, if there are mirrors.
func (w *Watcher) inMirrors(change func(*mirrors) error) error {
	if w.Mounts == nil {
		return nil
	}
	w.Mounts.mu.Lock()
	defer w.Mounts.mu.Unlock()
	return change(w.Mounts.mirrors)
}

func (w *Watcher) handle(e event) error {
	if e.name == "" { // events were lost, or a directory has gone
		clear(w.watched)
		return cmp.Or(w.inMirrors((*mirrors).refresh), w.followOwn(), w.checkBeneath("/"))
	} else if e.dir == w.Plan.Layers.Dir.Path {
		return w.followOwn()
	}
	if err := w.inMirrors(func(ms *mirrors) error { return ms.update(e.dir, e.name) }); err != nil {
		return err
	}
	path := fspath.Child(e.dir, e.name)
	if err := w.check(path); err != nil || !e.isDir {
		return err
	}
	maps.DeleteFunc(w.watched, func(dir string, _ bool) bool { return fspath.Within(dir, path) })
	return w.checkBeneath(path)
}

func (w *Watcher) checkBeneath(dir string) error {
	start, _ := slices.BinarySearchFunc(w.paths, dir, fspath.Compare)
	for _, path := range w.paths[start:] {
		if !fspath.Within(path, dir) {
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
func (w *Watcher) watchAbove(path string) {
	events := uint32(arrivals | unix.IN_DONT_FOLLOW)
	if !w.Gated {
		events |= departures
	}
	for dir := fspath.Parent(path); !w.watched[dir]; dir = fspath.Parent(dir) {
		w.watched[dir] = true
		if w.add(dir, dir, events) {
			return
		}
	}
}

// check protects what is at path now, if it needs that and has no mount.
func (w *Watcher) check(path string) error {
	st, err := statx(unix.AT_FDCWD, path)
	if errors.Is(err, unix.ENOENT) && w.vital[path] {
		return fmt.Errorf("%s was removed from outside, so nothing keeps the command from making it", path)
	}
	if err != nil || st.isMountRoot || w.Mounts != nil && w.Mounts.mirrors.holds(st) || !w.needsMount(path) {
		return nil
	}
	if w.Mounts == nil {
		if st.kind == unix.S_IFLNK && w.Gated || w.Reads.refuses(path) {
			return nil
		}
		return fmt.Errorf("%s was changed from outside, and this host gives sbx no capability to protect it again", path)
	}
	mount := Mount{Path: path, Access: w.access(path), Kind: fspath.File}
	w.noteHidden(Mount{Path: path, Access: mount.Access, Outer: w.Rules.Access(fspath.Parent(path))})
	if st.kind == unix.S_IFLNK {
		mount.Access, mount.Kind = rules.ReadOnly, fspath.Link
	}
	w.Mounts.mu.Lock()
	defer w.Mounts.mu.Unlock()
	defer w.Mounts.forget()
	// If it has gone again, or lies behind a link now, it is not what the rule names.
	if err := w.Mounts.protect(mount); err != nil && !isGone(err) {
		return fmt.Errorf("%s was changed from outside, and could not be protected again: %w", path, err)
	}
	return nil
}
