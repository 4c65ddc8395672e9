package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/gitdir"
	"sbx/internal/nofollow"
	"sbx/internal/progress"
	"sbx/internal/reserve"
	"sbx/profile"
)

// maxDepth bounds the directories that are open at once.
const maxDepth = 512

// A scan is the workspace as it is now. It is listed first and read afterwards,
// so that its size is known before anything is copied.
type scan struct {
	*Store
	cache cache
	crew  *crew
	meter *progress.Meter
	// own are sbx's directories, which a workspace may happen to hold.
	own []string
	// litter is the name of a killed rewind's temporary files, or "".
	litter string

	// roots are as in a Checkpoint.
	roots []Entry
	// running is set if a sandbox is at work here.
	running bool
	// files and bytes count it all, and unreadBytes what the cache does not vouch for.
	files, bytes, unreadBytes int64

	mu sync.Mutex
	// unreadable and restless are the paths that could not be read, or not in peace.
	unreadable, restless []string
	// stale is set if the cache no longer describes the workspace.
	stale bool
}

// newScan looks at every name, and reads no file. The caller has its turn.
func (s *Store) newScan(known cache) (*scan, error) {
	places := s.policy.Places
	sc := &scan{Store: s, cache: known, crew: newCrew(), roots: []Entry{{Name: places.Workspace}}}
	sc.own = []string{filepath.Dir(s.dir), profile.RealPath(places.State), filepath.Dir(places.Cache), filepath.Dir(places.Temp)}
	if intent, err := loadJSON[intent](s, intentFile); err == nil {
		sc.litter = intent.Temp
	}
	// A command can destroy the history there too.
	if repo, _ := gitdir.Find(places.Workspace); repo.CommonDir != "" && !profile.Within(repo.CommonDir, places.Workspace) &&
		s.policy.Files.Rules.Write(repo.CommonDir+"/objects").Allowed() {
		sc.roots = append(sc.roots, Entry{Name: repo.CommonDir})
	}

	sc.meter = progress.Start(s.messages, "looking for changes", 0)
	defer sc.meter.Stop()
	top := &nofollow.Dir{FD: unix.AT_FDCWD}
	activity, err := reserve.Observe(places, func() error {
		return sc.crew.each(len(sc.roots), 1, func(i int) error {
			root := &sc.roots[i]
			if err := sc.stat(top, root); err != nil {
				return fmt.Errorf("%s: %w", root.Name, err)
			}
			return sc.listDir(top, root.Name, root, 0)
		})
	})
	if err != nil {
		return nil, err
	}
	sc.running = activity.Running
	sc.disregard(activity)
	for i := range sc.roots {
		sc.count(&sc.roots[i])
	}
	return sc, sc.checkRoots()
}

func (sc *scan) checkRoots() error {
	for _, root := range sc.roots {
		if root.Kind != Dir {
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

func (sc *scan) listDir(parent *nofollow.Dir, path string, e *Entry, depth int) (err error) {
	if depth > maxDepth {
		return sc.excuse(path, e, fs.ErrPermission)
	}
	dir, err := parent.Open(e.Name, nofollow.Read)
	if err != nil {
		return sc.excuse(path, e, err)
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	names, err := dir.Names()
	if err != nil {
		return sc.excuse(path, e, err)
	}
	slices.Sort(names)
	names = slices.Compact(names) // one that is renamed meanwhile may be listed twice
	children := make([]Entry, len(names))
	err = sc.crew.each(len(names), 512, func(i int) error {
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
	sc.cache[path].recall(children)
	e.children = children

	var subdirs []*Entry
	for i := range children {
		switch child := &children[i]; {
		case child.Kind != Dir:
		case sc.leavesOut(path+"/"+child.Name, children):
			child.become(LeftOut)
		default:
			subdirs = append(subdirs, child)
		}
	}
	return sc.crew.each(len(subdirs), 1, func(i int) error {
		return sc.listDir(dir, path+"/"+subdirs[i].Name, subdirs[i], depth+1)
	})
}

func (sc *scan) leavesOut(path string, siblings []Entry) bool {
	rel, inside := strings.CutPrefix(path, sc.policy.Places.Workspace+"/")
	return slices.Contains(sc.own, path) ||
		inside && sc.policy.Checkpoints.LeavesOut(rel, func(name string) bool { return find(siblings, name) != nil })
}

// lookup returns the entry at an absolute path, or nil.
func (sc *scan) lookup(path string) *Entry {
	for i := range sc.roots {
		e := &sc.roots[i]
		rel, inside := strings.CutPrefix(path, e.Name+"/")
		if !inside {
			continue
		}
		for name := range strings.SplitSeq(rel, "/") {
			if e = find(e.children, name); e == nil {
				break
			}
		}
		return e
	}
	return nil
}

// disregard drops what is there only while a sandbox runs, so that a rewind
// neither takes away its placeholders nor brings back what it was to sweep up.
func (sc *scan) disregard(activity reserve.Activity) {
	for _, path := range activity.Swept {
		if e := sc.lookup(path); e != nil {
			e.become(absent)
		}
	}
	slices.Sort(activity.Placeholders)
	for _, path := range slices.Backward(activity.Placeholders) { // children first
		if e := sc.lookup(path); e.Is(Dir) && !slices.ContainsFunc(e.children, func(c Entry) bool { return c.Kind != absent }) {
			e.become(absent)
		}
	}
}

func (sc *scan) count(dir *Entry) {
	for i := range dir.children {
		e := &dir.children[i]
		switch e.Kind {
		case Dir:
			sc.count(e)
		case File, Link:
			sc.files++
			sc.bytes += e.Size
			if e.unread {
				sc.unreadBytes += e.Size
			}
		}
		dir.unread = dir.unread || e.unread
	}
}
