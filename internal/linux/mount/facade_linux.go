package mount

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/nofollow"
	"sbx/internal/rules"
)

// A Facade shows the commands a working directory with other names than it really has. No mount can take a
// name away, or add one without a placeholder that shows outside. So the directory is covered with one of
// sbx's own, a front, in which each real entry is mounted on a node of its name.
//
// Init goes on working with the real directory: see [nofollow.Bypass]. The mounts that it makes there
// propagate to the entries, and never the other way. It calls [Facade.Follow] when it has changed a name.
//
// A facade costs every gated call a second look-up, so it is up only from the first [Override] until nothing runs.
type Facade struct {
	w *Watcher
	// store is the way from state to where the nodes are made. They must be on the
	// working directory's file system, or git would not look for its repository there.
	state int
	store string
	lost  func(error)

	overrides atomic.Pointer[map[string]Override]
	// fronts has the status of the real directory of each, by its path, and standsFor the fileID of each entry, by its node's.
	fronts, standsFor sync.Map

	// The rest needs the Watcher's lock. top and real are set for good by the first Override.
	top          string
	real         int
	isUp, broken bool
	events       *inotify
	// home is locked while its nodes are in use.
	home  *os.File
	nodes int
	// The faces are two mounts of the nodes, with the same entries: see [Facade.cover].
	// inFaces has each directory of the nodes in both, by its path, whatever is mounted on it.
	inFaces map[string][]int
	// backstage is a tmpfs that no path leads to.
	backstage, parked int
}

// An Override is the way from the state directory to what is shown at a path, or [Absent].
type Override string

// Absent shows nothing.
const Absent Override = ""

// These bound the mounts that a facade starts with.
const (
	maxFrontEntries = 1000
	maxFacadeMounts = 2000
)

// NewFacade opens nothing yet. lost is told if the commands could come to see something else than they should.
func (w *Watcher) NewFacade(state int, store string, lost func(error)) *Facade {
	f := &Facade{w: w, state: state, store: store, lost: lost}
	f.overrides.Store(&map[string]Override{})
	w.Mounts.facade = f
	return f
}

// Admits reports whether a path in the working directory at top can have an Override now.
func (f *Facade) Admits(top, path string) bool {
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	inTop := func(path string) bool { return fspath.Within(path, top) }
	isOwn := func(m Mount) bool { return (m.Layer || m.Source != "") && inTop(m.Path) }
	if f.broken || !suits(f.w.Rules, top) || top == "" || top == "/" || f.top != "" && f.top != top || len(f.w.Plan.Mounts) > maxFacadeMounts ||
		slices.ContainsFunc(f.w.Plan.Mounts, isOwn) || slices.ContainsFunc(slices.Collect(maps.Keys(f.w.Plan.Hiding.Dirs)), inTop) {
		return false
	}
	state, _ := statx(f.state, "") // it is open
	for dir := fspath.Parent(path); inTop(dir) && !f.isFront(dir); dir = fspath.Parent(dir) {
		st, _ := statx(unix.AT_FDCWD, dir) // the listing fails too
		entries, err := fspath.List(nofollow.Route(dir))
		if err != nil || len(entries) > maxFrontEntries || st.id.dev != state.id.dev || st.isMountRoot != (dir == top) {
			return false
		} else if parent := fspath.Parent(dir); (parent == top || f.isFront(parent)) && isInUse(dir) {
			return false
		}
	}
	if f.top == "" {
		real, err := nofollow.OpenPath(unix.AT_FDCWD, top, unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return false
		}
		f.top, f.real, f.events = top, real, newInotify()
		go f.followOutside()
	}
	return f.events.fd >= 0
}

// suits reports whether a facade at top would keep closed all that the rules hide. It would not in a subdirectory. When
// a directory moves from one entry to another, its masks do not come along, and new ones miss a process that is in it.
func suits(set *rules.RuleSet, top string) bool {
	return !slices.ContainsFunc(set.All(), func(r *rules.FileRule) bool {
		dir := r.Base
		if len(r.Glob) == 0 {
			dir = fspath.Parent(dir)
		}
		return r.Effect.Hides() && (len(r.Glob) > 1 && r.Reaches(top) || dir != top && fspath.Within(dir, top))
	})
}

// SetRules ends all that runs if the facade is up, and the new rules do not suit it.
func (f *Facade) SetRules(set *rules.RuleSet) {
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	if f.isUp && !suits(set, f.top) {
		f.lost(errors.New("a new rule hides files beneath " + f.top + ", and the running commands could get around it"))
	}
}

// isInUse reports whether a command has its working directory in dir, or a directory open there. It would not come along to a front.
func isInUse(dir string) bool {
	processes, _ := fspath.List("/proc") // init's own can be listed
	return slices.ContainsFunc(processes, func(p fspath.Entry) bool {
		if pid, err := strconv.Atoi(p.Name); err != nil || pid == os.Getpid() {
			return false
		}
		return slices.ContainsFunc(append(pathsIn("fd", "/proc/"+p.Name+"/fd"), "cwd"), func(link string) bool {
			link = "/proc/" + p.Name + "/" + link
			var st unix.Stat_t
			return fspath.Within(readLink(unix.AT_FDCWD, link), dir) && unix.Stat(link, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
		})
	})
}

// Show replaces the overrides, each of which has been admitted. After an error there are none, and no more are admitted.
func (f *Facade) Show(overrides map[string]Override) error {
	old := *f.overrides.Load()
	if maps.Equal(old, overrides) {
		return nil
	}
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	if f.overrides.Store(&overrides); f.isUp {
		for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(overrides)) {
			// The real directory may have the same copy mounted on it now, with more in it.
			if st, _ := statx(f.nodes, f.rel(path)); old[path] != overrides[path] && st.kind == unix.S_IFDIR {
				f.fail(path, f.remove(path))
			}
			f.follow(path)
		}
		return nil
	}
	err := f.raise()
	if err != nil {
		f.broken = true
		f.dismantle()
	}
	return err
}

func (f *Facade) raise() (err error) {
	f.isUp, f.nodes, f.backstage, f.inFaces = true, -1, -1, map[string][]int{}
	nodes, err := f.makeNodes()
	if err != nil {
		return err
	} else if f.backstage, err = f.w.Mounts.makeBackstage(); err != nil {
		return err
	}
	for _, name := range []string{"face", "other face"} {
		face, err := Writable(f.state, nodes)
		if err != nil {
			return err
		}
		f.inFaces[f.top] = append(f.inFaces[f.top], face)
		if err := errors.Join(unix.Mkdirat(f.backstage, name, 0), unix.MoveMount(face, "", f.backstage, name, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
			return err
		}
	}
	nofollow.Bypass(f.top, f.real)
	if err := propagate(f.real, unix.MS_SHARED, unix.AT_RECURSIVE); err != nil {
		return err
	} else if err := f.fill(f.top); err != nil {
		return err
	}
	return f.cover()
}

// makeNodes returns the way from the state directory to a new, empty front. It removes those that crashes have left.
func (f *Facade) makeNodes() (string, error) {
	state, err := Writable(f.state, "")
	if err != nil {
		return "", err
	}
	defer unix.Close(state)
	store := fdPath(state) + "/" + f.store
	if err := os.MkdirAll(store, 0o700); err != nil {
		return "", err
	}
	all, err := lockDir(store, unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer all.Close()
	others, _ := all.Readdirnames(-1) // the next facade tries again
	for _, name := range others {
		if left, err := lockDir(store+"/"+name, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_ = os.RemoveAll(left.Name()) // likewise
			left.Close()
		}
	}
	home, err := os.MkdirTemp(store, "")
	if err != nil {
		return "", err
	} else if f.home, err = lockDir(home, unix.LOCK_EX); err != nil {
		return "", err
	} else if err := os.Mkdir(home+"/nodes", 0o700); err != nil {
		return "", err
	}
	nodes := f.store + "/" + filepath.Base(home) + "/nodes"
	f.nodes, err = Writable(f.state, nodes)
	return nodes, err
}

func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	} else if err := unix.Flock(int(dir.Fd()), how); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

const backstage = OwnDir + "/backstage"

func (m *Mounter) makeBackstage() (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget()
	own, err := Writable(m.root, "."+OwnDir)
	if err != nil {
		return -1, err
	}
	defer unix.Close(own)
	_ = unix.Mkdirat(own, filepath.Base(backstage), 0) // an earlier facade may have
	if err := unix.Mount("sbx", backstage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700"); err != nil {
		return -1, err
	}
	fd, err := unix.Open(backstage, unix.O_PATH|unix.O_CLOEXEC, 0)
	return fd, errors.Join(err, m.bindOwn("denied", backstage))
}

func propagate(mount int, how uint64, flags uint) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Propagation: how})
}

// cover mounts the faces. A process that is in the directory already, as git and its shell are, would not see a
// mount on top of it. Only pivot_root moves such processes, and it leaves their new mount beneath the old. So they
// get one face, and all paths lead to the other, on top. The real directory lies between the two.
func (f *Facade) cover() error {
	lower, upper := f.inFaces[f.top][0], f.inFaces[f.top][1]
	if err := Cover(upper, f.real); err != nil {
		return err
	} else if err := propagate(upper, unix.MS_PRIVATE, 0); err != nil { // it has taken after its parent
		return err
	} else if err := Cover(lower, upper); err != nil {
		return err
	}
	return pivot(f.real, lower)
}

// pivot moves the processes whose working directory is the root of one mount to that of another,
// which is the topmost at the same place, and puts that one beneath the first.
func pivot(from, to int) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its root
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			done <- err
		} else if err := errors.Join(unix.Fchdir(from), unix.Chroot("."), unix.Fchdir(to)); err != nil {
			done <- err
		} else {
			done <- os.NewSyscallError("pivot_root", unix.PivotRoot(".", "."))
		}
	}()
	return <-done
}

// Lower takes the facade down. Nothing may be running, since a mount that is taken off loses the masks in it.
func (f *Facade) Lower() {
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	if !f.isUp {
		return
	}
	Uncover(f.inFaces[f.top][1])
	if err := errors.Join(propagate(f.real, unix.MS_SLAVE, 0), pivot(f.inFaces[f.top][0], f.real)); err != nil {
		f.lost(err)
		return
	}
	f.dismantle()
}

func (f *Facade) dismantle() {
	for _, face := range f.inFaces[f.top] {
		Uncover(face)
	}
	for dir := range f.inFaces {
		f.forget(dir)
	}
	for unix.Unmount(backstage, unix.MNT_DETACH) == nil {
	}
	_ = propagate(f.real, unix.MS_SLAVE, unix.AT_RECURSIVE) // a mount with no peers behaves the same
	nofollow.EndBypass()
	for id := range f.events.dirs {
		_, _ = unix.InotifyRmWatch(f.events.fd, uint32(id)) // its directory may have gone
	}
	unix.Close(f.nodes)
	unix.Close(f.backstage)
	if f.home != nil {
		_ = os.RemoveAll(fdPath(int(f.home.Fd())) + "/nodes") // the next facade removes what is left
		f.home.Close()
	}
	f.fronts.Clear()
	f.standsFor.Clear()
	f.overrides.Store(&map[string]Override{})
	f.isUp, f.home = false, nil
}

// Overrides reports whether path has an Override.
func (f *Facade) Overrides(path string) bool { _, ok := (*f.overrides.Load())[path]; return ok }

// StandsFor returns the device and inode of a real entry, given those of its node or front. It returns any others as they are.
func (f *Facade) StandsFor(dev, ino uint64) (uint64, uint64) {
	if real, ok := f.standsFor.Load(fileID{dev, ino}); ok {
		return real.(fileID).dev, real.(fileID).ino
	}
	return dev, ino
}

func (f *Facade) isFront(path string) bool { _, ok := f.fronts.Load(path); return ok }
