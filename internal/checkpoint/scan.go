package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/fspath"
	"sbx/internal/git"
	"sbx/internal/nofollow"
	"sbx/internal/progress"
	"sbx/internal/reserve"
)

// maxDepth bounds the directories that are open at once.
const maxDepth = 512

// A scan is the workspace as it is now. It is listed first and read afterwards,
// so that its size is known before anything is copied.
type scan struct {
	*Store
	cache   cache
	workers *workerPool
	meter   *progress.Meter
	// own are sbx's directories, which a workspace may happen to hold.
	own []string
	// litter is the name of a killed rewind's temporary files, or "".
	litter string
	// checkout is the one that the workspace is in, or "".
	checkout string
	// compared is the checkpoint that the scan is for, or nil.
	compared *recordedTree
	// onlyShown is set if the scan is neither recorded nor acted on.
	onlyShown bool
	budget

	// roots are as in a Checkpoint.
	roots []Entry
	// began is when the last listing did, by [fileTime].
	began       time.Time
	listingTook time.Duration
	// activity is that of the sandboxes at work here.
	activity reserve.Activity
	// files, bytes and room count it all, and unreadRoom what the cache does not vouch for.
	files, bytes, room, unreadRoom int64
	// stale is set if the cache no longer describes the workspace.
	stale bool
	// restless are the paths that never held still. The repositories are as in a Checkpoint.
	restless, busyRepos, partialRepos []string

	mu sync.Mutex
	// unreadable are the paths that could not be read, and changing those that may have changed since began.
	unreadable, changing []string
}

// newScan prepares a scan. The caller has its turn.
func (s *Store) newScan(known cache) *scan {
	places := s.policy.Places
	sc := &scan{Store: s, cache: known, workers: newWorkerPool(), roots: []Entry{{Name: places.Workspace}}}
	sc.own = []string{filepath.Dir(s.dir), fspath.RealPath(places.State), filepath.Dir(places.Cache), filepath.Dir(places.Temp)}
	if intent, err := loadJSON[intent](s, intentFile); err == nil {
		sc.litter = intent.Temp
	}
	repo, _ := git.Find(places.Workspace)
	sc.checkout = repo.Root
	// A command can destroy the history there too.
	if repo.CommonDir != "" && !fspath.Within(repo.CommonDir, places.Workspace) &&
		s.policy.Files.Rules.Write(repo.CommonDir+"/objects").Allowed() {
		sc.roots = append(sc.roots, Entry{Name: repo.CommonDir})
	}
	return sc
}

// list looks at every name, and reads no file. What an earlier pass has read stays known.
func (sc *scan) list() error {
	sc.meter = progress.Start(sc.messages, "looking for changes", 0)
	defer sc.meter.Stop()
	previous := sc.roots
	sc.roots, sc.began, sc.unreadable, sc.changing = make([]Entry, len(previous)), fileTime(), nil, nil
	var around region
	if sc.checkout != "" {
		around = sc.inCheckout(around, sc.checkout)
	}
	top := &nofollow.Dir{FD: unix.AT_FDCWD}
	err := sc.observe(func() error {
		return sc.workers.each(len(sc.roots), 1, func(i int) error {
			root := &sc.roots[i]
			root.Name = previous[i].Name
			if err := sc.stat(top, root); err != nil {
				return fmt.Errorf("%s: %w", root.Name, err)
			}
			return sc.listDir(top, root.Name, root, &previous[i], around)
		})
	})
	if sc.listingTook = time.Since(sc.began); err != nil {
		return err
	}
	sc.tally()
	return sc.checkRoots()
}

// observe runs look, and then disregards what running sandboxes have put in the workspace.
func (sc *scan) observe(look func() error) (err error) {
	if sc.activity, err = reserve.Observe(sc.policy.Places, look); err == nil {
		sc.disregard(sc.activity)
	} else if isFull(err) && sc.onlyShown { // observing writes a file, and a diff must work on a full disk
		return look()
	}
	return err
}

func (sc *scan) checkRoots() error {
	for _, root := range sc.roots {
		if root.Kind == Skipped {
			return errLate
		} else if root.Kind != Dir {
			return fmt.Errorf("%s is not a directory that you can read", root.Name)
		}
	}
	return nil
}

func (sc *scan) stat(dir *nofollow.Dir, e *Entry) (err error) {
	var st unix.Stat_t
	if err = dir.Stat(e.Name, &st); err != nil {
		return err
	}
	e.describe(&st)
	if e.Kind == Link {
		if e.Target, err = dir.Readlink(e.Name); errors.Is(err, unix.EINVAL) {
			return fs.ErrNotExist // it is a link no longer
		}
	}
	return err
}

// excuse accounts for an entry that has gone or is closed to the user. Any other error stands.
func (sc *scan) excuse(path string, e *Entry, err error) error {
	switch {
	case err == nil:
	case nofollow.Gone(err):
		e.become(absent)
		sc.note(&sc.changing, path)
	case errors.Is(err, fs.ErrPermission):
		e.become(Unreadable)
		sc.note(&sc.unreadable, path)
	default:
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (sc *scan) note(list *[]string, path string) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	*list = append(*list, path)
}

// listDir lists e and all beneath it. previous is what an earlier pass found there, or nil.
func (sc *scan) listDir(parent *nofollow.Dir, path string, e, previous *Entry, r region) (err error) {
	if r.depth > maxDepth {
		return sc.excuse(path, e, fs.ErrPermission)
	} else if sc.isLate() {
		e.become(Skipped)
		return nil
	}
	dir, err := parent.OpenListed(e.Name, e.Mode)
	if err != nil {
		return sc.excuse(path, e, err)
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	names, err := dir.Names()
	if err != nil {
		return sc.excuse(path, e, err)
	}
	if r.only != nil {
		names = slices.DeleteFunc(names, func(name string) bool { return !r.only(name) })
	}
	slices.Sort(names)
	names = slices.Compact(names) // one that is renamed meanwhile may be listed twice
	children := make([]Entry, len(names))
	err = sc.workers.each(len(names), 512, func(i int) error {
		child := &children[i]
		child.Name = names[i]
		if child.Name == sc.litter && unix.Unlinkat(dir.FD, child.Name, 0) == nil {
			return nil // it stays absent
		}
		if err := sc.stat(dir, child); err != nil {
			return sc.excuse(path+"/"+child.Name, child, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	sc.meter.Files.Add(int64(len(names)))
	sc.recall(path, children, previous)
	e.children = children
	sc.finishDir(dir, path, e, r.depth == 0)

	type subdir struct {
		*Entry
		region
	}
	var subdirs []subdir
	r = sc.regionOf(r, path, children)
	for i := range children {
		child, inner := &children[i], r
		if child.Kind == Dir || r.leftOut && child.Kind != absent {
			inner = sc.sift(r, path+"/"+child.Name, child, children)
		}
		if child.Kind == Dir {
			subdirs = append(subdirs, subdir{child, inner})
		} else if child.Kind == File && !child.stamp.precedes(sc.began) {
			sc.note(&sc.changing, path+"/"+child.Name)
		}
	}
	return sc.workers.each(len(subdirs), 1, func(i int) error {
		sub := subdirs[i]
		return sc.listDir(dir, path+"/"+sub.Name, sub.Entry, previous.at(sub.Name), sub.region)
	})
}

// finishDir comes after a directory's listing, since only a later stamp shows that no name came or went during it.
func (sc *scan) finishDir(dir *nofollow.Dir, path string, e *Entry, isRoot bool) {
	var st unix.Stat_t
	if unix.Fstat(dir.FD, &st) != nil || !stampOf(&st).precedes(sc.began) {
		sc.note(&sc.changing, path)
	} else if stampOf(&st).settled(sc.began) {
		e.stamp = stampOf(&st)
	}
	if known := sc.cache[path]; e.stamp != (stamp{}) && e.stamp == known.stamp {
		e.Attrs = known.attrs
	} else if !isRoot { // which is in no listing
		e.Attrs = readAttrs(dir.FD)
	}
}

// recall gives their hashes to the files that the cache or an earlier pass vouches for.
func (sc *scan) recall(path string, children []Entry, previous *Entry) {
	sc.cache[path].recall(children)
	if previous == nil || len(previous.children) == 0 {
		return
	}
	for i := range children {
		e := &children[i]
		if was := find(previous.children, e.Name); e.unread && was.Is(File) && !was.unread && was.stamp == e.stamp {
			e.Hash, e.Attrs, e.unread = was.Hash, was.Attrs, false
		}
	}
}

// disregard drops what is there only while a sandbox runs, so that a rewind
// neither takes away its placeholders nor brings back what it was to sweep up.
func (sc *scan) disregard(activity reserve.Activity) {
	for _, path := range activity.Swept {
		if e := lookup(sc.roots, path); e != nil {
			e.become(absent)
		}
	}
	slices.Sort(activity.Placeholders)
	for _, path := range slices.Backward(activity.Placeholders) { // children first
		if e := lookup(sc.roots, path); e.Is(Dir) && !slices.ContainsFunc(e.children, func(c Entry) bool { return c.Kind != absent }) {
			e.become(absent)
		}
	}
}

// tally counts the files, and marks the directories that lead to unread ones.
func (sc *scan) tally() {
	sc.files, sc.bytes, sc.room, sc.unreadRoom = 0, 0, 0, 0
	for i := range sc.roots {
		sc.count(&sc.roots[i])
	}
}

func (sc *scan) count(dir *Entry) {
	dir.unread = false
	for i := range dir.children {
		e := &dir.children[i]
		switch {
		case e.Kind == Dir:
			sc.count(e)
		case sc.tooLarge > 0 && e.room() >= sc.tooLarge:
			e.become(Skipped)
		case e.Kind == File || e.Kind == Link:
			sc.files, sc.bytes, sc.room = sc.files+1, sc.bytes+e.Size, sc.room+e.room()
			if e.unread {
				sc.unreadRoom, sc.stale = sc.unreadRoom+e.room(), true
			}
		}
		dir.unread = dir.unread || e.unread
	}
}
